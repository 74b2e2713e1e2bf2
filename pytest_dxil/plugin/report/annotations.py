"""On GitHub Actions, shows each failure at its CHECK line."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from pytest_dxil.plugin.results import fold
from pytest_dxil.plugin.run.cargo import result_of
from pytest_dxil.plugin.run.feature import Feature
from pytest_dxil.report.annotation import annotation, pause_commands
from pytest_dxil.report.result import Result


class Annotations(Feature):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._failures: dict[str, Result] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and result_of(report):
            failure = fold(self._failures, report, self.config.rootpath)
            failure.path = str(self.config.rootpath / failure.path)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        if not self._failures:
            return (yield)
        pause, resume = pause_commands()
        terminalreporter.write_line(pause)
        try:
            return (yield)
        finally:
            for line in (resume, *map(annotation, self._failures.values())):
                terminalreporter.write_line(line)


FEATURE = Annotations
