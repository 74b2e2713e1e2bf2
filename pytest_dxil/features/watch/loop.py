"""The watching process: turns changes into rounds, and says what it is doing."""

from __future__ import annotations

import contextlib
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pytest_dxil.features.watch import kinds
from pytest_dxil.features.watch.agenda import Agenda
from pytest_dxil.features.watch.build import Build
from pytest_dxil.features.watch.dependents import Dependents
from pytest_dxil.features.watch.echoes import Echoes, changed_at
from pytest_dxil.features.watch.folders import Folders
from pytest_dxil.features.watch.messages import Collected, Ended, Loaded, Ran
from pytest_dxil.features.watch.resident import Resident
from pytest_dxil.report.text import printable, shown_path

_SAVE_SECONDS = 0.02
"""One save is several writes and renames."""
_LONGEST_SAVE_SECONDS = 0.15
_LOOK_SECONDS = 0.25
_AFTERMATH_SECONDS = 0.5
_CLOCK_STEP_SECONDS = 0.005
"""A file's time may be that much behind the clock."""
_MOST_SHOWN = 3
_INTERRUPTED, _USAGE_ERROR, _NO_TESTS = 2, 4, 5
_ENTER = object()


class Watch:
    def __init__(
        self,
        serve: Callable[[Any, bool], None],
        arguments: Sequence[str],
        loaded: Iterable[str],
        reports: Iterable[str],
    ) -> None:
        """`serve` is the resident's main function, which is told whether it is the first. Rounds write `reports`."""
        self._reports = set(reports)
        self._serve, self._arguments = serve, arguments
        self._inbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._folders = Folders(self._inbox.put)
        self._known = Dependents(arguments)
        self._agenda = Agenda(self._known, names_cases=any("::" in each for each in arguments))
        self._echoes = Echoes()
        self._loaded: set[str] = set()
        self._tools: dict[str, bool] = {}
        """For each input, whether a linker made it. That cannot be seen once a build has removed it."""
        self._changes: set[str] = set()
        self._first_change = self._last_change = 0.0
        self._build: Build | None = None
        self._resident: Resident | None = None
        self._is_stale = self._is_running = self._is_paused = False
        self._rounds = self._exit_code = 0
        self._testing = (0.0, 0.0)
        """From when to when the last round ran."""
        self._said = ""
        self._has_keyboard = os.isatty(0)
        self._inbox.put(Loaded(list(loaded)))

    def run(self) -> int:
        """Return an exit code for the last verdict of each test, once the user has had enough."""
        if self._has_keyboard:
            threading.Thread(target=self._read_keys, daemon=True).start()
        try:
            while not (self._exit_code == _USAGE_ERROR and self._rounds == 1):
                self._step()
            return _USAGE_ERROR
        except KeyboardInterrupt:
            is_unfinished = self._is_running or self._build or self._agenda.owed
            return 1 if self._agenda.failing else _INTERRUPTED if is_unfinished else self._exit_code
        finally:
            self._folders.close()
            with contextlib.suppress(KeyboardInterrupt):
                self._close_resident()

    def _step(self) -> None:
        if self._changes and self._is_save_over():
            changes, self._changes = self._changes, set()
            self._take_changes(changes - self._reports)
        if not (self._is_running or self._changes):
            self._go_on()
        with contextlib.suppress(queue.Empty):
            self._take(self._inbox.get(timeout=_SAVE_SECONDS / 2 if self._changes else _LOOK_SECONDS))

    def _take(self, message: object) -> None:
        match message:
            case str(path):
                self._note_change(path)
            case Collected(names, broken, roots):
                self._agenda.collected(names, broken)
                self._watch_roots(roots)
            case Ran():
                self._agenda.ran(message)
                self._watch_inputs(message)
            case Loaded(paths):
                self._loaded.update(paths)
                for path in paths:
                    self._folders.watch(os.path.dirname(path))
            case Ended():
                self._end_round(message)
            case _ if self._build:
                self._end_build(self._build)
            case _:
                self._agenda.want_all()
                self._interrupt(is_stale=True)

    def _note_change(self, path: str) -> None:
        self._last_change = time.monotonic()
        if not self._changes:
            self._first_change = self._last_change
        self._changes.add(path)

    def _is_save_over(self) -> bool:
        now = time.monotonic()
        if now > self._first_change + _LONGEST_SAVE_SECONDS:
            return True
        # An editor may take a file away, or empty it, before it writes the new one.
        inputs = (path for path in self._changes if path in self._tools)
        return now > self._last_change + _SAVE_SECONDS and all(kinds.head(path, 1) for path in inputs)

    def _watch_roots(self, roots: dict[str, list[str]]) -> None:
        for root in sorted(roots):
            if self._folders.watch(root, is_whole=True):
                for path in roots[root]:
                    self._note_if_changed(path, self._testing[0])

    def _note_if_changed(self, path: str, since: float) -> None:
        """A change may have come before its folder was watched, or before the test was known to read the file."""
        if since - _CLOCK_STEP_SECONDS < changed_at(path) <= time.time():
            self._echoes.forget(path)
            self._note_change(path)

    def _watch_inputs(self, test: Ran) -> None:
        for folder in (test.place.root, *test.inputs.packages):
            self._folders.watch(folder, is_whole=True)
        for folder in (*map(os.path.dirname, test.inputs.files), *test.inputs.libraries):
            self._folders.watch(folder)
        for path in test.inputs.files:
            if path not in self._tools:
                self._tools[path] = kinds.is_built(path)
            self._note_if_changed(path, test.start)

    def _take_changes(self, changes: set[str]) -> None:
        """A folder that comes or goes is reported alone, without its files."""
        folders = [path for path in changes if not os.path.isfile(path) and self._known.has_files_below(path)]
        changes.update(path for folder in folders for path in self._known.files_below(folder))
        news = [path for path in sorted(changes) if not os.path.isdir(path) and self._take_change(path)]
        if news:
            more = f" and {_count(len(news) - 1, 'other file')}" * (len(news) > 1)
            self._say(f"{shown_path(news[0])}{more} changed", again=True)
            self._interrupt()

    def _take_change(self, path: str) -> bool:
        """Return whether tests must run now."""
        own, names = self._known.in_file(path), self._known.affected_by(path)
        if self._build and self._known.is_beside_tools(path):
            self._build.prolong()
        if self._is_tool(path, names):
            self._begin_build(path)
            return False
        is_loaded = path in self._loaded or kinds.is_settings(path)
        way = None if is_loaded else self._known.way_to(path)
        if not (names or is_loaded or way) or not self._is_news(path, is_test=bool(own)):
            return False
        if is_loaded and (not own or kinds.is_settings(path)):
            self._agenda.want_all()
        elif way:
            self._agenda.add_new_file(path, way)
        self._agenda.add_saved(path, names)
        if not os.path.exists(path):
            self._agenda.drop(own)
        self._is_stale |= is_loaded
        return True

    def _is_tool(self, path: str, names: set[str]) -> bool:
        """A program among a suite's own files is only an input, unless it is the test itself, as with GoogleTest."""
        if not (names and (self._tools.get(path) or kinds.is_built(path))):
            return False
        return bool(self._known.in_file(path)) or not self._known.is_in_suite(path)

    def _is_news(self, path: str, is_test: bool) -> bool:
        start, end = self._testing
        if not (
            self._known.naming(path) or path in self._loaded
        ):  # Such as a log of our output, beside Python's tests.
            end += _AFTERMATH_SECONDS
        is_news = self._echoes.is_news(path, start < (changed_at(path) or time.time()) <= end, is_test)
        if self._echoes.has_just_given_up(path):
            self._say(f"{shown_path(path)} changes whenever tests run, so that no longer starts them")
        return is_news

    def _begin_build(self, path: str) -> None:
        start, end = self._testing
        if not self._build and self._echoes.is_known(path):
            return
        if not self._build and start < (changed_at(path) or time.time()) <= end and not self._is_news(path, False):
            return
        if not self._build:
            self._build = Build()
            self._say(f"{shown_path(path)} is being rebuilt: waiting for the build to settle", again=True)
            self._interrupt(is_stale=True)
        self._build.note(path, is_needed=bool(self._tools.get(path)))

    def _end_build(self, build: Build) -> None:
        self._build, self._is_paused = None, False
        for path in build.paths:
            self._echoes.remember(path)
            self._agenda.add_rebuilt(path, self._known.affected_by(path))

    def _interrupt(self, is_stale: bool = False) -> None:
        self._is_stale |= is_stale
        self._is_paused = False
        if self._is_running and self._resident:
            self._resident.stop_round()

    def _go_on(self) -> None:
        self._folders.renew()
        if self._is_stale:
            self._close_resident()
        if build := self._build:
            self._start_resident()
            if not build.is_quiet:
                return
            if obstacle := build.obstacle():
                self._say(f"waiting, since {obstacle}" + ". Enter runs the tests now" * self._has_keyboard)
                return
            if not build.is_quiet:  # The missing tool has come meanwhile.
                return
            self._end_build(build)
        if self._is_paused or not (planned := self._agenda.next_round()):
            self._say_state()
            return
        order, words = planned
        if words:
            self._say(f"running {words}", again=True)
        self._is_running, self._said, self._testing = True, "", (time.time(), math.inf)
        self._start_resident().send(order)
        self._rounds += 1

    def _start_resident(self) -> Resident:
        self._resident = self._resident or Resident(self._serve, not self._rounds, self._inbox.put)
        return self._resident

    def _end_round(self, ended: Ended) -> None:
        if self._is_running:
            self._agenda.end_round()
            self._exit_code = 0 if ended.exit_code in (1, _NO_TESTS) and self._known.tests else ended.exit_code
            self._is_running, self._is_paused = False, ended.is_cut_short
            self._testing = (self._testing[0], time.time())
        self._is_stale |= ended.is_spent
        if not self._known.tests:  # Then only the arguments tell where the first test may appear.
            for path in (os.path.realpath(each.partition("::")[0]) for each in self._arguments):
                self._folders.watch(path if os.path.isdir(path) else os.path.dirname(path), is_whole=True)

    def _close_resident(self) -> None:
        resident, self._resident, self._is_stale = self._resident, None, False
        if resident:
            resident.close()

    def _read_keys(self) -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 1024):
                self._inbox.put(_ENTER)

    def _say_state(self) -> None:
        if self._said.startswith("watching"):
            return
        failing, owed = sorted(self._agenda.failing), len(self._agenda.owed)
        state = f"{len(failing)} failing: {', '.join(failing[:_MOST_SHOWN])}" if failing else "none failing"
        state += " and others" * (len(failing) > _MOST_SHOWN) + f"; {owed} not run yet" * bool(owed)
        if self._exit_code not in (0, _NO_TESTS) and not failing:
            state = "the last run ended with an error"
        keys = "Enter runs them all, and Ctrl-C ends" if self._has_keyboard else "Ctrl-C ends"
        self._say(f"watching {_count(len(self._known.tests.keys() | self._agenda.owed), 'test')}; {state}. {keys}.")

    def _say(self, text: str, again: bool = False) -> None:
        if again or text != self._said:
            print("\n" * again + f"[{time.strftime('%H:%M:%S')}] {printable(text)}", flush=True)
        self._said = text


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" + "s" * (number != 1)
