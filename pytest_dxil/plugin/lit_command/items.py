"""The plugin, loaded by `dxil-lit` alone, that collects the tests which lit has selected, and no others."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection, Iterator
from typing import Any

import pytest

from pytest_dxil.lit_command.gtest import run_piece
from pytest_dxil.lit_command.plan import LoadedSuites, Plan
from pytest_dxil.lit_command.results import sum_up
from pytest_dxil.plugin.options import FEATURES, PLANNED
from pytest_dxil.plugin.protocol import Protocol
from pytest_dxil.plugin.run.items import Home, ScriptItem
from pytest_dxil.plugin.run.runtime import runtime_of
from pytest_dxil.run.suite.discovery import Folder
from pytest_dxil.run.variant import NORMAL, Variant
from pytest_dxil.transcript import Transcript

PLAN = pytest.StashKey[Plan]()
INHERITED: list[Plan] = []
"""The controller's plan, in a worker that is a fork of it."""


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
