"""Makes the `spirv` fixture."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.spirv import Spirv
from pytest_dxil.spirv.locate import find_tool


def make(request: pytest.FixtureRequest) -> Iterator[Spirv]:
    try:
        find_tool("spirv-dis")
    except InputError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    yield Spirv()
