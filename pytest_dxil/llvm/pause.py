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
from pytest_dxil.llvm.capi import encode
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.pass_test import read_replaceable, render_test
from pytest_dxil.llvm.pipeline_text import split, unparse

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
        after = self.run_pass()
        if after == _without_paths(self._run(self.ir, "")):
            raise LlvmError(f"'{self._pass}' changes nothing here, so a test of it could not fail")
        loads = [os.path.relpath(load, folder) if load.endswith(".py") else load for load in self._loads]
        return encode(render_test(self.ir, after, self._pass, self._before, self._remaining, loads))


def _without_paths(ir: str) -> str:
    return re.sub(r"\A; ModuleID = .*\n(source_filename = .*\n)?\n*", "", ir)
