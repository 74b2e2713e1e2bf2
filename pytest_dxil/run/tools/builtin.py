"""Our own answer to the hook that picks a command's tool. Each compiler is imported on its first use."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from pytest_dxil.command import Command, Tool
from pytest_dxil.run.tools import not_, unbuilt, utilities
from pytest_dxil.run.tools.identity import Declined, require_llvm_utility, require_system_program

if TYPE_CHECKING:
    from pytest_dxil.run.tools.dxc import DxcTools
    from pytest_dxil.run.tools.dxil_opt import LlvmTools

DXC_NAMES = ("dxc", "dxopt", "dxv", "dxa", "dxl", "dxr")
_LLVM_UTILITIES: dict[str, tuple[Tool, tuple[bytes, ...]]] = {
    "count": (utilities.count, utilities.COUNT_MARKS),
    "not": (not_.serve, not_.MARKS),
    "split-file": (utilities.split_file, utilities.SPLIT_FILE_MARKS),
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
        from pytest_dxil.run.tools.dxc import DxcTools

        return DxcTools(self.dxc_library)

    @functools.cached_property
    def llvm(self) -> LlvmTools:
        from pytest_dxil.run.tools.dxil_opt import LlvmTools

        return LlvmTools(self._llvm_library, self._passes)

    def find(self, command: Command) -> Tool | None:
        """Raises Declined where the executable is not the one that our tool of that name stands in for."""
        name = command.name
        unbuilt.skip_if_absent(command)
        if name == "FileCheck":
            require_llvm_utility(command)
            return _filecheck_finder()(command)
        if name in _SYSTEM_PROGRAMS:
            require_system_program(command)
            return _SYSTEM_PROGRAMS[name]
        if name in _LLVM_UTILITIES:
            tool, marks = _LLVM_UTILITIES[name]
            require_llvm_utility(command, *marks)
            return tool
        if name in DXC_NAMES:
            return self.dxc.find(command)
        if name == "dxil-opt":
            return self.llvm.find(command)
        if name == "filecheck":
            from pytest_dxil.run.tools import pypi_filecheck

            return pypi_filecheck.find(command) or _decline("it would not run this environment's package as it is")
        return None

    def close(self) -> None:
        for name in ("dxc", "llvm"):
            if name in vars(self):
                vars(self).pop(name).close()


def _decline(why: str) -> NoReturn:
    raise Declined(why)


@functools.cache
def _filecheck_finder() -> Callable[[Command], Tool | None]:
    from pytest_dxil.run.tools import filecheck

    return filecheck.find
