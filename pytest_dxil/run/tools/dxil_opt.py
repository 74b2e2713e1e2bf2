"""Serves `dxil-opt` in process, on one child that the `llvm` fixture shares."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.llvm.fixture import Closer, Llvm
from pytest_dxil.llvm.locate import LIBRARY_VARIABLE, find_library
from pytest_dxil.llvm.opt_command import run_opt
from pytest_dxil.llvm.passes import PASSES_VARIABLE, Analysis, Pass, Registry, to_variable
from pytest_dxil.llvm.runner import Runner
from pytest_dxil.process.scripts import is_installed
from pytest_dxil.run.tools.identity import Declined


class LlvmTools:
    def __init__(self, library: str | None, passes: Callable[[], Iterable[Pass | Analysis]]) -> None:
        self._library = os.path.abspath(library) if library else None
        self._passes = passes
        self._runner = Runner()

    def find(self, command: Command) -> Tool:
        if command.executable and not is_installed(command.executable):
            raise Declined("it is not this environment's own dxil-opt")
        return self._serve

    def fixture(self, close_later: Closer) -> Llvm:
        return Llvm(self._runner, find_library(self._library), Registry(self._passes()), close_later)

    def environment(self) -> dict[str, str]:
        """Return the variables that give a spawned `dxil-opt` this run's library and passes."""
        library = {LIBRARY_VARIABLE: self._library} if self._library else {}
        return {PASSES_VARIABLE: to_variable(self._passes()), **library}

    def close(self) -> None:
        self._runner.close()

    def _serve(self, command: Command, stdin: bytes) -> Outcome:
        return run_opt(command, stdin, self._runner, self._library, self._passes())
