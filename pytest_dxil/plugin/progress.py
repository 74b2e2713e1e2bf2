"""Shows the time that a long run has left, beside pytest's percentage."""

from __future__ import annotations

import time
from collections.abc import Sequence

import pytest

from pytest_dxil.plugin import private
from pytest_dxil.plugin.statistics import stored_durations
from pytest_dxil.plugin.run.feature import Feature
from pytest_dxil.report.time_left import Forecast, clock

QUIET_SECONDS = 3.0
"""A shorter run needs no estimate, and gives no good one."""
_WIDTH = len(" 00:00 left")


class Progress(Feature):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._names: Sequence[str] = ()
        self._start = time.monotonic()
        self._ended: list[tuple[str, float]] = []
        self._forecast: Forecast | None = None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.pytest_xdist_node_collection_finished([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self._names:
            self._names, self._start = ids, time.monotonic()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._ended.append((report.nodeid, report.duration))
            if self._forecast is None and time.monotonic() > self._start + QUIET_SECONDS:
                self._forecast = Forecast(self._names, stored_durations(self.config))
                private.add_to_progress(self.config, self._time_left, _WIDTH)

    def _time_left(self) -> str:
        assert self._forecast
        while self._ended:
            self._forecast.add(*self._ended.pop())
        seconds = self._forecast.seconds_left(time.monotonic() - self._start)
        return "" if seconds is None else f" {clock(seconds)} left"


FEATURE = Progress
