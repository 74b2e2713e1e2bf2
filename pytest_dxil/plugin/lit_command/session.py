"""Runs `dxil-lit`'s plan in a pytest session that nothing else configures, and hands the results back to lit."""

from __future__ import annotations

import gc
import importlib
import os
import threading
import time
from collections.abc import Sequence
from typing import Any, cast

import pytest

from pytest_dxil.lit_command.plan import Plan
from pytest_dxil.lit_command.results import ForLit
from pytest_dxil.lit_command.run import Progress
from pytest_dxil.plugin.run.cargo import notes_of, result_of
from pytest_dxil.process.tree import child_pids, kill_trees

_UNUSED_PLUGINS = ("terminal", "cacheprovider", "capture", "logging", "warnings", "junitxml", "faulthandler", "tmpdir")
_HIDDEN_VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "LIT_NUM_SHARDS", "LIT_RUN_SHARD")
_NEEDED_BY_WORKERS = ("pytest_dxil.run.suite.runner", "pytest_dxil.run.tools.filecheck", "pytest_dxil.filecheck.driver")


def execute(plan: Plan, progress: Progress) -> None:
    args = ["-c", os.devnull, "--rootdir=.", "--noconftest", "--disable-plugin-autoload", "--assert=plain"]
    args += [f"-pno:{name}" for name in _UNUSED_PLUGINS]
    args += ["-ppytest_dxil.plugin", "-ppytest_dxil.plugin.lit_command.items"]
    args += ["--lit-update"] if plan.settings.update_tests else []
    # Only a test in another process can be ended at any moment.
    if plan.workers > 1 or progress.max_seconds:
        args += ["-pxdist.plugin", f"-n{plan.workers}"]
    for name in _HIDDEN_VARIABLES:
        os.environ.pop(name, None)
    pytest.main(args, plugins=[_Output(plan, progress)])


class _Output:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._plan, self._progress = plan, progress
        self._packed = b""
        self._started_by_configs = child_pids()

    def pytest_configure(self, config: pytest.Config) -> None:
        from pytest_dxil.plugin.lit_command.items import PLAN

        config.stash[PLAN] = self._plan
        if config.getoption("numprocesses", None):
            from pytest_dxil.plugin.workers import GIVEN_ORDER

            self._packed = self._plan.pack()
            tests = enumerate(self._plan.tests)
            config.stash[GIVEN_ORDER] = {str(index): test.previous_elapsed for index, test in tests}

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[object]) -> None:
        """As lit's workers do, ours then have the configs, and whatever those did to this process."""
        from pytest_dxil.plugin.lit_command.items import INHERITED
        from pytest_dxil.plugin.private.xdist import fork_workers

        for name in _NEEDED_BY_WORKERS:
            importlib.import_module(name)
        INHERITED[:] = [self._plan]
        gc.freeze()  # Or each fork's collector would copy the pages that it walks.
        fork_workers(config, len(specs))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["lit_plan"] = self._packed

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        if seconds := self._progress.max_seconds:
            timer = threading.Timer(seconds, self._time_out)
            timer.start()
            session.config.add_cleanup(timer.cancel)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and self._progress.stop:
            return
        index, extra = int(report.nodeid), cast(ForLit, notes_of(report))
        if extra:
            self._progress.add(index, result_of(report), extra, report.start or time.time(), report.duration)
        elif report.failed:
            self._progress.add_unresolved(index, report.longreprtext.replace(f"running '{index}'", "running this test"))
        if report.failed:
            self._exit_if_stopped()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self) -> None:
        self._exit_if_stopped()

    def pytest_keyboard_interrupt(self) -> None:
        """Also called for `pytest.exit`."""
        self._progress.stop = self._progress.stop or KeyboardInterrupt()
        self._end_workers()

    def _exit_if_stopped(self) -> None:
        if self._progress.stop:
            pytest.exit()

    def _time_out(self) -> None:
        self._progress.time_out()
        self._end_workers()

    def _end_workers(self) -> None:
        """xdist would let each finish the tests that it holds."""
        if self._packed:
            kill_trees(child_pids() - self._started_by_configs)
