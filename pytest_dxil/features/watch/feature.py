"""A round of the watch: runs the tests that were ordered, and leaves notices of what it reads and does."""

from __future__ import annotations

import contextlib
import os
import stat
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from pytest_dxil.features.affected.feature import Affected, append_frame, selection_of, temporary_of
from pytest_dxil.features.affected.keys import Keys
from pytest_dxil.features.affected.startup import StartupLog, new_module_files
from pytest_dxil.features.feature import Selection, Settings, Test
from pytest_dxil.files import Stamp, stamp
from pytest_dxil.process.observe import events
from pytest_dxil.process.observe.inputs import MISSING, UNSURE, Input, listing_of
from pytest_dxil.process.observe.observer import Seen
from pytest_dxil.transcript import Transcript

FOLDER_VARIABLE = "PYTEST_DXIL_WATCH"
_TICK_SECONDS = 0.5


class State(msgspec.Struct, frozen=True, array_like=True):
    """What a round saw at a path: the stamp of a file that was read, or the names in a folder that was listed."""

    exists: bool | None
    """None if it was changing, so that no later state is the same."""
    stamp: Stamp | None = None
    names: frozenset[bytes] | None = None

    def now(self, path: bytes) -> State:
        if self.names is None:
            found = stamp(os.fsdecode(path))
            return State(found is not None, found if self.stamp or self.exists is None else None)
        try:
            names = os.listdir(path)
        except OSError:
            return State(False, None, frozenset())
        # Editors keep their drafts under such names.
        kept = (name for name in names if name[:1] not in b".#" and name[-1:] != b"~")
        return State(True, None, frozenset(kept) - {b"Output", b"__pycache__"})


States = dict[bytes, State]


class Order(msgspec.Struct):
    names: list[str]
    """These tests run."""
    keys: dict[str, bytes] | None = None
    """In a round that collects all tests, the known ones. New tests run too, with those of other keys, and Python's."""
    adds_tests: bool = True
    arguments: list[str] | None = None
    """Paths to collect in place of the user's."""
    needs_workers: bool = True
    large_files: list[Input] = []


class Place(msgspec.Struct, array_like=True):
    path: bytes
    argument: bytes
    """What names it on the command line."""
    state: State
    is_lit: bool


class Notice(msgspec.Struct, omit_defaults=True):
    read: States = {}
    """By the test that is named and still runs. Without one, while configs loaded or a test in Python ran."""
    written: list[bytes] = []
    test: str = ""
    is_slow: bool = False
    has_failed: bool | None = None
    seconds: float = 0
    collected: dict[str, Place] | None = None
    """The tests that the round is to run."""
    left_out: list[str] = []
    """With `collected`, the other tests that it found."""


def notify(notice: Notice) -> None:
    append_frame(os.path.join(os.environ[FOLDER_VARIABLE], f"notices-{os.getpid()}"), notice)


def read_order() -> Order:
    return msgspec.msgpack.decode(Path(os.environ[FOLDER_VARIABLE], "order").read_bytes(), type=Order)


def states_of(seen: Seen) -> States:
    states = {}
    for each in seen.inputs:
        if each.kind == "listing":
            states[each.path + b"/"] = _listed(each.path, each.value)
        elif each.kind != "symbol":
            # A file that was read just after a write has no stamp, and its next change would go unseen.
            is_unsure = each.value == UNSURE or (each.value.startswith(("file", "elf")) and not each.stamp)
            states[each.path] = State(None if is_unsure else each.value != MISSING, each.stamp)
    return states


def _listed(folder: bytes, listing: str) -> State:
    now = State(True, None, frozenset()).now(folder)
    with contextlib.suppress(OSError):
        return now if str(listing_of(folder)) == listing else State(None, None, now.names)
    return now


