"""Hands each result to lit's display, and decides when a run must stop early."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import lit.run

from pytest_dxil.lit_command.results import ForLit, to_lit
from pytest_dxil.report.result import Result
from pytest_dxil.transcript import Verdict


@dataclass
class Progress:
    tests: list[Any]
    show: Callable[[Any], None]
    max_failures: int | None
    max_seconds: int | None
    stop: BaseException | None = None
    """What lit expects to be raised, once the run is to end early."""
    failures: list[Result] = field(default_factory=list)

    updates: list[str] = field(default_factory=list)
    """What `--update-tests` wrote or left alone."""

    def add(self, index: int, result: Result | None, extra: ForLit, start: float, seconds: float) -> None:
        test = self.tests[index]
        # Not `setResult`, which would apply XFAIL a second time.
        test.result, test.requires = to_lit(result, extra), extra.get("requires", [])
        test.result.start, test.result.elapsed = start, seconds
        self.updates += extra.get("updates", [])
        try:
            self.show(test)
        except OSError as error:  # The reader of our output has gone.
            self.stop = error
        self.failures += [result] if result and test.isFailure() else []
        if len(self.failures) == self.max_failures:
            self.stop = lit.run.MaxFailuresError()

    def add_unresolved(self, index: int, cause: str) -> None:
        test = self.tests[index]
        result = Result(test.getFullName(), Verdict.UNRESOLVED, path=test.getSourcePath(), text=cause)
        self.add(index, result, {}, time.time(), 0)

    def time_out(self) -> None:
        self.stop = self.stop or lit.run.TimeoutError()

    def conclude(self) -> None:
        """lit would call a test that has no result skipped, and pass the run."""
        for index, test in enumerate(self.tests):
            if test.result is None and not self.stop:
                self.add_unresolved(index, "pytest ended before this test ran")
        if self.stop:
            raise self.stop
