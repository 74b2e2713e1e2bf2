"""Runs `dxil-lit`'s plan in a pytest session that nothing else configures, and hands the results back to lit.

The module is that session's plugin too, also in its workers. It collects the tests of the plan, and no others.
"""

from __future__ import annotations

import copy
import functools
import gc
import importlib
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from typing import Any, cast

import pytest

from pytest_dxil.lit_command.gtest import run_piece
from pytest_dxil.lit_command.plan import LoadedSuites, Plan
from pytest_dxil.lit_command.progress import ForLit, Progress, sum_up
from pytest_dxil.plugin.items import Home, ScriptItem
from pytest_dxil.plugin.options import FEATURES, LIT_COMMAND, PLANNED
from pytest_dxil.plugin.protocol import Protocol
from pytest_dxil.plugin.results import notes_of, result_of
from pytest_dxil.plugin.runtime import runtime_of
from pytest_dxil.plugin.statistics import Statistics
from pytest_dxil.process.spawner import child_pids, kill_trees
from pytest_dxil.run.suite.discovery import Folder
from pytest_dxil.run.variant import NORMAL, Variant
from pytest_dxil.system.frames import with_room
from pytest_dxil.transcript import Transcript

_UNUSED_PLUGINS = (
    "terminal", "cacheprovider", "capture", "logging", "warnings", "junitxml", "faulthandler", "tmpdir", "doctest",
    "unittest", "legacypath", "monkeypatch", "recwarn", "pastebin", "stepwise", "setuponly", "setupplan", "subtests",
    "debugging", "unraisableexception", "threadexception",
)  # fmt: skip
_HIDDEN_VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "LIT_NUM_SHARDS", "LIT_RUN_SHARD")
_NEEDED_BY_WORKERS = ("pytest_dxil.run.suite.runner", "pytest_dxil.run.tools.filecheck", "pytest_dxil.filecheck.driver")
PLAN = pytest.StashKey[Plan]()
INHERITED: list[Plan] = []
"""The controller's plan, in a worker that is a fork of it."""


def execute(plan: Plan, progress: Progress) -> None:
    args = ["-c", os.devnull, "--rootdir=.", "--noconftest", "--disable-plugin-autoload", "--assert=plain"]
    args += [f"-pno:{name}" for name in _UNUSED_PLUGINS]
    args += ["-ppytest_dxil.plugin", f"-p{LIT_COMMAND}", *plan.flags]
    # Only a test in another process can be ended at any moment.
    if plan.workers > 1 or progress.max_seconds:
        args += ["-pxdist.plugin", f"-n{plan.workers}"]
    for name in _HIDDEN_VARIABLES:
        os.environ.pop(name, None)
    if pytest.main(args, plugins=[_Output(plan, progress)]) == pytest.ExitCode.USAGE_ERROR and not progress.has_begun:
        sys.exit(2)


class _Output:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._plan, self._progress = plan, progress
        self._packed = b""
        self._started_by_configs = child_pids()

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[PLAN] = self._plan
        config.option.verbose = int(self._progress.is_verbose)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """pytest is ready for items and the features have made their checks, but no worker has started yet."""
        config, plan = session.config, self._plan
        for feature in config.stash[FEATURES]:
            feature.select(lambda: [item for item in config.stash[PLANNED]() if item.nodeid not in plan.left_out])
            plan.left_out.update(feature.left_out())
        self._progress.begin(plan)
        if config.getoption("numprocesses", None):
            from pytest_dxil.plugin.workers import GIVEN_ORDER

            del config.option.tx[max(len(self._progress.tests), 1) :]
            self._packed = plan.pack()
            config.stash[GIVEN_ORDER] = {name: test.previous_elapsed for name, test in self._progress.tests.items()}

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """Print the features' summaries, where pytest's terminal would."""
        yield
        if why := Statistics.of(session.config).notes.why_none_warm():
            self._progress.clear(interrupted=False)
            print(f"dxil-lit: note: {why}", file=sys.stderr)
        if self._plan.flags:
            from pytest_dxil.plugin.feature_view import Terminal

            self._progress.clear(interrupted=False)
            for feature in session.config.stash[FEATURES]:
                feature.pytest_terminal_summary(Terminal(session.config))

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        for feature in config.stash.get(FEATURES, ()):
            self._progress.mark_fixed(feature.mended)
            self._progress.exit_code |= feature.fails

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config, specs: Sequence[object]) -> None:
        """As lit's workers do, ours then have the configs, and whatever those did to this process."""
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
        name, extra = report.nodeid, cast(ForLit, notes_of(report).get("for_lit"))
        if extra:
            self._progress.add(name, result_of(report), extra, report.start or time.time(), report.duration)
        elif report.failed:
            self._progress.add_unresolved(name, report.longreprtext.replace(f"running {name!r}", "running this test"))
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


