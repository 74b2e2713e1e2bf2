"""Carries passed tests from xdist's workers in batches. xdist's own six messages for a test cost more than the test.

A local worker also appends each pass to a journal. If it dies, the controller finds there the passes that were not yet
sent, so xdist blames the test that was running. Nothing else depends on the journal, since its disk may fill.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import json
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.plugin import options
from pytest_dxil.plugin.listeners import Listeners, is_foreign
from pytest_dxil.plugin.private.xdist import (
    ControllerLink,
    SlowestFirst,
    WorkerLink,
    deal_no_crashed_test_again,
    exit_code_of,
    finish_a_dead_workers_copy,
    fork_workers,
    require_open_files,
)
from pytest_dxil.plugin.results import attachments_of
from pytest_dxil.plugin.runtime import INHERITED_SUITES, runtime_of
from pytest_dxil.plugin.statistics import Statistics, stored_durations
from pytest_dxil.process.launcher import why_no_forks
from pytest_dxil.system.exit_codes import ending_of

if TYPE_CHECKING:
    from pytest_dxil.plugin.items import LitItem

_NAME = "dxil-controller"
_BATCH_SECONDS = 0.1
_SHORT_QUEUE = 3
"""With fewer tests waiting, the controller must hear at once, or the worker would run dry."""
_KEYWORDS = {"lit": 1}
_PLAIN_SPEC = {"_spec", "env", "execmodel", "id", "popen"}

GIVEN_ORDER = pytest.StashKey[dict[str, float]]()
"""Set by a plugin of ours that has put the items in the order that the user asked for: their likely seconds."""


def fork_with_suites(config: pytest.Config, specs: Sequence[Any], paths: Sequence[Path]) -> None:
    """Load the suites of `paths` once and fork the workers, as lit does. Workers that start anew load them in turns."""
    require_open_files(len(specs))
    manager, runtime = config.pluginmanager, runtime_of(config)
    callers = {caller for plugin in manager.get_plugins() for caller in manager.get_hookcallers(plugin) or ()}
    hooks = (each for caller in callers for each in caller.get_hookimpls())
    if (
        why_no_forks()
        or any(vars(spec).keys() - _PLAIN_SPEC or not spec.popen or spec.env for spec in specs)
        # Other people's code expects a fresh process, and may prepare what a config reads.
        or any(name.endswith("conftest.py") for name, _ in manager.list_name_plugin())
        or any(is_foreign(config, each) and each.function.__module__ != "_pytest.junitxml" for each in hooks)
        # Loading would start a compiler, and a round of the watch has threads.
        or runtime.tools.dxc_library
        or config.option.lit_watch
    ):
        return
    suites = runtime.new_suites()
    for path in paths:
        with contextlib.suppress(InputError):  # It is remembered, and an item will tell it.
            suites.locate(str(path))
    for name in ("plugin.collect.directories", "run.suite.runner"):
        importlib.import_module(f"pytest_dxil.{name}")
    INHERITED_SUITES[:] = [(suites, list(sys.path), os.getcwd())]
    os.chdir(config.invocation_params.dir)
    gc.freeze()  # Or each fork's collector would copy the pages that it walks.
    fork_workers(config, len(specs))
    INHERITED_SUITES.clear()


def _passed(record: list[Any], **extra: Any) -> pytest.TestReport:
    index, nodeid, name, start, duration, attachments = record
    location = (nodeid.partition("::")[0], 0, name)
    keywords: Any = _KEYWORDS
    extra.update(attachments, item_index=index)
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
        loaded = vars(runtime_of(config)).get("suites")
        link.send(ControllerLink.EVENT, header=header, faults=[str(each) for each in loaded.faults] if loaded else [])
        return cls(config, link, **settings)

    def __init__(self, config: pytest.Config, link: WorkerLink, journal: str, all_phases: bool) -> None:
        self._config, self._link = config, link
        self.all_phases = all_phases
        self._listeners: dict[Any, Listeners] = {}
        self._unsent: list[bytes] = []
        self._sent_at = 0.0
        self._just_passed = False
        self._sending = threading.Lock()
        self.batches = False
        with contextlib.suppress(OSError):
            self._journal = open(journal, "ab", buffering=0)  # noqa: SIM115
            config.add_cleanup(self._journal.close)
            link.intercept(self._before_event)
            self.batches = True

    def add_pass(self, item: LitItem, call: pytest.CallInfo[None]) -> None:
        seconds = item.result.seconds if item.result and item.result.seconds else call.duration
        record = [self._link.item_index, item.nodeid, item.lit_name, call.start, seconds, attachments_of(item)]
        line = json.dumps(record).encode() + b"\n"
        with self._sending:
            self._unsent.append(line)
        try:
            self.batches = self._journal.write(line) == len(line)
        except OSError:
            self.batches = False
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
        is_due = self._link.queued < _SHORT_QUEUE or time.monotonic() > self._sent_at + _BATCH_SECONDS
        if is_due or not (is_ours and self.batches):
            with self._sending:  # xdist answers a steal from another thread, and batches must arrive in order.
                if self._unsent:
                    self._link.send(ControllerLink.EVENT, passes=b"".join(self._unsent))
                    self._unsent, self._sent_at = [], time.monotonic()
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
        return options.plugin_of(config, _NAME, cls)

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._received: Counter[Any] = Counter()
        """For each worker, how many bytes of its journal it has sent."""
        self._faults: list[str] = []
        self._accounts = Accounts(config)
        config.pluginmanager.register(self._accounts)
        Statistics.of(config)

    @functools.cached_property
    def _listeners(self) -> Listeners:
        return Listeners(self._config, self._config.hook)

    def attach(self, node: Any) -> None:
        link, spec, journal = ControllerLink.find(node), node.gateway.spec, None
        node.workerinput["lit_dist"] = self._config.getoption("dist")
        with contextlib.suppress(OSError):  # A test that needs the folder tells the cause.
            folder = node.workerinput["lit_shared_folder"] = runtime_of(self._config).scratch.path()
            # With -v the name of a test is shown as it starts.
            if link and spec.popen and not spec.via and self._config.get_verbosity() <= 0:
                journal = Path(folder, f"{node.gateway.id}.journal")
        if link is None:
            self._begin([])
            return
        all_phases = Listeners(self._config, self._config.hook).all_phases
        node.workerinput["lit_link"] = {"journal": str(journal or ""), "all_phases": all_phases}

        def on_message(header: Sequence[str] = (), passes: bytes = b"", faults: Sequence[str] = ()) -> None:
            self._faults += [f"in {node.gateway.id}, a config did not load: {fault}" for fault in faults]
            self._replay(node, link, passes) if passes else self._begin(header)

        def on_end() -> None:
            if journal:
                with contextlib.suppress(FileNotFoundError):
                    self._replay(node, link, journal.read_bytes()[self._received[node] :])

        link.listen(on_message, on_end)
        link.outlast_its_death()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """A config that raises in only some workers would be hidden behind xdist's list of the tests that they lack."""
        if self._faults and str(report.longrepr).startswith("Different tests were collected"):
            report.longrepr = "\n".join([*self._faults, "So the workers found different tests, and none was run."])

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Generator[None, Any, Any]:
        chosen = yield
        for mend in (deal_no_crashed_test_again, finish_a_dead_workers_copy):
            mend(chosen, lambda: self._accounts.has_our_tests)
        if not SlowestFirst.can_replace(chosen) or config.getoption("maxschedchunk", None) is not None:
            return chosen
        keeps_order = GIVEN_ORDER in config.stash or any(config.getoption(x, None) for x in ("failedfirst", "newfirst"))
        return SlowestFirst(config, log, self._durations, keeps_order)

    def _durations(self) -> dict[str, float] | None:
        config = self._config
        return config.stash.get(GIVEN_ORDER, None) or stored_durations(config) if self._accounts.has_our_tests else None

    def _begin(self, header: Sequence[str]) -> None:
        if not self._accounts.has_our_tests:
            self._accounts.has_our_tests = True
            options.load_report_plugins(self._config)
            gc.freeze()  # pytest ends with two full collections, while no worker has anything to do.
            if header and (terminal := self._config.pluginmanager.get_plugin("terminalreporter")):
                terminal.write_line(("\r" if terminal.isatty else "") + "\n".join(header))

    def _replay(self, node: Any, link: ControllerLink, passes: bytes) -> None:
        self._received[node] += len(passes)
        for record in json.loads(b"[%b]" % b",".join(passes.split(b"\n")[:-1])):
            report = _passed(record, node=node, worker_id=node.gateway.id)
            self._listeners.start(report.nodeid, report.location)
            self._listeners.finish(report)
            link.complete(record[0], report.duration)


class Accounts:
    """Fails the run unless each collected test was reported exactly once."""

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
        never = "it was collected and never run"
        if self._deaths:
            never += f": {self._deaths} workers died before its turn"
        for name, count in Counter(self._collected if self.has_our_tests else ()).items():
            if (reported := self._reported[name]) != (due := count * self._copies):
                cause = f"it was reported {_times(reported)}, and not {_times(due)}" if reported else never
                path = name.partition("::")[0]
                report = pytest.TestReport(name, (path, None, path), {}, "failed", cause, "setup")
                self._config.hook.pytest_runtest_logreport(report=report)
        return done


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
