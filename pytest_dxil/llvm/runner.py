"""Sends pipelines to a child process, one for each library, and words what goes wrong there."""

from __future__ import annotations

import dataclasses
import re
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from pytest_dxil.llvm.errors import did_you_mean
from pytest_dxil.llvm.job import Job, Result, pass_listing, run_job
from pytest_dxil.llvm.passes import import_path
from pytest_dxil.process.isolation import Child, ChildCrashed
from pytest_dxil.system.exit_codes import shown_code

_Result = TypeVar("_Result")
_UNKNOWN_PASS = re.compile(r"unknown (?:\w+ )?pass (?:name )?'(.*)'")


class Runner:
    """Calls from several threads take turns."""

    def __init__(self) -> None:
        self._children: dict[str, Child] = {}
        self._turn = threading.Lock()

    def run(self, job: Job, deadline: float | None = None) -> Result:
        try:
            result = self.call(job.library, run_job, job, import_path(), deadline=deadline)
        except ChildCrashed as crash:
            how = f"signal {-crash.exit_code}" if crash.exit_code < 0 else f"exit code {shown_code(crash.exit_code)}"
            return Result(
                b"", crash.stderr, crash.exit_code or 1, f"{job.name}: the pipeline's process ended with {how}"
            )
        if unknown := _UNKNOWN_PASS.fullmatch(result.error):
            names = {*job.registry.step_names(), *_pass_names(self.call(job.library, pass_listing))}
            if unknown[1] not in names:  # Otherwise it is in the wrong place, as LLVM's message says.
                return dataclasses.replace(result, error=result.error + did_you_mean(unknown[1], sorted(names)))
        return result

    def close(self) -> None:
        for process in self._children.values():
            process.close()

    def call(
        self, library: str, function: Callable[..., _Result], *args: Any, deadline: float | None = None
    ) -> _Result:
        """Return `function(library, *args)`, run in that library's child."""
        with self._turn:
            if library not in self._children:
                self._children[library] = Child()
            return self._children[library].call(function, library, *args, deadline=deadline)


def _pass_names(listing: str) -> list[str]:
    names = []
    for heading, body in re.findall(r"^(\S.*)\n((?: .*\n)*)", listing, re.MULTILINE):
        if "passes" in heading and not heading.startswith("Machine"):
            has_parameters = "params" in heading
            names += [name.partition("<")[0] if has_parameters else name for name in body.split()]
    return names
