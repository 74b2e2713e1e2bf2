"""What DXC's CMake and `dxc --version` would tell a lit config about a library. It runs in the child."""

from __future__ import annotations

from typing import NamedTuple

from pytest_dxil.dxc.commands.dxc_options import option_errors
from pytest_dxil.dxc.commands.version import version_line
from pytest_dxil.dxc.library import Library


class Abilities(NamedTuple):
    version_line: str
    spirv: bool
    metal: bool


def ask(library: Library) -> Abilities:
    def generates(option: str) -> bool:
        errors = option_errors(library, option)
        return b"Unknown argument" not in errors and b"not available" not in errors

    return Abilities(version_line(library).decode(errors="replace"), generates("-spirv"), generates("-metal"))
