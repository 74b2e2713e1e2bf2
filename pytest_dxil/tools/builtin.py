"""Our own answer to the hook that picks a command's tool. Each compiler is imported on its first use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from pytest_dxil.command import Command, Tool
from pytest_dxil.tools import utilities
from pytest_dxil.tools.toolbox import is_llvm_utility, is_system_program

if TYPE_CHECKING:
    from pytest_dxil.tools.dxc import DxcTools
    from pytest_dxil.tools.llvm import LlvmTools

DXC_NAMES = ("dxc", "dxopt", "dxv", "dxa", "dxl", "dxr")
_LLVM_UTILITIES: dict[str, Tool] = {
    "count": utilities.count,
    "not": utilities.bare_not,
    "split-file": utilities.split_file,
}
_SYSTEM_PROGRAMS: dict[str, Tool] = {
    "echo": utilities.echo,
    "false": utilities.true_or_false,
    "true": utilities.true_or_false,
}


class BuiltinTools:
    def __init__(self, dxc_library: str | None, llvm_library: str | None, passes: Callable[[], Iterable[Any]]) -> None:
        self.dxc_library = dxc_library
        self._llvm_library = llvm_library
        self._passes = passes

    @functools.cached_property
    def dxc(self) -> DxcTools:
        from pytest_dxil.tools.dxc import DxcTools

        return DxcTools(self.dxc_library)

    @functools.cached_property
    def llvm(self) -> LlvmTools:
        from pytest_dxil.tools.llvm import LlvmTools

        return LlvmTools(self._llvm_library, self._passes)

    def find(self, command: Command) -> Tool | None:
        name = command.name
        if name == "FileCheck":
            return _filecheck_finder()(command) if is_llvm_utility(command) else None
        if name in _SYSTEM_PROGRAMS:
            return _SYSTEM_PROGRAMS[name] if is_system_program(command) else None
        if name in _LLVM_UTILITIES:
            return _LLVM_UTILITIES[name] if is_llvm_utility(command) else None
        if name in DXC_NAMES:
            return self.dxc.find(command)
        if name == "dxil-opt":
            return self.llvm.find(command)
        if name == "filecheck":
            from pytest_dxil.tools import pypi_filecheck

            return pypi_filecheck.find(command)
        return None

    def close(self) -> None:
        for name in ("dxc", "llvm"):
            if name in vars(self):
                vars(self).pop(name).close()


@functools.cache
def _filecheck_finder() -> Callable[[Command], Tool | None]:
    from pytest_dxil.tools import filecheck

    return filecheck.find
