"""Turns each test's result into lit's, hands it to lit's display, and decides when a run must stop early."""

from __future__ import annotations

import argparse
import base64
import contextlib
import locale
import os
import pickle
import time
from collections.abc import Iterable
from typing import Any, TypedDict

import lit.run
import lit.Test
from lit.display import NopDisplay, create_display

from pytest_dxil.errors import InputError
from pytest_dxil.lit_command.plan import Plan
from pytest_dxil.report.ci import commands_paused, xml_text
from pytest_dxil.report.result import Result, conclude
from pytest_dxil.report.summary import FEW_TESTS, Causes, name_and_line, not_shown
from pytest_dxil.report.text import one_line
from pytest_dxil.transcript import Transcript, Verdict


class ForLit(TypedDict, total=False):
    pid: int
    exit_code: int
    most_attempts: int
    requires: list[str]
    excluded: bool
    is_fixed: bool
    of_format: str
    """A custom format's own `lit.Test.Result`, pickled."""


def sum_up(test: Any, transcript: Transcript, logs_passes: bool, logs_failures: bool) -> tuple[Result | None, ForLit]:
    """`test` is the `lit.Test.Test` that ran, and so knows its directives. A plain pass has no result."""
    verdict, extra = transcript.verdict, ForLit(pid=os.getpid())
    if transcript.lit_result:
        extra["of_format"] = base64.b64encode(pickle.dumps(transcript.lit_result)).decode()
    elif verdict is Verdict.PASS and not logs_passes:
        return None, extra
    elif verdict is Verdict.UNSUPPORTED:
        extra["requires"] = test.requires
        extra["excluded"] = bool(test.exclude_xfail and not test.config.unsupported and test.isExpectedToFail())
    extra["most_attempts"] = test.allowed_retries + 1
    with_log = bool(transcript.lines) and (
        logs_failures if verdict.is_failure else logs_passes or transcript.attempts > 1
    )
    if transcript.lines:
        extra["exit_code"] = transcript.lines[-1].exit_code
    return conclude(test.getFullName(), transcript, with_log=with_log), extra


def to_lit(result: Result | None, extra: ForLit) -> Any:
    if "of_format" in extra:
        shown = pickle.loads(base64.b64decode(extra["of_format"]))
        output = shown.output.decode(errors="replace") if isinstance(shown.output, bytes) else str(shown.output or "")
        if result and result.verdict in (Verdict.XFAIL, Verdict.XPASS):
            shown.code = getattr(lit.Test, result.verdict.value)
    elif result is None:
        shown, output = lit.Test.Result(lit.Test.PASS), ""
        shown.max_allowed_attempts = 1
    else:
        shown = lit.Test.Result(getattr(lit.Test, "EXCLUDED" if extra.get("excluded") else result.verdict.value))
        shown.attempts, shown.max_allowed_attempts = result.attempts, extra.get("most_attempts", 1)
        output = f"Exit Code: {extra['exit_code']}\n\n{result.log}\n\n" if result.log else ""
        output += {"failed": f"{result.text}\n", "skipped": result.reason}.get(result.outcome, "")
    if extra.get("is_fixed"):
        shown.code = lit.Test.FIXED
    shown.output, shown.pid = output and writable(output), extra.get("pid")
    return shown


def writable(text: str) -> str:
    """lit writes its reports in the locale's encoding."""
    encoding = locale.getpreferredencoding(False)
    return xml_text(text).encode(encoding, "backslashreplace").decode(encoding)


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
        self._causes = Causes()
        self._shown: set[str] = set()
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
        has_output = test.isFailure() and self._options.test_output != "off"
        try:
            with commands_paused(print) if has_output else contextlib.nullcontext():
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
        if result and test.isFailure():
            result.name = name
            self.failures.append(result)
        is_formats_own = "of_format" in extra and "exit_code" not in extra
        if result and test.isFailure() and not (self.is_verbose or is_formats_own):
            self._show_in_short(test, result)
        else:
            self.update(test)
        if len(self.failures) == self._options.max_failures:
            self.stop = lit.run.MaxFailuresError()

    def _show_in_short(self, test: Any, failure: Result) -> None:
        """Show the short report, or for a cause that has been shown only the result line. Report files get the log."""
        options, cause = self._options, self._causes.add(failure)
        usual = test.result.output, options.test_output, options.print_result_after
        if cause.first is failure and cause.is_shown:
            self._shown.add(failure.name)
            test.result.output = writable(failure.text.replace("which -v shows]", "which -a shows]"))
        elif failure.findings:
            test.result.output = writable(f"the error of {cause.first.name}\n{failure.findings}")
        else:
            options.test_output = "off"
            if options.useProgressBar and not 0 < len(cause.others) <= FEW_TESTS:  # The last lines name them all.
                options.print_result_after = "off"
        self.update(test)
        test.result.output, options.test_output, options.print_result_after = usual

    def _say_what_was_not_shown(self) -> None:
        if self._options.test_output == "off":
            return
        lines, causes = [], self._causes.in_order()
        for cause in (cause for cause in causes if cause.others):
            first = cause.first
            lines.append(f"{len(cause.others) + 1:,} tests fail with the error of {first.name}:")
            lines += [f"  {line}" for line in (first.reason if first.name in self._shown else first.text).split("\n")]
            lines += ["The others:", *(f"  {name_and_line(failure)}" for failure in cause.others[:FEW_TESTS])]
            if (more := len(cause.others) - FEW_TESTS) > 0:
                lines.append(f"  and {more:,} more")
        if hidden := [cause.first for cause in causes if not cause.is_shown]:
            lines += [*(f"{name_and_line(each)}: {each.reason}" for each in hidden), not_shown(len(hidden), "-a")]
        if lines:
            self.clear(interrupted=False)
            print("\n".join(["*" * 20, *(one_line(line, None) for line in lines), ""]))

    def add_unresolved(self, name: str, cause: str) -> None:
        result = Result(name, Verdict.UNRESOLVED, path=self.tests[name].getSourcePath(), text=cause)
        self.add(name, result, {}, time.time(), 0)

    def mark_fixed(self, names: Iterable[str]) -> None:
        for name in names:
            self.tests[name].result.code = lit.Test.FIXED
        self.failures = [failure for failure in self.failures if self.tests[failure.name].isFailure()]

    def time_out(self) -> None:
        self.stop = self.stop or lit.run.TimeoutError()

    def conclude(self) -> None:
        """lit would call a test that has no result skipped, and pass the run."""
        if not (self.has_begun or self.stop):
            raise InputError("pytest ended before any test ran")
        for name, test in self.tests.items():
            if test.result is None and not self.stop:
                self.add_unresolved(name, "pytest ended before this test ran")
        if not isinstance(self.stop, OSError):
            self._say_what_was_not_shown()
        if self.stop:
            raise self.stop
