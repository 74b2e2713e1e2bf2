"""Hands each result to lit's display, and decides when a run must stop early."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterable
from typing import Any

import lit.run
import lit.Test
from lit.display import NopDisplay, create_display

from pytest_dxil.errors import InputError
from pytest_dxil.lit_command.plan import Plan
from pytest_dxil.lit_command.results import ForLit, to_lit
from pytest_dxil.report.result import Result
from pytest_dxil.transcript import Verdict


class Progress:
    """It stands in for lit's display, which it starts only when the features have chosen the tests."""

    def __init__(self, options: argparse.Namespace, selected: list[Any], discovered: int, workers: int) -> None:
        self._options, self._selected, self._discovered, self._workers = options, selected, discovered, workers
        self._display = NopDisplay()
        self.max_seconds: int | None = options.timeout
        self.is_verbose = options.test_output == "all"
        self.has_begun = False
        self.tests: dict[str, Any] = {}
        """Those that are to run, by their names in the plan."""
        self.stop: BaseException | None = None
        """What lit expects to be raised, once the run is to end early."""
        self.failures: list[Result] = []
        self.exit_code = 0
        """What the features ask for."""

    def begin(self, plan: Plan) -> None:
        self.has_begun = True
        for name, word in plan.left_out.items():
            plan.tests[name].result = lit.Test.Result(lit.Test.EXCLUDED)  # No report of lit's takes it for a pass.
            plan.tests[name].counted_as = word.capitalize()
        self.tests = {name: test for name, test in plan.tests.items() if name not in plan.left_out}
        self._selected[:] = self.tests.values()  # lit stores the times of these.
        workers = min(self._workers, len(self.tests))
        if self.tests:
            self._display = create_display(self._options, self._selected, self._discovered, workers)
        self._display.print_header()

    def print_header(self) -> None:
        pass

    def update(self, test: Any) -> None:
        try:
            self._display.update(test)
        except OSError as error:  # The reader of our output has gone.
            self.stop = error

    def clear(self, interrupted: bool) -> None:
        self._display.clear(interrupted)

    def add(self, name: str, result: Result | None, extra: ForLit, start: float, seconds: float) -> None:
        test = self.tests[name]
        # Not `setResult`, which would apply XFAIL a second time.
        test.result, test.requires = to_lit(result, extra), extra.get("requires", [])
        test.result.start, test.result.elapsed = start, seconds
        self.update(test)
        self.failures += [result] if result and test.isFailure() else []
        if len(self.failures) == self._options.max_failures:
            self.stop = lit.run.MaxFailuresError()

    def add_unresolved(self, name: str, cause: str) -> None:
        result = Result(name, Verdict.UNRESOLVED, path=self.tests[name].getSourcePath(), text=cause)
        self.add(name, result, {}, time.time(), 0)

    def mark_fixed(self, names: Iterable[str]) -> None:
        for name in names:
            self.tests[name].result.code = lit.Test.FIXED

    def time_out(self) -> None:
        self.stop = self.stop or lit.run.TimeoutError()

    def conclude(self) -> None:
        """lit would call a test that has no result skipped, and pass the run."""
        if not (self.has_begun or self.stop):
            raise InputError("pytest ended before any test ran")
        for name, test in self.tests.items():
            if test.result is None and not self.stop:
                self.add_unresolved(name, "pytest ended before this test ran")
        if self.stop:
            raise self.stop
