"""Fails a run under xdist unless each collected test was reported exactly once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from pytest_dxil.plugin.private.xdist import exit_code_of
from pytest_dxil.system.exit_codes import ending_of


class Accounts:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.has_our_tests = False
        self._collected: Sequence[str] = ()
        self._copies = 1
        """How often each test is to run."""
        self._reported: Counter[str] = Counter()
        self._last: dict[Any, tuple[str, object]] = {}
        self._deaths = 0

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodeready(self, node: Any) -> None:
        self._copies = node.workerinput["workercount"] if self._config.getoption("dist") == "each" else 1

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._collected = self._collected or ids

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A worker's reports of one item come in a row: its phases, its subtests, and the repeats that a plugin makes.
        worker, name = getattr(report, "node", None), report.nodeid
        last = self._last.get(worker, ("", None))
        this = name, getattr(report, "item_index", last[1])
        if str(report.outcome) == "rerun" and report.when not in ("setup", "call"):  # It is dealt again, after a crash.
            self._reported[name] -= this == last
        elif this != last:
            self._last[worker] = this
            self._reported[name] += 1

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        self._deaths += 1
        if self.has_our_tests and (exit_code := exit_code_of(getattr(report, "node", None))) is not None:
            report.longrepr = f"{report.longrepr}: it {ending_of(exit_code)}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        """A run that is stopped on purpose raises, and so is not held to account."""
        done = yield
        never = "it was collected and never run" + f": {self._deaths} workers died before its turn" * bool(self._deaths)
        for name, count in Counter(self._collected if self.has_our_tests else ()).items():
            if (reported := self._reported[name]) != (due := count * self._copies):
                cause = f"it was reported {_times(reported)}, and not {_times(due)}" if reported else never
                path = name.partition("::")[0]
                report = pytest.TestReport(name, (path, None, path), {}, "failed", cause, "setup")
                self._config.hook.pytest_runtest_logreport(report=report)
        return done


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