class Loading:
    """Tells what this process reads until it has collected its tests: settings, configs, modules and folders."""

    def __init__(self, log: StartupLog) -> None:
        self._log = log
        self._is_over = False
        self._lock = threading.Lock()
        self._told: set[str] = set()

    def tell(self, is_over: bool = False) -> None:
        with self._lock, self._log.paused():
            if self._is_over:
                return
            self._is_over, notice = is_over, Notice()
            self._log.keeps_all = not is_over
            taken = [event for _, event in self._log.take()]
            # A file that was made and is gone again, such as clang's probe for case, has changed nothing.
            made = {event.path for event in taken if event.kind == events.CHANGE and not event.mode}
            transient = {path for path in made if not os.path.lexists(path)}
            for event in taken:
                if event.path not in transient:
                    self._add(event, notice)
            for path in new_module_files(self._told):
                found = stamp(path)
                is_newer = found and self._log.began < found[0] <= time.time_ns()
                notice.read[os.fsencode(path)] = State(None if is_newer else bool(found), found)
            if notice.read or notice.written:
                notify(notice)

    def _add(self, event: events.Event, notice: Notice) -> None:
        path = event.path
        if not path or any(part in path for part in (b"__pycache__", b".pytest_cache", b"pytest-cache-files-")):
            return
        if event.kind in (events.WRITE, events.CHANGE):
            notice.written += [] if stat.S_ISDIR(event.mode) else [path]
        elif event.kind == events.LIST:
            notice.read.setdefault(path + b"/", _listed(path, str(event.stamp and event.stamp[3])))
        elif event.kind != events.LOOK or event.mode & stat.S_IXUSR or path not in notice.read:
            is_used = event.kind != events.LOOK or event.mode & stat.S_IXUSR
            notice.read[event.route or path] = State(bool(event.mode), event.stamp if is_used else None)


class Round(Affected):
    """The watching process compares the footprints and stores them, so a round only writes its journal."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._running: tuple[str, str | None, float] | None = None
        self._ticker: threading.Thread | None = None

    def journal_folder(self) -> str:
        return os.environ[FOLDER_VARIABLE]

    def select(self, tests: Sequence[Test]) -> Selection:
        order, keys = read_order(), Keys(self.settings)
        names, runs = set(order.names), {}
        for test in tests:
            key = keys.of(test) if order.keys is not None or test.name in names else b""
            known = None if order.keys is None else order.keys.get(test.name)
            if test.name in names or (known != key and order.keys is not None and (known or order.adds_tests)):
                runs[test.name] = (key, "")
        selection = selection_of(tests, "", runs, order.large_files)
        selection.leaves_others_out = order.keys is None
        return selection

    def before(self, test: Test) -> None:
        self.begin(test.name, temporary_of(test))

    def observe(self, test: Test, transcript: Transcript) -> None:
        self._running = None
        super().observe(test, transcript)

    def begin(self, name: str, temporary: str | None = None) -> None:
        self.observer.begin()
        self._running = (name, temporary, time.monotonic())
        if not self._ticker:
            self._ticker = threading.Thread(target=self._tick, daemon=True)
            self._ticker.start()

    def end_python_test(self) -> None:
        """Tests in Python share fixtures and modules, so what one reads counts for all."""
        self._running = None
        seen = self.observer.end(None)
        notify(Notice(states_of(seen), list(seen.written)))

    def summarize(self, notes: Mapping[str, bool]) -> None:
        self.write_controllers_inputs()

    def _tick(self) -> None:
        """A test that hangs has no footprint yet, and the fix must still end it."""
        slow = self.settings.get("lit_watch_slow_seconds")
        while True:
            time.sleep(_TICK_SECONDS)
            if (running := self._running) and (seconds := time.monotonic() - running[2]) > _TICK_SECONDS:
                seen = self.observer.so_far(running[1])
                if running is self._running:
                    notify(Notice(states_of(seen), list(seen.written), running[0], seconds > slow, None, seconds))


FEATURE = Round
