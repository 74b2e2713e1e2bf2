"""The resident: runs a pytest session for each order of the watching process, and reports back."""

from __future__ import annotations

import contextlib
import gc
import os
import queue
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import psutil
import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features.watch.messages import Collected, Ended, Inputs, Loaded, Order, Place, Ran
from pytest_dxil.plugin import options
from pytest_dxil.plugin.features.watch.notes import ORDER, root_of
from pytest_dxil.plugin.results import notes_of
from pytest_dxil.plugin.run.runtime import Runtime, keep_runtime

_GRACE_SECONDS = 1.0
"""A test that goes on for longer after a change may never end."""
_ONLY_AT_FIRST = ("--lf", "--last-failed", "--sw", "--stepwise", "--cache-clear")
_ALREADY_IMPORTED = "-Wignore:Module already imported so cannot be rewritten:pytest.PytestAssertRewriteWarning"


def serve(arguments: list[str], connection: Any, is_first: bool) -> None:
    """Each session starts before its order comes, so that a save need not wait for pytest to load its plugins."""
    line, runtime = _Line(connection), None
    try:
        with contextlib.suppress(KeyboardInterrupt, OSError):
            while True:
                round_ = _Round(line, runtime)
                kept = [each for each in arguments if is_first or each not in _ONLY_AT_FIRST]
                exit_code = pytest.main([_ALREADY_IMPORTED, *kept], plugins=[round_])
                runtime, is_first = round_.runtime, False
                if not round_.order and not line.next_order():  # pytest could not start, and has said why.
                    return
                ended = round_.end(exit_code)
                connection.send(ended)
                if ended.is_spent:
                    return
                round_.prepare_next()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if runtime:
            runtime.close()


class _Line:
    """Listens in a thread, so that a round can be stopped even while a test hangs."""

    def __init__(self, connection: Any) -> None:
        self.send = connection.send
        self.wants_stop = self.was_forced = False
        self._orders: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._is_running = False
        threading.Thread(target=self._listen, args=(connection,), daemon=True).start()

    def next_order(self) -> Order | None:
        if (order := self._orders.get()) is None:
            self._orders.put(None)
        return order

    def end_round(self) -> None:
        with self._lock:
            self._is_running = False
            if self._timer:
                self._timer.cancel()

    def _listen(self, connection: Any) -> None:
        with contextlib.suppress(EOFError, OSError):
            while (message := connection.recv()) is not None:
                if isinstance(message, Order):
                    self.wants_stop, self._is_running = False, True
                    self._orders.put(message)
                else:
                    self._stop()
        self._stop()
        self._orders.put(None)

    def _stop(self) -> None:
        with self._lock:
            if self._is_running and not self.wants_stop:
                self.wants_stop, self._timer = True, threading.Timer(_GRACE_SECONDS, self._force)
                self._timer.daemon = True
                self._timer.start()

    def _force(self) -> None:
        with self._lock:
            if self._is_running:
                self.was_forced = True
                signal.raise_signal(signal.SIGINT) if sys.platform == "win32" else os.kill(os.getpid(), signal.SIGINT)