class PlannedItem(ScriptItem):
    """Its node id is its name in the plan."""

    def new_test(self) -> Any:
        self._last_test = super().new_test()
        return self._last_test

    @property
    def lit_name(self) -> str:
        return self.nodeid

    @property
    def runs_users_python(self) -> bool:
        return False  # It may, but lit captures nothing either.

    @with_room
    def runtest(self) -> None:
        self.notes, features = {}, self.config.stash[FEATURES]
        for feature in features:
            feature.before_run(self)
        first = transcript = self.run_or_explain()
        test = vars(self).pop("_last_test", self.listed)
        for feature in features:
            transcript = feature.after_run(self, transcript)
        plan = self.config.stash[PLAN]
        self.result, extra = sum_up(test, transcript, plan.logs_passes, plan.logs_failures)
        if first.verdict.is_failure and not transcript.verdict.is_failure:
            extra["is_fixed"] = True
        self.notes["for_lit"] = extra
        if transcript.verdict.is_failure:
            pytest.fail(pytrace=False)  # Passes wait for their batch, and a failure must be seen at once.


class PieceItem(PlannedItem):
    """Some cases of a GoogleTest binary."""

    def run(self, variant: Variant = NORMAL) -> Transcript:
        runtime, order = self.home.runtime, self.config.stash[PLAN].settings.order
        return run_piece(self.new_test(), runtime.runner, runtime.launcher, order)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("console_output_style", "declared by the terminal plugin, which is off")


def pytest_configure(config: pytest.Config) -> None:
    config.args = []
    if hasattr(config, "workerinput"):
        packed, shared = config.workerinput["lit_plan"], config.workerinput.get("lit_shared_folder")
        config.stash[PLAN] = INHERITED[0] if INHERITED else Plan.unpack(packed, shared)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    # A copy, since lit does not count the errors and warnings that a format gives in a worker.
    runtime_of(config).suites = LoadedSuites(copy.copy(config.stash[PLAN].settings))
    planned: Callable[[], Any] = functools.cache(lambda: list(_items(session, ())))
    config.stash[PLANNED] = planned


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> bool | None:
    config = session.config
    if config.pluginmanager.has_plugin("dsession"):
        return None
    config.hook.pytest_collectstart(collector=session)
    Protocol.start(config)
    for feature in config.stash[FEATURES] if hasattr(config, "workerinput") else ():
        feature.select(list)  # The controller has chosen, and the feature is told how.
    session.items = list(_items(session, config.stash[PLAN].left_out))
    session.testscollected = len(session.items)
    for item in session.items:
        config.hook.pytest_itemcollected(item=item)
    config.hook.pytest_collection_finish(session=session)
    return True


def _items(session: pytest.Session, left_out: Collection[str]) -> Iterator[PlannedItem]:
    runtime, root = runtime_of(session.config), session.config.rootpath
    homes: dict[Any, Home] = {}
    for name, test in session.config.stash[PLAN].tests.items():
        if name in left_out:
            continue
        if test.config not in homes:
            homes[test.config] = Home(runtime, root, root, Folder(test.suite, (), test.config))
        kind = PieceItem if hasattr(test, "gtest_piece") else PlannedItem
        item = kind.from_parent(session, name="test", nodeid=name, path=root, home=homes[test.config])
        item.listed = test
        item.expect_failure = False if test.xfail_not else None
        yield item
