"""Runs our items without pytest's setup and teardown hooks, where no fixture, mark or plugin could tell."""

from __future__ import annotations

import gc
import os
from typing import Any

import pytest

from pytest_dxil.plugin import options, private
from pytest_dxil.plugin.items import Home, LitItem
from pytest_dxil.plugin.listeners import Listeners, is_foreign
from pytest_dxil.plugin.results import Attacher
from pytest_dxil.plugin.runtime import runtime_of
from pytest_dxil.plugin.statistics import Statistics

_NAME = "dxil-protocol"
_SKIPPED_HOOKS = ("setup", "call", "teardown", "makereport")
_OPTIONS_THAT_NEED_HOOKS = ("setuponly", "setupshow", "setupplan", "usepdb", "trace")


class Protocol:
    @classmethod
    def start(cls, config: pytest.Config) -> None:
        """Call this once a run is known to have tests of ours."""
        if not config.pluginmanager.has_plugin(_NAME):
            config.pluginmanager.register(cls(config), _NAME)

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._statistics = Statistics.of(config)
        self._listeners: dict[Home, Listeners | None] = {}
        self._worker: Any = None
        Attacher.start(config)
        options.load_report_plugins(config)
        private.collect_passed_files_too(config)  # lit may know of failures in them.
        # Collection makes many objects and no garbage, and each pass of the collector would walk them all.
        self._collects_garbage = gc.isenabled()
        gc.disable()
        config.add_cleanup(self._resume_collector)

    def _resume_collector(self) -> None:
        if self._collects_garbage:
            self._collects_garbage = False
            gc.freeze()
            gc.enable()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self) -> None:
        runtime = runtime_of(self._config)
        runtime.environment = dict(os.environ)
        if runtime.is_worker:
            from pytest_dxil.plugin.workers import Worker

            self._worker = Worker.connect(self._config, self._statistics.header())
        self._resume_collector()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not isinstance(item, LitItem) or len(item.own_markers) > 1 or item.runs_users_python:
            return None
        if item.home not in self._listeners:
            self._listeners[item.home] = self._listeners_if_plain(item)
        listeners = self._listeners[item.home]
        if listeners is None or private.teardown_is_due(item.session, nextitem):
            return None
        batches = self._worker is not None and self._worker.batches
        if not batches:
            listeners.start(item.nodeid, item.location)
        call = pytest.CallInfo.from_call(item.runtest, "call", (pytest.exit.Exception, KeyboardInterrupt))
        if batches and call.excinfo is None:
            self._worker.add_pass(item, call)
            return True
        if batches:
            listeners.start(item.nodeid, item.location)
        listeners.finish(listeners.make_report(item=item, call=call))
        return True

    def _listeners_if_plain(self, item: LitItem) -> Listeners | None:
        config, hooks = self._config, item.ihook
        hooked = [getattr(hooks, f"pytest_runtest_{name}") for name in _SKIPPED_HOOKS] + [hooks.pytest_lit_find_tool]
        if (
            item.fixturenames
            or any(node.own_markers for node in item.listchain()[:-1])
            or any(config.getoption(name, None) for name in _OPTIONS_THAT_NEED_HOOKS)
            or any(is_foreign(config, each) for hook in hooked for each in hook.get_hookimpls())
            or any(is_foreign(config, each) for each in hooks.pytest_runtest_protocol.get_hookimpls())
        ):
            return None
        # A worker cannot know who listens in the controller.
        is_unseen = self._worker is None and hasattr(config, "workerinput")
        return Listeners(config, hooks, all_phases=is_unseen or bool(self._worker and self._worker.all_phases))
