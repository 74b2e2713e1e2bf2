"""How a run's commands ran, gathered from its workers, and the times and failures that the next run needs."""

from __future__ import annotations

import heapq
import json
from collections import Counter
from typing import Any

import pytest

from pytest_dxil.plugin import last_failed, options, private
from pytest_dxil.plugin.runtime import runtime_of
from pytest_dxil.process.warm.notes import Notes
from pytest_dxil.transcript import Route

DURATIONS_KEY = "dxil/durations-1"
_NAME = "dxil-statistics"
_MOST_DURATIONS = 2000
_LEAST_SECONDS = 0.02
"""The order of tests that are faster than this makes no difference."""


def stored_durations(config: pytest.Config) -> dict[str, float]:
    stored = config.cache.get(DURATIONS_KEY, {}) if hasattr(config, "cache") else {}
    return {name: time for name, time in stored.items() if isinstance(time, float)} if isinstance(stored, dict) else {}


class Statistics:
    @classmethod
    def of(cls, config: pytest.Config) -> Statistics:
        return options.plugin_of(config, _NAME, cls)

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._routes: Counter[str] = Counter()
        self.notes = Notes()
        self._declined: dict[str, str] = {}
        self._warnings: dict[str, None] = {}
        self._durations: dict[str, float] = {}
        self._lit_records: dict[str, str] = {}

    def header(self) -> list[str]:
        config, runtime = self._config, runtime_of(self._config)
        if config.get_verbosity() < 0 or config.getoption("no_header", False) or options.dxc_library(config):
            return []
        return list(dict.fromkeys(runtime.dxc.describe(each) for each in runtime.dxc_users))

    def pytest_report_collectionfinish(self) -> list[str]:
        return self.header()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and "lit" in report.keywords:
            self._durations[report.nodeid] = report.duration

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        runtime = runtime_of(self._config)
        facts = {
            "routes": dict(runtime.routes),
            "notes": vars(runtime.launcher.notes),
            "declined": runtime.declined,
            "warnings": runtime.warnings,
            "lit_records": last_failed.records_of(session.items) if hasattr(self._config, "cache") else {},
        }
        if runtime.is_worker:
            self._config.workeroutput["lit"] = json.dumps(facts)  # type: ignore[attr-defined]
            return
        self._add(facts)
        self._store_durations()
        ours = [item for item in session.items if "lit" in item.keywords]
        if len(ours) > _MOST_DURATIONS:  # Reading and writing that list would slow each later run of one test.
            private.forget_node_ids(self._config, ours)

    @pytest.hookimpl(specname="pytest_sessionfinish", trylast=True)
    def pytest_store_failures(self) -> None:
        if self._lit_records:
            last_failed.tell_later_runs(self._config, self._lit_records, self._durations)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._config.getoption("lf", False) or self._config.getoption("failedfirst", False):
            last_failed.tell_this_run(self._config, items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if facts := getattr(node, "workeroutput", {}).get("lit"):
            self._add(json.loads(facts))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for warning in self._warnings:
            terminalreporter.line(f"warning: {warning}", yellow=True)
        if self._routes:
            terminalreporter.line("commands: " + ", ".join(f"{self._routes[way.value]} {way.value}" for way in Route))
        if self._config.get_verbosity() > 0:
            for executable, reason in sorted(self._declined.items()):
                terminalreporter.line(f"not in process: {executable}: {reason}")
            for line in self.notes.explanations():
                terminalreporter.line(line)
        for line in filter(None, (self.notes.why_none_warm(), self.notes.hint())):
            terminalreporter.line(line)

    def _add(self, facts: dict[str, Any]) -> None:
        self._routes.update(facts["routes"])
        self.notes.add(Notes(**facts["notes"]))
        self._lit_records.update(facts["lit_records"])
        self._declined.update(facts["declined"])
        self._warnings.update(dict.fromkeys(facts["warnings"]))

    def _store_durations(self) -> None:
        if len(self._durations) > 1 and hasattr(self._config, "cache"):
            known = {**stored_durations(self._config), **self._durations}
            slow = ((time, name) for name, time in known.items() if time >= _LEAST_SECONDS)
            slowest = {name: round(time, 3) for time, name in heapq.nlargest(_MOST_DURATIONS, slow)}
            self._config.cache.set(DURATIONS_KEY, slowest)
