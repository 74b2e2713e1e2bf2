"""What a run says of its tests beyond pytest's own reports: on the terminal, on GitHub and in JUnit."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Generator
from typing import Any

import pytest

from pytest_dxil.plugin import private
from pytest_dxil.plugin.results import fold, is_plain_pass, result_of
from pytest_dxil.report import ci
from pytest_dxil.report.result import Result
from pytest_dxil.report.summary import FEW_TESTS, Cause, Causes, all_skipped_warning, not_shown, tally


class RunSummary:
    """It reads the reports that the terminal keeps, so it costs nothing for each test and may be loaded late."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._verbose = config.get_verbosity() > 0
        if config.getoption("xmlpath", None):
            config.pluginmanager.register(JUnit(config))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        if hasattr(self._config, "workerinput"):
            return (yield)
        failed = terminalreporter.stats.get("failed", [])
        if not self._verbose:
            self._show_causes_once(terminalreporter, failed)
        failures: dict[str, Result] = {}
        if os.environ.get("GITHUB_ACTIONS") or os.environ.get("GITHUB_STEP_SUMMARY"):
            for report in (*failed, *terminalreporter.stats.get("error", ())):
                if isinstance(report, pytest.TestReport):
                    fold(failures, report, self._config.rootpath)
        if warning := ci.write_step_summary(list(failures.values())):
            terminalreporter.line(warning, yellow=True)
        ours = [failures[report.nodeid] for report in failed if failures and result_of(report)]
        if not (ours and os.environ.get("GITHUB_ACTIONS")):
            return (yield)
        with ci.commands_paused(terminalreporter.write_line):
            yield
        for failure in ours:
            failure.path = str(self._config.rootpath / failure.path)
            terminalreporter.write_line(ci.annotation(failure))
        return None

    def _show_causes_once(self, terminal: pytest.TerminalReporter, failed: list[pytest.TestReport]) -> None:
        results = [(result_of(report), report) for report in failed]
        report_of = {id(result): report for result, report in results}
        causes = Causes(result for result, _ in results if result).in_order()
        if all(cause.is_shown and not cause.others for cause in causes):
            return
        not_ours = [report for result, report in results if not result]
        if self._config.option.tbstyle != "line":
            shown = [_with_others(report_of[id(cause.first)], cause) for cause in causes if cause.is_shown]
            hidden = len(causes) - len(shown)
            private.show_instead(
                terminal, "summary_failures", not_ours + shown, not_shown(hidden, "-v") if hidden else ""
            )
        is_default = self._config.option.reportchars == "fE" and self._config.option.tbstyle not in ("line", "no")
        if is_default:  # The report then names every test of a cause.
            listed = list(not_ours)
            for cause in causes:
                if len(cause.others) < FEW_TESTS:
                    listed += [report_of[id(result)] for result in (cause.first, *cause.others)]
                else:
                    listed.append(_with_others(report_of[id(cause.first)], cause))
            private.show_instead(terminal, "short_test_summary", listed)

    @pytest.hookimpl(specname="pytest_terminal_summary")
    def pytest_tally(self, terminalreporter: pytest.TerminalReporter) -> None:
        stats = terminalreporter.stats.values()
        reports = [each for kind in stats for each in kind if isinstance(each, pytest.TestReport)]
        results: dict[str, Result] = {}
        for report in reports:
            if not is_plain_pass(report):
                fold(results, report, self._config.rootpath)
        if lines := tally(results.values(), self._verbose):
            terminalreporter.section("retries, skips and expected failures")
            for line in lines:
                terminalreporter.line(line)
        skipped = sum(result.outcome == "skipped" for result in results.values())
        if warning := all_skipped_warning(skipped, len({report.nodeid for report in reports})):
            terminalreporter.line(warning, yellow=True, bold=True)


def _with_others(report: pytest.TestReport, cause: Cause) -> pytest.TestReport:
    if not cause.others:
        return report
    twin, first = copy.copy(report), cause.first
    lines = [*str(report.longrepr).split("\n"), "", *cause.others_lines()]
    message = f"and {len(cause.others):,} more: {first.reason}"
    twin.longrepr = private.plain_failure(first.path, first.line, message, lines)
    return twin


class JUnit:
    """Adds to pytest's `--junitxml` what a compiler test's failure needs: its place, commands and output."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    @functools.cached_property
    def _writer(self) -> Any:
        return private.JUnitCase.writer(self.config)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None]:
        if self._writer is None:
            return (yield)
        case, result = private.JUnitCase(self._writer, report), result_of(report)
        if "::" not in report.nodeid:
            # pytest would give no class, and a name with dots for its slashes.
            names = ci.case_names(report.nodeid)
            case.set_attribute("classname", ".".join(filter(None, (case.prefix, names["classname"]))))
            case.set_attribute("name", names["name"])
        yield
        if result and result.attempts > 1:
            case.add_property("attempts", result.attempts)
        if result and report.failed:
            case.set_failure(*ci.failure_texts(fold({}, report, self.config.rootpath)))
        return None


PLUGIN = RunSummary
