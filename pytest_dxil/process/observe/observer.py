"""Follows one test at a time, and turns what it did into its inputs and the functions that it executed."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import stat
import tempfile
import threading
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

from pytest_dxil.command import Command
from pytest_dxil.files import Stamp, stamp
from pytest_dxil.process.observe import code, events
from pytest_dxil.process.observe.events import Event, KernelLog, PythonLog
from pytest_dxil.process.observe.inputs import MISSING, UNSURE, Input, Kind, is_settled, read_input
from pytest_dxil.system import elf

_SEPARATOR = os.fsencode(os.sep)
_LOADER = "/lib64/ld-linux-x86-64.so.2"
_UNSEEN = {
    events.NETWORK: "it uses the network",
    events.UNKNOWN: "it does what cannot be observed",
}
_NO_INPUT = re.compile(rb"[/\\](?:__pycache__(?:[/\\]|$)|\.lit_|\.pytest-dxil\.lock$)")
"""Python's cache, whose sources are looked at as well, and the runner's own files."""


class _Closable(Protocol):
    def close(self) -> None: ...


@dataclass(slots=True)
class Seen:
    inputs: set[Input] = field(default_factory=set)
    hits: dict[bytes, bytes] = field(default_factory=dict)
    """For each input that is code, a bit for each of its functions, by address."""
    written: set[bytes] = field(default_factory=set)
    """The paths that it changed outside its own temporary files."""
    unseen: str = ""
    """Why it may depend on more than that."""
    traces: bool = False
    """One of its processes traced another, as a debugger does."""


class Observer:
    """There is one for the life of a process. `shared_folder` is a scratch folder of all the run's workers."""

    def __init__(self, shared_folder: str, sees_programs: bool) -> None:
        self._log: KernelLog | PythonLog
        self._why_no_children = self._preload = ""
        self._thread = threading.get_native_id()
        self._folder = tempfile.mkdtemp(prefix="observer-", dir=shared_folder)
        homes = [os.path.dirname(shared_folder), tempfile.gettempdir()]
        homes += [os.path.realpath(home) for home in homes]
        self._scratch = {os.fsencode(os.path.join(home, "pytest-dxil-")) for home in homes}
        try:
            self._log = self._start_kernel_log(shared_folder, sees_programs)
        except OSError as error:
            self._log, self._why_no_children = PythonLog(), f"it starts a program, and {error.strerror}"
        self.sets_breakpoints = True
        self.large_files: dict[tuple[bytes, Stamp | None], Input] = {}
        """Inputs that an earlier run has read, by path and stamp."""
        self._assumed = functools.cache(functools.partial(code.assumed, shared_folder))
        self._lock = threading.Lock()
        self._events: list[tuple[int, Event]] = []
        self._of_servers: dict[int, Counter[Event]] = {}
        """All that each process has done which outlived its test."""
        self._used_servers: set[int] = set()
        self._of_python: set[Event] = set()
        self._launchers: weakref.WeakSet[_Closable] = weakref.WeakSet()
        self._children: set[_Closable] = set()
        self._known: dict[tuple[Kind, bytes, object], Input] = {}
        self._fits: dict[tuple[str, object], bool] = {}

    def _start_kernel_log(self, shared_folder: str, sees_programs: bool) -> KernelLog:
        if not (library := code.library() if sees_programs else None):
            raise OSError(0, "programs are observed only on Linux x86-64, with the C libraries of pytest-dxil")
        os.makedirs(plans := os.path.join(shared_folder, "plans"), exist_ok=True)
        os.symlink(plans, os.path.join(self._folder, "plans"))
        os.symlink(os.path.join(code.FOLDER, "_breakpoints.abi3.so"), os.path.join(self._folder, "breakpoints.so"))
        try:
            log = KernelLog(library, self._folder)
        except OSError as error:
            raise OSError(0, f"this system does not let us observe it with seccomp ({error.strerror})") from None
        # By descriptor, since LD_PRELOAD cannot name a path with a space or a colon.
        preload = f"/proc/{os.getpid()}/fd/{os.open(self._folder, os.O_RDONLY)}/breakpoints.so"
        with contextlib.suppress(OSError):
            os.stat(preload)
            self._preload = preload
        return log

    # What those who start processes tell it.

    def adopt(self, launcher: _Closable) -> None:
        if launcher not in self._launchers:
            self._launchers.add(launcher)
            launcher.close()  # Its guardian and its tools may be older than the filter.

    @contextlib.contextmanager
    def starting(self, launcher: _Closable) -> Iterator[None]:
        """Put this around the start of a command. Meanwhile we read programs only to see how to start them."""
        self.adopt(launcher)
        if isinstance(self._log, PythonLog) or threading.get_native_id() != self._thread:
            self._events.append((0, Event(events.CHILD if self._why_no_children else events.UNKNOWN)))
            yield
            return
        self._log.only_looks.value = 1
        try:
            yield
        finally:
            self._log.only_looks.value = 0

    def preload(self, executable: str, env: Mapping[str, str]) -> str:
        """Return the library that sets breakpoints in this program, or "" if that might show."""
        acts_on_loading = any(name.startswith(("LD_PRELOAD", "LD_TRACE_", "LD_DEBUG")) for name in env)
        if acts_on_loading or not (self._preload and self.sets_breakpoints):
            return ""
        if (key := (executable, stamp(executable))) not in self._fits:
            self._fits[key] = _has_our_loader(executable)
        return self._preload if self._fits[key] else ""

    def environment(self, executable: str, env: Mapping[str, str]) -> Mapping[str, str]:
        preload = self.preload(executable, env)
        return {**env, "LD_PRELOAD": preload} if preload else env

    def with_breakpoints(self, command: Command) -> Command:
        return replace(command, env=self.environment(os.path.join(command.cwd, command.executable or ""), command.env))

    def forked_from(self, servers: Iterable[int]) -> None:
        """The test depends on all that the processes of a warm tool have done."""
        self._used_servers.update(servers)

    def calls_into(self, child: _Closable) -> None:
        """A library keeps what one test made it compute, so each test gets a child of its own."""
        if isinstance(self._log, PythonLog):
            self._events.append((0, Event(events.CHILD)))
        elif child not in self._children:
            self._children.add(child)
            child.close()

    # One test.

    def begin(self) -> None:
        self._close_children()
        with self._lock:
            self._events += self._log.take()
            self._keep_servers()
            self._events, self._used_servers = [], set()

    def end(self, temporary: str | None, named: Iterable[str] | None = None) -> Seen:
        """`temporary` is the test's `%t`.

        Give `named` if the user's Python code has run in this process: it may keep what it read for later tests,
        unless that is one of these files.
        """
        self._close_children()
        with self._lock:
            seen = self._see(temporary, named)
            self._keep_servers()
            self._events = []
            for each in seen.inputs:
                if each.kind == "code" and each.stamp:
                    seen.hits[each.path] = self._take_hits(each.stamp)
        return seen

    def so_far(self, temporary: str | None) -> Seen:
        """Return what a test that is still running has done. Another thread may call this."""
        with self._lock:
            return self._see(temporary, None)

    def inputs_of(self, done: Iterable[Event]) -> Seen:
        """Return what follows from the events of another log."""
        return self._inputs_of(Counter(done), tuple(self._scratch))

    def close(self) -> None:
        self._close_children()
        if isinstance(self._log, PythonLog):
            self._log.close()

    def _close_children(self) -> None:
        while self._children:
            self._children.pop().close()

    def _keep_servers(self) -> None:
        threads = {thread for thread, _ in self._events} - {self._thread, 0}
        if isinstance(self._log, PythonLog) or not threads:
            return
        living = set(filter(_is_alive, threads | self._of_servers.keys()))
        self._of_servers = {thread: self._of_servers.get(thread) or Counter() for thread in living}
        for thread, event in self._events:
            if thread in living:
                self._of_servers[thread][event] += 1

    def _take_hits(self, version: Stamp) -> bytes:
        with open(os.path.join(self._folder, f"hits-{version[0]}-{version[2]}"), "r+b", buffering=0) as file:
            hits = file.read()
            file.seek(0)
            file.write(bytes(len(hits)))
        return (int.from_bytes(hits, "little") | self._assumed(version)).to_bytes(len(hits), "little")

    def _see(self, temporary: str | None, named: Iterable[str] | None) -> Seen:
        self._events += self._log.take()
        with self._log.paused() if isinstance(self._log, PythonLog) else contextlib.nullcontext():
            output, name = os.path.split(os.fsencode(temporary or ""))  # `%t` itself may be a link to an input.
            own = [os.path.join(folder, name) for folder in (output, os.path.realpath(output))] if temporary else []
            own += [each.removesuffix(b".tmp") + b".script" for each in own]  # For an external shell.
            ours = (self._thread, 0)
            # We make, list and lock the folder of `%t`, and no verdict depends on that.
            done = Counter(
                event
                for thread, event in self._events
                if not (own and thread in ours and event.path and own[1].startswith(event.path + _SEPARATOR))
            )
            if named is not None:
                spared = {os.fsencode(os.path.realpath(path)) for path in named}
                read = (event for thread, event in self._events if thread in ours and event.kind == events.READ)
                self._of_python |= {each for each in read if each.path not in spared and b".tmp" not in each.path}
                done.update(self._of_python - done.keys())
            for server in self._used_servers:
                done.update(self._of_servers.get(server, ()))
            return self._inputs_of(done, (*own, *self._scratch))

    def _inputs_of(self, done: Counter[Event], own: tuple[bytes, ...]) -> Seen:
        """`done` is in the order in which the events first came. Paths that start with one of `own` do not count."""
        seen, by_function = Seen(), _by_function(done)
        for event in done:
            path, kind = event.path, event.kind
            if kind == events.SYMBOL:
                seen.inputs.add(Input("symbol", path, ""))
            elif not path:
                seen.traces |= kind == events.TRACE
                seen.unseen = seen.unseen or _UNSEEN.get(kind, self._why_no_children if kind == events.CHILD else "")
            elif not (path.startswith(own) or path in seen.written or _NO_INPUT.search(path)):
                if kind == events.WRITE or (kind == events.CHANGE and not stat.S_ISDIR(event.mode)):
                    seen.written.add(path)
                if kind == events.WRITE or (kind == events.CHANGE and not event.mode and not os.path.lexists(path)):
                    continue
                if event.mode if kind == events.CONNECT else kind != events.LOOK and stat.S_ISFIFO(event.mode):
                    seen.unseen = seen.unseen or f"it talks to another program through {os.fsdecode(path)}"
                what: Kind = "listing" if kind == events.LIST else "code" if path in by_function else "file"
                seen.inputs.add(self._input(what, path, event))
                if event.route and not event.route.startswith(own):
                    seen.inputs.add(self._input("route", event.route, event))
        return seen

    def _input(self, kind: Kind, path: bytes, event: Event) -> Input:
        """Return the input as it was at the event, or else one that is unsure."""
        if kind == "code":
            return Input(kind, path, "", event.stamp)
        if kind == "listing":
            return Input(kind, path, str(event.stamp[3] if event.stamp else 0) if event.mode else MISSING)
        key = (kind, path, (event.path, event.mode, event.stamp))
        if known := self._known.get(key) or (kind == "file" and self.large_files.get((path, event.stamp))):
            return known
        now = read_input(kind, path)
        if stat.S_ISREG(event.mode):
            is_same = stamp(os.fsdecode(path)) == event.stamp
        else:
            is_same = bool(event.mode) != now.value.startswith((MISSING, "error")) or stat.S_ISLNK(event.mode)
        if not is_same:
            return Input(kind, path, UNSURE)
        if not stat.S_ISLNK(event.mode) and (not event.stamp or is_settled(event.stamp)):
            self._known[key] = now
        return now


def _by_function(done: Counter[Event]) -> set[bytes]:
    """Return the files that got breakpoints each time that they were opened. One that was read as data did not."""
    opened: Counter[bytes] = Counter()
    for event, count in done.items():
        if event.kind in (events.READ, events.RUN, events.CHANGE, events.BREAKPOINTS):
            opened[event.path] += -count if event.kind == events.BREAKPOINTS else count
    return {event.path for event in done if event.kind == events.BREAKPOINTS and not opened[event.path]}


def _has_our_loader(path: str, depth: int = 0) -> bool:
    """As `takes_preload` in breakpoints.c."""
    try:
        with elf.mapped(path) as program:
            if interpreter := re.match(rb"#![ \t]*(/\S+)", program[:256]):
                return depth < 4 and _has_our_loader(os.fsdecode(interpreter[1]), depth + 1)
            return elf.loader(program) == _LOADER
    except (OSError, ValueError):
        return False


def _is_alive(pid: int) -> bool:
    with contextlib.suppress(OSError):
        os.kill(pid, 0)
        return True
    return False
