"""The watching process: compares the footprints with the disk, orders rounds, and says how things stand.

Events of the file system only make it look sooner. It acts on what differs from the state that a round saw, so a
change cannot be lost, whenever it comes.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import psutil
from watchdog import events
from watchdog.observers import Observer

from pytest_dxil.features.affected.feature import Frames, untested_functions
from pytest_dxil.features.affected.keys import machine
from pytest_dxil.features.affected.record import Record, Run
from pytest_dxil.features.watch.feature import FOLDER_VARIABLE, Notice, Order, Place, State, States
from pytest_dxil.files import stamp
from pytest_dxil.process.spawner import kill_tree
from pytest_dxil.report.text import counted, printable, shown_path
from pytest_dxil.system.programs import program_name

_LOOK_SECONDS, _ROUND_SECONDS = 0.25, 0.02
_SAVE_SECONDS, _BUILD_SECONDS = 0.025, 1.0
"""For so long the changed files must be left alone. A save is several writes and renames."""
_GRACE_SECONDS = 1.5
_SECONDS_WORTH_WORKERS = 2.0
_MOST_NAMED, _MOST_SHOWN = 50, 3
_INTERRUPTED, _USAGE_ERROR, _NO_TESTS = 2, 4, 5
_NO_HINT = re.compile(rb"[/\\](Output|__pycache__|\.pytest_cache)[/\\]|[/\\][.#][^/\\]*$|~$")
_BUILDERS = ("ninja", "ninja-build", "samu", "make", "gmake", "nmake", "cmake", "cargo")


class RoundProcess:
    """It loads pytest at once, and runs when it gets its order."""

    def __init__(self, command: Sequence[str], mode: str, scratch: str) -> None:
        self.has_configs = mode == "preload"
        self.folder = tempfile.mkdtemp(dir=scratch)
        # What it leaves when it is killed goes with the folder.
        env = {**os.environ, FOLDER_VARIABLE: self.folder, "TMPDIR": self.folder}
        self.process = subprocess.Popen([*command, mode], stdin=subprocess.PIPE, env=env)
        self.notices = Frames(os.path.join(self.folder, "notices-"), Notice)
        self.runs = Frames(os.path.join(self.folder, "journal-"), Run)
        self.order = Order([])
        self.collected: set[str] | None = None
        """Its tests, once it has collected them."""
        self.finished: set[str] = set()
        self.read: States = {}
        self.written: set[bytes] = set()

    def start(self, order: Order) -> None:
        self.order = order
        Path(self.folder, "order").write_bytes(msgspec.msgpack.encode(order))
        assert self.process.stdin
        with contextlib.suppress(OSError):  # It has ended, and said why.
            os.write(self.process.stdin.fileno(), b"\n")

    def close(self) -> None:
        kill_tree(self.process)
        assert self.process.stdin
        self.process.stdin.close()
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass
class Moves:
    """What differs from the disk."""

    inputs: list[int] = field(default_factory=list)
    loaded: list[bytes] = field(default_factory=list)
    pending: dict[str, bytes] = field(default_factory=dict)
    paths: list[bytes] = field(default_factory=list)
    programs: list[bytes] = field(default_factory=list)
    hinted: list[bytes] = field(default_factory=list)


class Hints(events.FileSystemEventHandler):
    """Sets `heard` when the system tells of a change. Where it will not, the watch looks a little later."""

    def __init__(self, heard: threading.Event) -> None:
        self._heard, self._observer, self._folders = heard, Observer(), set[str]()
        self.last: tuple[float, bytes] | None = None
        self._observer.start()

    def add(self, folder: str, is_whole: bool) -> None:
        kinds = [events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent, events.FileDeletedEvent]
        if self._folders.isdisjoint(map(str, (folder, *(Path(folder).parents if is_whole else ())))):
            self._folders.add(folder)
            with contextlib.suppress(OSError):
                self._observer.schedule(self, folder, recursive=is_whole, event_filter=kinds)

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path = os.fsencode(event.dest_path or event.src_path)
        if not _NO_HINT.search(path):
            self.last = time.monotonic(), path
            self._heard.set()

    def close(self) -> None:
        self._observer.stop()


class Watch:
    def __init__(self, command: Sequence[str], arguments: Sequence[str], adds_tests: bool, seed: str | None) -> None:
        """`command` starts a round, given `first`, `plain` or `preload`. `seed` is a record of earlier footprints."""
        self._command, self._adds_tests = command, adds_tests
        self._names_cases = any("::" in each for each in arguments)
        self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="pytest-dxil-"))
        self._record = Record.load(seed or "", machine())[0]
        self._record.compare(self._record.moved())
        self._tests: dict[str, Place | None] = {}
        self._seconds: dict[str, float] = {}
        self._failing: set[str] = set()
        self._owed = {name for name, test in self._record.tests.items() if test.why_run}
        self._saved: set[str] = set()
        self._loaded: States = {}
        """What decides which tests there are, and the inputs of tests in Python. A change means collecting anew."""
        self._pending: dict[str, States] = {}
        """What is known of the inputs of tests that have not come to an end."""
        self._written: set[bytes] = set()
        self._round: RoundProcess | None = None
        self._spare: RoundProcess | None = None
        self._must_collect = self._may_run = self._only_tests_changed = True
        self._may_preload = self._has_enter = False
        self._rounds = self._cut_rounds = self._exit_code = 0
        self._moved_since: float | None = None
        self._said, self._rested_at = "", 0.0
        self._slow: set[str] = set()
        self._has_keyboard = os.isatty(0)
        self._heard = threading.Event()
        self._hints = Hints(self._heard)

    def run(self) -> int:
        """Return an exit code for the last verdict of each test, once the user has had enough."""
        if self._has_keyboard:
            threading.Thread(target=self._read_keys, daemon=True).start()
        try:
            while not (self._exit_code == _USAGE_ERROR and self._rounds == 1):
                self._step()
            return _USAGE_ERROR
        except KeyboardInterrupt:
            if self._round:
                with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                    self._round.process.wait(2)  # It has heard Ctrl-C too, and prints its failures.
            return 1 if self._failing else _INTERRUPTED if self._round or self._owed else self._exit_code
        finally:
            self._hints.close()
            for each in filter(None, (self._round, self._spare)):
                each.close()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _step(self) -> None:
        self._heard.clear()
        if self._round and self._round.process.poll() is not None:
            self._end_round(self._round, is_cut=False)
        elif self._round:
            self._hear(self._round)
        start = time.monotonic()
        moves = self._look(self._written if self._round else ())
        cost = time.monotonic() - start
        if not (self._round or moves.paths):
            moves.hinted = moves.paths = self._hint_for_unseen()
        if self._has_enter or (moves.paths and self._is_not_the_tests_doing()):
            self._take_changes(moves)
            if order := self._next_order():
                self._start_round(order)
        elif self._round:
            self._moved_since = self._moved_since if moves.paths else None
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._round.process.wait(max(5 * _ROUND_SECONDS, 20 * cost))
        elif order := self._next_order():
            self._start_round(order)
        else:
            self._rest()
            self._heard.wait(max(_LOOK_SECONDS, 30 * cost))

    # Looking.

    def _look(self, ignored: Collection[bytes]) -> Moves:
        moves, inputs = Moves(), self._record.inputs
        folders = {os.path.dirname(path) for path in ignored}

        def differing(states: States) -> list[bytes]:
            found = [
                (path, old, new)
                for path, old in states.items()
                if path not in ignored and (new := old.now(path)) != old
            ]
            moves.programs += [path for path, old, _ in found if old.stamp and _is_program(path)]
            return [
                path
                for path, old, new in found
                if old.exists is None
                or old.names is None
                or any(path + name not in ignored for name in old.names ^ (new.names or set()))
            ]

        for place in self._record.moved():
            if inputs[place].path not in (folders if inputs[place].kind == "listing" else ignored):
                moves.inputs.append(place)
                moves.programs += (
                    [inputs[place].path] if inputs[place].is_elf or _is_program(inputs[place].path) else []
                )
        moves.loaded = differing(self._loaded) + (differing(self._round.read) if self._round else [])
        moves.pending = {name: paths[0] for name, states in self._pending.items() if (paths := differing(states))}
        moves.paths = list(
            dict.fromkeys([*(inputs[place].path for place in moves.inputs), *moves.pending.values(), *moves.loaded])
        )
        return moves

    def _hint_for_unseen(self) -> list[bytes]:
        """A test that was not observed may read any file. One that changes just as we come to rest may be our log."""
        last, self._hints.last = self._hints.last, None
        is_news = last and self._said.startswith("watching") and last[0] > self._rested_at + _BUILD_SECONDS
        return [last[1]] if last and is_news and any(test.unseen for test in self._record.tests.values()) else []

    def _is_not_the_tests_doing(self) -> bool:
        """A test tells of its writes a moment later. If rounds keep being cut short, each waits longer for that."""
        self._moved_since = self._moved_since or time.monotonic()
        grace = _GRACE_SECONDS * 2 ** (self._cut_rounds - 1) if self._round and self._cut_rounds else 0
        return time.monotonic() >= self._moved_since + grace

    def _take_changes(self, moves: Moves) -> None:
        wants_all, self._has_enter, self._moved_since = self._has_enter, False, None
        if was_running := self._round is not None:
            self._end_round(self._round, is_cut=True)
        self._await_quiet(moves)
        hinted, moves, record = moves.hinted, self._look(()), self._record
        moves.paths += hinted
        stamped = {record.inputs[place].path for place in moves.inputs if record.inputs[place].stamp}
        changed = [record.inputs[place].path for place in record.compare(moves.inputs)]
        saved = {name for name, place in self._tests.items() if place and place.is_lit and place.path in stamped}
        saved = {name for name in saved if name not in record.tests or not moves.programs} | moves.pending.keys()
        for states in (self._loaded, *(self._pending[name] for name in moves.pending)):
            states.update({path: state.now(path) for path, state in states.items()})
        if not (changed or saved or moves.loaded or hinted or wants_all or was_running):
            return
        if moves.paths:
            more = f" and {counted(len(moves.paths) - 1, 'other file')}" if len(moves.paths) > 1 else ""
            self._say(f"{shown_path(os.fsdecode((changed or moves.paths)[0]))}{more} changed", again=True)
        for name, place in self._tests.items():
            test = record.tests.get(name)
            is_due = not test or test.change or test.unseen or (moves.programs and name in self._failing)
            if (place is None or place.is_lit) and (is_due or wants_all or name in saved):
                self._owed.add(name)
        self._saved |= saved & self._owed
        self._may_run = True
        if moves.loaded or wants_all or any(place in record.modules for place in moves.inputs):
            self._must_collect = True
            self._drop_spare()
        # A config may have asked a tool, so one that was loaded ahead holds only while nothing but tests change.
        self._only_tests_changed = {place.path for place in self._tests.values() if place}.issuperset(moves.paths)
        if self._spare and self._spare.has_configs and not self._only_tests_changed:
            self._drop_spare()

    def _await_quiet(self, moves: Moves) -> None:
        """Return once the files have been left alone for a while, and no build that may write them is running."""
        paths = [os.fsdecode(path) for path in moves.programs or moves.paths]
        if moves.programs:
            self._say(f"{shown_path(paths[0])} is being rebuilt: waiting for the build to settle", again=True)
        for _ in iter(lambda: self._has_enter, True) if moves.programs else range(8):
            before = list(map(stamp, paths))
            time.sleep(_BUILD_SECONDS if moves.programs else _SAVE_SECONDS)
            if builder := moves.programs and _builder_above(paths):
                self._say(
                    f"waiting, since {builder} is still running"
                    + (". Enter runs the tests now" if self._has_keyboard else "")
                )
            # An editor may take a file away, or empty it, before it writes the new one.
            elif before == list(map(stamp, paths)) and (moves.programs or all(each and each[3] for each in before)):
                break
        self._has_enter = False

    # Rounds.

    def _next_order(self) -> Order | None:
        """Saved tests run first, then the last failures, then the rest. Each lot is a round, for an early report."""
        if not self._may_run:
            return None
        first = self._owed & self._tests.keys() & (self._saved or self._failing)
        if self._must_collect and not (first and (self._saved or first != self._owed)):
            keys = {name: test.key for name, test in self._record.tests.items()}
            seconds = sum(self._seconds.get(name, 1) for name in self._owed)
            is_quick = (
                bool(self._tests)
                and seconds < _SECONDS_WORTH_WORKERS
                and all(each is None or each.is_lit for each in self._tests.values())
            )
            return Order(sorted(self._owed), keys, self._adds_tests or not self._rounds, None, not is_quick)
        if not (names := first or self._owed):
            return None
        if first != self._owed and first and not self._saved:
            self._say("running the last failures first", again=True)
        places = [self._tests[name] for name in names]
        arguments = {os.fsdecode(place.argument) for place in places if place}
        # pytest searches a folder's tests once for each that is named, so many are collected by their folder.
        arguments = set(map(os.path.dirname, arguments)) if len(arguments) > _MOST_NAMED else arguments
        is_narrow = all(place and os.path.exists(place.path) for place in places) and not self._names_cases
        is_quick = len(names) < 2 or sum(self._seconds.get(name, 1) for name in names) < _SECONDS_WORTH_WORKERS
        return Order(sorted(names), None, False, sorted(arguments) if is_narrow else None, not is_quick)

    def _new_process(self) -> RoundProcess:
        preloads = self._may_preload and self._only_tests_changed and not self._must_collect
        mode = "first" if not self._rounds else "preload" if preloads else "plain"
        return RoundProcess(self._command, mode, self._scratch)

    def _drop_spare(self) -> None:
        spare, self._spare = self._spare, None
        if spare:
            spare.close()

    def _start_round(self, order: Order) -> None:
        self._round, self._spare, self._said = self._spare or self._new_process(), None, ""
        self._rounds += 1
        order.large_files = self._record.large_files()
        self._round.start(order)

    def _hear(self, round_: RoundProcess) -> None:
        scratch = os.fsencode(self._scratch)
        runs = list(round_.runs.take())  # First, so that the notices before them are all there.
        for notice in round_.notices.take():
            read = {path: state for path, state in notice.read.items() if not path.startswith(scratch)}
            round_.written.update(path for path in notice.written if not path.startswith(scratch))
            if notice.collected is not None and round_.collected is None:
                self._take_collected(round_, notice.collected, notice.left_out)
            if notice.has_failed is not None:
                self._take_verdict(round_, notice)
            elif notice.test in self._pending:
                self._pending[notice.test] = _earliest(self._pending[notice.test], read)
            elif not notice.test:
                round_.read = _earliest(round_.read, read)
            if notice.is_slow and notice.test not in self._slow | round_.finished:
                self._slow.add(notice.test)
                self._say(f"{notice.test} has been running for {notice.seconds:.0f} s", again=True)
        if runs:
            self._record.add(runs)
        for run in runs:
            round_.written.update(run.written)
            self._pending.pop(run.name, None)
        self._written |= round_.written
        for place in filter(None, self._tests.values()) if round_.read else ():
            if place.is_lit and place.path in round_.read and not _is_program(place.path):
                del round_.read[place.path]  # That a test changes is no reason to collect all.

    def _take_collected(self, round_: RoundProcess, collected: dict[str, Place], left_out: list[str]) -> None:
        is_all = round_.order.keys is not None
        known = self._record.tests.keys() if is_all else ()
        kept = {*collected, *(name for name in left_out if name in self._tests or name in known)}
        gone = ({*self._tests, *self._owed, *self._failing} if is_all else set(round_.order.names)) - kept
        for name in gone - round_.finished:
            self._forget(name)
        self._tests = {**dict.fromkeys(kept), **self._tests, **collected}
        self._owed.update(name for name, place in collected.items() if place.is_lit)
        self._pending.update({name: {place.path: place.state} for name, place in collected.items() if place.is_lit})
        round_.collected = set(collected)
        self._owed -= round_.finished
        if not round_.written:  # Otherwise a round that waits would change files by loading the configs.
            self._may_preload |= is_all
        for folder in sorted({os.path.dirname(place.path) for place in collected.values()}):
            self._hints.add(os.fsdecode(folder), is_whole=True)

    def _forget(self, name: str) -> None:
        for table in (self._tests, self._pending, self._record.tests):
            table.pop(name, None)
        for names in (self._owed, self._saved, self._failing):
            names.discard(name)

    def _take_verdict(self, round_: RoundProcess, notice: Notice) -> None:
        name = notice.test
        if notice.has_failed:
            self._failing.add(name)
        elif name not in round_.finished:
            self._failing.discard(name)
        round_.finished.add(name)
        self._seconds[name] = notice.seconds
        for names in (self._owed, self._saved, self._slow):
            names.discard(name)

    def _end_round(self, round_: RoundProcess, is_cut: bool) -> None:
        kill_tree(round_.process)
        self._hear(round_)
        round_.close()
        self._round, self._cut_rounds = None, self._cut_rounds + 1 if is_cut else 0
        self._slow.clear()
        code = round_.process.returncode
        is_whole = round_.collected is not None and round_.collected <= round_.finished and code in (0, 1, _NO_TESTS)
        is_all = round_.order.keys is not None
        self._loaded = round_.read if is_all and is_whole else _earliest(self._loaded, round_.read)
        self._must_collect &= not (is_all and is_whole)
        if not is_cut:
            self._exit_code = 0 if code in (1, _NO_TESTS) and self._tests else code
            self._may_run = is_whole  # After `-x` or an error, the rest waits for a change.
        self._accept(round_.written)
        for known in self._record.inputs:
            if known.kind == "code":
                self._hints.add(os.fsdecode(os.path.dirname(known.path)), is_whole=False)

    def _accept(self, written: Collection[bytes]) -> None:
        """What a round has written starts no other, or a test that changes its own input would run for ever."""
        others = self._look(written)
        self._record.compare(set(self._record.moved()) - set(others.inputs))
        for states in (self._loaded, *self._pending.values()):
            states.update(
                {
                    path: state.now(path)
                    for path, state in states.items()
                    if path not in others.paths and (path in written or state.names is not None)
                }
            )

    # The terminal.

    def _rest(self) -> None:
        if self._said.startswith("watching"):
            return
        self._spare, self._rested_at = self._spare or self._new_process(), time.monotonic()
        for line in untested_functions(self._record, lists_all=False):
            print(printable(line))
        tests = self._record.tests
        owed = self._owed | {name for name in self._tests if name in tests and tests[name].change}
        failing = sorted(self._failing)
        state = f"{len(failing)} failing: {', '.join(failing[:_MOST_SHOWN])}" if failing else "none failing"
        state += " and others" if len(failing) > _MOST_SHOWN else ""
        state += f"; {len(owed)} not run since the last change" if owed else ""
        if not failing and (self._exit_code not in (0, _NO_TESTS) or self._must_collect):
            state = "the last run ended with an error"
        keys = "Enter runs them all, and Ctrl-C ends" if self._has_keyboard else "Ctrl-C ends"
        self._say(f"watching {counted(len(self._tests), 'test')}; {state}. {keys}.")

    def _say(self, text: str, again: bool = False) -> None:
        if again or text != self._said:
            line = f"[{time.strftime('%H:%M:%S')}] {printable(text)}"
            print(f"\n{line}" if again else line, flush=True)
        self._said = text

    def _read_keys(self) -> None:
        with contextlib.suppress(OSError):
            while os.read(0, 1024):
                self._has_enter = True
                self._heard.set()


def _earliest(earlier: States, later: States) -> States:
    """Return the first state of each path. A mere look at a file gives way to a later read, which has its stamp."""
    return later | {path: old for path, old in earlier.items() if old != State(True) or not later.get(path, old).stamp}


def _is_program(path: bytes) -> bool:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(4).startswith((b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"))
    return False


def _builder_above(paths: Iterable[str]) -> str:
    """Minutes may pass between two tools of one build. Its program works in a folder above them."""
    above = {str(folder) for path in paths for folder in Path(path).parents if folder.parents}
    ours = {process.pid for process in psutil.Process().parents()}  # As in `make watch`.
    for process in psutil.process_iter(["name"]):
        name = program_name(process.info["name"] or "")
        with contextlib.suppress(psutil.Error):
            if name in _BUILDERS and process.pid not in ours and os.path.realpath(process.cwd()) in above:
                return f"{name} (process {process.pid})"
    return ""
