"""The `dxc` fixture."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from pytest_dxil.extract.api import Dxc
from pytest_dxil.extract.compilers import InProcess
from pytest_dxil.plugin.runtime import runtime_of


def make(request: pytest.FixtureRequest) -> Iterator[Dxc]:
    yield Dxc(InProcess(runtime_of(request.config).dxc.session(None)), request.path.parent)
