"""Estimates how long a run has left. Its slowest tests start first, so a count of tests alone would mislead."""

from __future__ import annotations

from collections.abc import Iterable, Mapping


class Forecast:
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