class _Round:
    __name__ = options.WATCH_ROUND

    def __init__(self, line: _Line, runtime: Runtime | None) -> None:
        self._line, self.runtime = line, runtime
        self.order: Order | None = None
        self._session: pytest.Session | None = None
        self._ran: dict[str, Ran] = {}
        self._workers: list[psutil.Process] = []
        self._ways: dict[str, str] = {}
        self._has_collected = self._was_interrupted = self._was_stopped = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        self.order = self._line.next_order()
        if self.order is None:
            raise KeyboardInterrupt
        config.stash[ORDER] = self.order
        if not self.order.needs_workers and hasattr(config.option, "numprocesses"):
            config.option.numprocesses = 0
        if self.order.names is not None:
            config.option.no_header = True
        self.runtime = keep_runtime(config, self.runtime)
        return (yield)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not sys.exc_info()[0]:
            self.pytest_xdist_node_collection_finished([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        if not self._has_collected:
            self._has_collected = True
            self._line.send(Collected(list(ids), list(self._ran), self._roots(ids)))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if gateway.spec.popen and not gateway.spec.via:
            channel = gateway.remote_exec("import os; channel.send(os.getpid())")
            self._workers.append(psutil.Process(channel.receive()))
            channel.waitclose()

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._tell(report, report.start, report.duration)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._tell(report, float("inf"), 0)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logfinish(self) -> None:
        if self._line.wants_stop and self._session and len(self._ran) < self._session.testscollected:
            self._was_stopped = True
            if self._workers:
                pytest.exit("a file has changed")
            self._session.shouldstop = "a file has changed"

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        """Also called for `pytest.exit`. xdist would let each worker finish the tests that it holds."""
        self._was_interrupted = excinfo.type is KeyboardInterrupt
        for worker in self._workers if self._was_stopped or self._line.was_forced else ():  # Ctrl-C reaches them all.
            with contextlib.suppress(psutil.Error):
                # Interrupted, it removes its temporary files. Windows can only end it.
                worker.terminate() if sys.platform == "win32" else worker.send_signal(signal.SIGINT)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._line.end_round()

    def end(self, exit_code: int) -> Ended:
        """An interrupt may have come in the middle of anything, and an error may lie in what was loaded."""
        self._line.end_round()
        is_stopped = self._was_stopped or self._line.was_forced
        has_error = not (self.order and exit_code in (0, 1, 5))
        is_cut_short = not self._line.wants_stop and (has_error or bool(self._session and self._session.shouldfail))
        is_spent = self._was_interrupted or self._line.was_forced or (has_error and not is_stopped)
        return Ended(0 if is_stopped else int(exit_code), is_cut_short, is_spent)

    def prepare_next(self) -> None:
        assert self.runtime
        if self._workers:  # It is they who have loaded the configs.
            import pytest_dxil.plugin.collect.directories  # noqa: F401

            for way in self._ways.values():
                with contextlib.suppress(InputError, pytest.UsageError):
                    self.runtime.suites.folder_at(way)
        if sys.platform == "win32":  # There a linker cannot replace a library that is loaded.
            self.runtime.tools.close()
        gc.unfreeze()
        gc.collect()
        gc.freeze()

    def _roots(self, ids: Sequence[str]) -> dict[str, list[str]]:
        assert self._session
        config, by_folder = self._session.config, defaultdict(set)
        roots: dict[str, list[str]] = defaultdict(list)
        for relative, _, name in (each.partition("::")[0].rpartition("/") for each in ids):
            by_folder[relative].add(name)
        for relative, names in by_folder.items():
            if (folder := Path(os.path.realpath(config.rootpath / relative))).is_dir():
                roots[root_of(config, folder)] += (os.path.join(folder, name) for name in names)
        return roots

    def _tell(self, report: Any, start: float, seconds: float) -> None:
        if note := notes_of(report).get("watch") or getattr(report, "lit_watch", None):
            place, inputs, loaded = Place(*note[0]), Inputs(*note[1]), note[2]
            if loaded:
                self._line.send(Loaded(loaded))
            self._ways.setdefault(place.root, os.path.dirname(place.argument))
            ran = Ran(report.nodeid, place, inputs, report.failed, start, seconds)
        elif report.failed:  # In its teardown, or its worker has died.
            ran = self._ran.get(report.nodeid) or self._without_note(report)
        else:
            return
        self._ran[report.nodeid] = ran = ran._replace(has_failed=report.failed)
        self._line.send(ran)

    def _without_note(self, report: Any) -> Ran:
        assert self._session
        path = os.path.realpath(self._session.config.rootpath / report.nodeid.partition("::")[0])
        place = Place(path, path, os.path.dirname(path))
        return Ran(report.nodeid, place, Inputs([path], [], [], []), True, float("inf"), 0)
