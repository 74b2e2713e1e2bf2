"""`--lit-shard`, `--lit-timings` and `--lit-results`."""

from __future__ import annotations

import json
import os
from typing import Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features.shard import stored
from pytest_dxil.features.shard.partition import Shard
from pytest_dxil.plugin import private
from pytest_dxil.plugin.options import FEATURES, as_usage_error, path_setting
from pytest_dxil.plugin.results import Attacher, fold
from pytest_dxil.report.result import Result
from pytest_dxil.transcript import Verdict


class Sharding:
    """Only the controller reads the files and the environment, since a remote worker has neither."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._timings_path, self._results_path = (
            path_setting(config, "lit_timings"),
            path_setting(config, "lit_results"),
        )
        Attacher.start(config)
        self._collected: list[str] = []
        self._results: dict[str, Result] = {}
        self._errors: list[str] = []
        self._in_worker = hasattr(config, "workerinput")
        if self._in_worker:
            given, self._timings = json.loads(config.workerinput["lit_shard"])  # type: ignore[attr-defined]
            self._shard = Shard.parse(given) if given else None
        else:
            self._shard = _chosen_shard(config)
            with as_usage_error("--lit-timings: "):
                self._timings = stored.read_timings(self._timings_path) if self._timings_path else {}
        runs_tests = not any(config.getoption(name, False) for name in ("collectonly", "setuponly", "setupplan"))
        self._records = runs_tests and not self._in_worker and bool(self._timings_path or self._results_path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._shard:  # A test's shard must not depend on the cache.
            private.collect_passed_files_too(self.config)
        if self._records and self._results_path:
            is_new = not os.path.lexists(self._results_path)
            with as_usage_error("--lit-results: "):
                # If this run is killed, an earlier run's file must not be merged in its place.
                self._write_results(self._results_path, pytest.ExitCode.INTERRUPTED)
            if is_new:  # It could give the workers another root folder than ours: see `restart_if_misled`.
                os.remove(self._results_path)

    def pytest_report_header(self) -> list[str]:
        balance = f"by the timings of {len(self._timings)} tests" if self._timings else "by count, with no timings"
        return [f"lit shard: {self._shard}, balanced {balance}"] if self._shard else []

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["lit_shard"] = json.dumps([str(self._shard), self._timings] if self._shard else ["", {}])

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        self._collected = sorted({item.nodeid for item in items})
        if self._shard:
            chosen = self._shard.select(self._collected, self._timings)
            self.config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in chosen])
            items[:] = [item for item in items if item.nodeid in chosen]
        if self._in_worker:
            self.config.workeroutput["lit_collected"] = json.dumps(self._collected)  # type: ignore[attr-defined]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._collected = self._collected or list(ids)  # All that is known, should every worker crash.

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if collected := getattr(node, "workeroutput", {}).get("lit_collected"):
            self._collected = json.loads(collected)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._records:
            fold(self._results, report, self.config.rootpath)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._shard and self._collected:
            session.exitstatus = pytest.ExitCode.OK
        try:
            if self._records and self._results_path:
                self._write_results(self._results_path, session.exitstatus)
            # A shard that wrote timings would change the division under the shards that run after it.
            if self._records and self._timings_path and not self._shard and self._results:
                stored.write_timings(self._timings_path, self._timings, self._results.values())
        except InputError as error:
            self._errors.append(f"error: {error}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def _write_results(self, path: str, exit_code: int) -> None:
        shard, tests = self._shard or Shard(1, 1), list(self._results.values())
        for feature in self.config.stash[FEATURES]:
            tests += [Result(name, Verdict.SKIPPED, reason=word) for name, word in feature.left_out().items()]
        stored.write_results(path, stored.ShardResults(shard, int(exit_code), self._collected, tests))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._shard and 0 < len(self._collected) < self._shard.number:
            terminalreporter.line(f"shard {self._shard} is empty: there are more shards than tests")
        for line in self._errors:
            terminalreporter.line(line, red=True)


def _chosen_shard(config: pytest.Config) -> Shard | None:
    source, text = "--lit-shard", config.getoption("lit_shard")
    if text is None:
        number, count = os.environ.get("LIT_RUN_SHARD"), os.environ.get("LIT_NUM_SHARDS")
        if not number and not count:
            return None
        if not number or not count:
            raise pytest.UsageError("LIT_NUM_SHARDS and LIT_RUN_SHARD must be set together")
        source, text = "LIT_RUN_SHARD/LIT_NUM_SHARDS", f"{number}/{count}"
    if config.getoption("stepwise", False):
        raise pytest.UsageError(f"{source}: with --stepwise, a test's shard would depend on the last run")
    with as_usage_error(f"{source}: "):
        return Shard.parse(text)


PLUGIN = Sharding
