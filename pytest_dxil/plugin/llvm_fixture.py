"""Makes the `llvm` fixture."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.llvm.fixture import Llvm
from pytest_dxil.plugin.runtime import runtime_of


def make(request: pytest.FixtureRequest) -> Iterator[Llvm]:
    try:
        llvm = runtime_of(request.config).llvm.fixture()
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    yield llvm
    llvm._close()
