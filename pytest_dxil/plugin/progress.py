"""Shows the time that a long run has left, beside pytest's percentage."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence

import pytest

from pytest_dxil.plugin import private
from pytest_dxil.plugin.statistics import stored_durations

QUIET_SECONDS = 3.0
"""A shorter run needs no estimate, and gives no good one."""
_WIDTH = len(" 00:00 left")


class Forecast:
    """The slowest tests start first, so a count of tests alone would mislead."""

    def __init__(self, names: Iterable[str], earlier: Mapping[str, float]) -> None:
        """`earlier` has the seconds that the slower tests took in the last run."""
        self._to_come = {name: earlier.get(name) for name in names}
        known = [seconds for seconds in self._to_come.values() if seconds is not None]
        self._timed_to_come, self._others_to_come = sum(known), len(self._to_come) - len(known)
        self._timed_then = self._timed_now = self._others_now = 0.0
        self._others_done = 0
        self._quickest = min(known, default=0.0)

    def add(self, name: str, seconds: float) -> None:
        """Take note that a test has ended."""
        if name not in self._to_come:
            return
        if (then := self._to_come.pop(name)) is None:
            self._others_to_come -= 1
            self._others_done += 1
            self._others_now += seconds
        else:
            self._timed_to_come -= then
            self._timed_then += then
            self._timed_now += seconds

    def seconds_left(self, elapsed: float) -> float | None:
        done = self._timed_now + self._others_now
        if not (done > 0 and self._to_come):
            return None
        slowdown = self._timed_now / self._timed_then if self._timed_then else 1
        usual = self._others_now / self._others_done if self._others_done else self._quickest * slowdown
        # Elapsed time for each second of tests takes in the number of workers, and what is spent between tests.
        return max(self._timed_to_come * slowdown + self._others_to_come * usual, 0) * elapsed / done


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


class TimeLeft:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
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


PLUGIN = TimeLeft
