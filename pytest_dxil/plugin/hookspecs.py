"""The hooks that a `conftest.py` or a plugin may implement. They are public: see docs/api.md."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_dxil.checks import CheckGenerator
    from pytest_dxil.command import Command, Tool
    from pytest_dxil.llvm import Analysis, Pass


@pytest.hookspec(firstresult=True)
def pytest_lit_find_tool(command: Command) -> Tool | None:
    """Return a tool that serves `command` in process, exactly as its executable would.

    Return None when unsure. If no plugin answers, the executable runs. A `conftest.py` is asked for the tests under it.
    """


@pytest.hookspec(firstresult=True)
def pytest_lit_check_generator(name: str) -> CheckGenerator | None:
    """Return the generator of CHECK lines that has this name, or None to leave it to another plugin."""


@pytest.hookspec
def pytest_dxil_passes() -> Iterable[Pass | Analysis] | None:
    """Return Python passes and analyses for `dxil-opt` and the `llvm` fixture."""
