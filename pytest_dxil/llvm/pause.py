"""A pipeline that is stopped before one of its passes."""

from __future__ import annotations

import functools
import os
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_dxil import user_files
from pytest_dxil.checks.ir import without_comment
from pytest_dxil.checks.paused import defused, paused_test, run_word
from pytest_dxil.checks.selection import thorough_checks
from pytest_dxil.errors import InputError
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.pipeline_text import split, unparse

_COMMAND = "dxil-opt"
INEXACT = "resuming gives other IR than a straight run: the pipeline's state, or its order over functions, is lost"

RunPasses = Callable[[str | None, str], str]
"""Runs a pipeline on IR, or for None on the original input, and returns the IR."""


class Paused:
    """`ir` is the text that the pass gets. `passes_remaining` starts with the pass."""

    def __init__(self, run: RunPasses, passes: str, name: str, invocation: int, loads: Sequence[str] = ()) -> None:
        before, paused, after = split(passes, name, invocation)
        self._run = run
        self._passes = passes
        self._pass = unparse(paused)
        self._loads = loads
        self._before = unparse(before)
        self._remaining = unparse(paused + after)
        self.passes_before = list(map(str, before))
        self.passes_remaining = list(map(str, paused + after))
        self.ir = _without_paths(run(None, self._before))

    def run_pass(self) -> str:
        """Return the IR after that pass alone."""
        return _without_paths(self._run(self.ir, self._pass))

    def resume(self) -> str:
        """Return the IR after all the remaining passes."""
        return _without_paths(self._run(self.ir, self._remaining))

    @functools.cached_property
    def resumes_exactly(self) -> bool:
        """Whether `resume` gives a straight run's IR, apart from comments and the names of local values."""
        results = self._run(None, self._passes), self.resume()
        straight, resumed = (_without_paths(self._run(ir, "strip-nondebug")).split("\n") for ir in results)
        return list(map(without_comment, straight)) == list(map(without_comment, resumed))

    def write_test(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write a RUN-line test of the pass, which fails without it. Only `force` erases a person's work."""
        old = read_replaceable(path, force=force)
        test, exact = self._test(os.path.dirname(os.path.abspath(path))), self.resumes_exactly
        user_files.replace(path, test, seen=old)
        if not exact:
            warnings.warn(INEXACT, stacklevel=2)
        return Path(path)

    def _test(self, folder: str) -> bytes:
        """It checks each function or line that the pass makes, and that what the pass deletes is gone."""
        before, after = _without_paths(self._run(self.ir, "")), self.run_pass()
        if after == before:
            raise LlvmError(f"'{self._pass}' changes nothing here, so a test of it could not fail")
        directives = thorough_checks(before, after)
        if directives is None:
            raise LlvmError(f"no CHECK lines were found that tell whether '{self._pass}' ran")
        tool = " ".join([_COMMAND, *(_load_flag(load, folder) for load in self._loads), "-S"])
        header = [
            f"; Paused by {_COMMAND} (test format {user_files.FORMAT}) after: {self._before or 'no pass'}",
            f"; To resume: {tool} -passes={run_word(self._remaining)} < %s",
            user_files.empty_seal(_COMMAND),
        ]
        return paused_test(f"{tool} -passes={run_word(self._pass)} < %s", header, directives, defused(self.ir))


def read_replaceable(path: str | os.PathLike[str], *, force: bool) -> bytes:
    """Refuse to write over a file that is not a paused test as we wrote it, such as the input."""
    try:
        return user_files.read_replaceable(path, _COMMAND, force=force)
    except InputError as error:
        raise LlvmError(error.cause, error.path, error.line) from None


def _load_flag(load: str, folder: str) -> str:
    where = f"%S/{run_word(os.path.relpath(load, folder))}" if load.endswith(".py") else run_word(load)
    return f"-load-passes={where}"


def _without_paths(ir: str) -> str:
    return re.sub(r"\A; ModuleID = .*\n(source_filename = .*\n)?\n*", "", ir)
