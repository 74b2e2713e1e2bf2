"""Ends a run with its retried tests and its reasons for skips and expected failures."""

from __future__ import annotations

import pytest

from pytest_dxil.plugin.results import fold, is_plain_pass
from pytest_dxil.plugin.run.feature import Feature
from pytest_dxil.report.result import Result
from pytest_dxil.report.tally import all_skipped_warning, tally


class Tally(Feature):
    """It reads the reports that the terminal keeps, so it costs nothing for each test and may be loaded late."""

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        reports = [
            each for kind in terminalreporter.stats.values() for each in kind if isinstance(each, pytest.TestReport)
        ]
        results: dict[str, Result] = {}
        for report in reports:
            if not is_plain_pass(report):
                fold(results, report, self.config.rootpath)
        if lines := tally(results.values(), verbose=self.config.get_verbosity() > 0):
            terminalreporter.section("retries, skips and expected failures")
            for line in lines:
                terminalreporter.line(line)
        skipped = sum(result.outcome == "skipped" for result in results.values())
        if warning := all_skipped_warning(skipped, len({report.nodeid for report in reports})):
            terminalreporter.line(warning, yellow=True, bold=True)


FEATURE = Tally
