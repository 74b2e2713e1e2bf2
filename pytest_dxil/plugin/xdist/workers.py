"""Carries passed tests from xdist's workers in batches. xdist's own six messages for a test cost more than the test.

A local worker appends each pass to a journal, and now and then tells the controller how long that is. When a worker
dies the controller reads the rest, so xdist blames the test that was running.
"""

from __future__ import annotations

import functools
import gc
import json
import os
import threading
import time
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.plugin import options
from pytest_dxil.plugin.private.xdist import ControllerLink, WorkerLink
from pytest_dxil.plugin.report.summary import Summary
from pytest_dxil.plugin.run.listeners import Listeners
from pytest_dxil.plugin.run.runtime import runtime_of

if TYPE_CHECKING:
    from pytest_dxil.plugin.run.items import LitItem

_NAME = "dxil-controller"
_BATCH_SECONDS = 0.1
_SHORT_QUEUE = 3
"""With fewer tests waiting, the controller must hear at once, or the worker would run dry."""
_KEYWORDS = {"lit": 1}


def _passed(record: list[Any], **extra: Any) -> pytest.TestReport:
    index, nodeid, name, start, duration, notes = record
    location = (nodeid.partition("::")[0], 0, name)
    keywords: Any = _KEYWORDS
    extra.update({"lit_notes": notes} if notes else {}, item_index=index)
    return pytest.TestReport(
        nodeid, location, keywords, "passed", None, "call", (), duration, start, start + duration, **extra
    )


class Worker:
    @classmethod
    def connect(cls, config: pytest.Config, header: list[str]) -> Worker | None:
        link = WorkerLink.find(config)
        settings = config.workerinput.get("lit_link")  # type: ignore[attr-defined]
        if not (link and settings):
            return None
        link.send(ControllerLink.EVENT, header=header)
        return cls(config, link, **settings)

    def __init__(self, config: pytest.Config, link: WorkerLink, journal: str, all_phases: bool) -> None:
        self._config, self._link = config, link
        self.all_phases = all_phases
        self.batches = bool(journal)
        self._listeners: dict[Any, Listeners] = {}
        self._size = self._told_size = 0
        self._told_at = 0.0
        self._just_passed = False
        self._telling = threading.Lock()
        if journal:
            self._journal = open(journal, "wb", buffering=0)  # noqa: SIM115
            config.add_cleanup(self._journal.close)
            link.intercept(self._before_event)

    def add_pass(self, item: LitItem, call: pytest.CallInfo[None]) -> None:
        seconds = item.notes.get("seconds", call.duration)
        record = [self._link.item_index, item.nodeid, item.lit_name, call.start, seconds, item.notes]
        self._size += self._journal.write(json.dumps(record).encode() + b"\n")
        self._just_passed = True
        if item.ihook not in self._listeners:
            self._listeners[item.ihook] = Listeners(self._config, _HooksWithout(self._config, item.ihook, self._link))
        if (listeners := self._listeners[item.ihook]).any_foreign:
            listeners.start(item.nodeid, item.location)
            listeners.finish(_passed(record))

    def _before_event(self, is_completion: bool) -> bool:
        is_ours = is_completion and self._just_passed
        if is_ours:
            self._just_passed = False
        may_wait = is_ours and self._link.queued >= _SHORT_QUEUE and time.monotonic() < self._told_at + _BATCH_SECONDS
        if not may_wait:
            with self._telling:  # xdist answers a steal from another thread, and sizes must arrive in order.
                if (size := self._size) > self._told_size:
                    self._link.send(ControllerLink.EVENT, size=size)
                    self._told_size, self._told_at = size, time.monotonic()
        return not is_ours


class _HooksWithout:
    """An item's hooks, less those that would send a report to the controller a second time."""

    def __init__(self, config: pytest.Config, hooks: Any, link: WorkerLink) -> None:
        manager = config.pluginmanager
        for name in ("pytest_runtest_logstart", "pytest_runtest_logreport", "pytest_runtest_logfinish"):
            wanted = [each.plugin for each in getattr(hooks, name).get_hookimpls() if each.plugin is not link.plugin]
            others = [plugin for plugin in manager.get_plugins() if plugin not in wanted]
            setattr(self, name, manager.subset_hook_caller(name, others))


class Controller:
    @classmethod
    def of(cls, config: pytest.Config) -> Controller:
        if not config.pluginmanager.has_plugin(_NAME):
            config.pluginmanager.register(cls(config), _NAME)
        controller = config.pluginmanager.get_plugin(_NAME)
        assert isinstance(controller, cls)
        return controller

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._has_our_tests = False
        self._read: dict[str, int] = {}
        Summary.of(config)

    @functools.cached_property
    def _listeners(self) -> Listeners:
        return Listeners(self._config, self._config.hook)

    def attach(self, node: Any) -> None:
        folder = node.workerinput["lit_shared_folder"] = runtime_of(self._config).scratch
        link = ControllerLink.find(node)
        if link is None:
            self._begin([])
            return
        spec = node.gateway.spec
        # With -v the name of a test is shown as it starts.
        batches = spec.popen and not spec.via and self._config.get_verbosity() <= 0
        journal = os.path.join(folder, f"{node.gateway.id}.journal") if batches else ""
        all_phases = Listeners(self._config, self._config.hook).all_phases
        node.workerinput["lit_link"] = {"journal": journal, "all_phases": all_phases}
        replay = functools.partial(self._replay, node, link, journal)
        link.listen(lambda header=(), size=None: replay(size) if size else self._begin(header), replay)

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Generator[None, Any, Any]:
        from pytest_dxil.plugin.private.schedule import SlowestFirst

        chosen = yield
        is_stock = type(chosen) is SlowestFirst.__base__ and config.getoption("maxschedchunk") is None
        return SlowestFirst(config, log, lambda: self._has_our_tests) if is_stock else chosen

    def _begin(self, header: list[str]) -> None:
        if not self._has_our_tests:
            self._has_our_tests = True
            options.load_report_features(self._config)
            gc.freeze()  # pytest ends with two full collections, while no worker has anything to do.
            if header and (terminal := self._config.pluginmanager.get_plugin("terminalreporter")):
                terminal.write_line("\r" * bool(terminal.isatty) + "\n".join(header))

    def _replay(self, node: Any, link: ControllerLink, journal: str, size: int | None = None) -> None:
        if not os.path.exists(journal):
            return
        with open(journal, "rb") as file:
            start = file.seek(self._read.get(journal, 0))
            lines = file.read(-1 if size is None else size - start).split(b"\n")[:-1]
        self._read[journal] = start + sum(map(len, lines)) + len(lines)
        for record in json.loads(b"[%b]" % b",".join(lines)):
            report = _passed(record, node=node, worker_id=node.gateway.id)
            self._listeners.start(report.nodeid, report.location)
            self._listeners.finish(report)
            link.complete(record[0], report.duration)
