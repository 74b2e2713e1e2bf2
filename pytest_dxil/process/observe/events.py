"""The two sources of what a test does to files: the kernel, and for this process alone, Python's audit hooks."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import pathlib
import shutil
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pytest_dxil.files import Stamp, stamp
from pytest_dxil.process.observe.inputs import listing_of

# As in supervisor.c. WRITE replaces a file. CHANGE depends on what was there, as appending and mkdir do.
LOOK, READ, LIST, RUN, WRITE, CHANGE, CONNECT = "srlxwcu"
BREAKPOINTS, SYMBOL, NETWORK, TRACE, UNKNOWN, CHILD = "bynt?p"

_CHANGES = ("os.remove", "os.rmdir", "os.chmod", "os.mkdir")
_STARTS = ("os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.fork", "os.startfile", "_winapi.CreateProcess")
_NOT_AUDITED: dict[object, tuple[str, ...]] = {
    os: ("stat", "lstat", "access", "readlink"),
    os.path: ("exists", "lexists", "isfile", "isdir", "islink"),
    pathlib.Path: ("stat",) if sys.version_info < (3, 11) else (),  # It has bound `os.stat` already.
}


class Event(NamedTuple):
    kind: str
    path: bytes = b""
    """Without links, but for the last part where the call did not follow that."""
    route: bytes = b""
    """The path as it was given, if that differs."""
    mode: int = 0
    """0 if nothing was there."""
    stamp: Stamp | None = None
    """Of a regular file. For a listing its last number is that of `listing_of`."""


class KernelLog:
    """What this thread does from now on, with the threads and processes that it starts. Raises OSError if refused."""

    def __init__(self, library: ctypes.CDLL, folder: str) -> None:
        if error := library.start_supervisor(os.fsencode(folder)):
            raise OSError(error, os.strerror(error))
        self._library, self._buffer = library, ctypes.create_string_buffer(1 << 16)
        self.only_looks = ctypes.c_int.in_dll(library, "only_looks")

    def take(self) -> list[tuple[int, Event]]:
        """Return the new events, each with the id of its thread."""
        while (size := self._library.take_log(self._buffer, len(self._buffer))) > len(self._buffer):
            self._buffer = ctypes.create_string_buffer(2 * size)
        fields = ctypes.string_at(self._buffer, size).split(b"\0")
        return list(zip(map(int, fields[:-1:3]), map(_parse, fields[1::3], fields[2::3]), strict=True))


@functools.lru_cache(maxsize=1 << 14)
def _parse(text: bytes, route: bytes) -> Event:
    mode, changed, modified, inode, size, path = text[2:].split(b" ", 5)
    found = (int(changed), int(modified), int(inode), int(size))
    return Event(chr(text[0]), path, route, int(mode, 8), found if any(found) else None)


class PythonLog:
    """What Python code in this process does, from now until `close`. `stat` has no event, and is wrapped."""

    def __init__(self) -> None:
        self._events: list[tuple[int, Event]] = []
        self._busy = threading.local()
        self._undo = contextlib.ExitStack()
        self._is_open = True
        for module, names in _NOT_AUDITED.items():
            for name in names:
                self._wrap(module, name)
        sys.addaudithook(self._audit)

    def take(self) -> list[tuple[int, Event]]:
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        self._is_open = False
        self._undo.close()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        before, self._busy.now = getattr(self._busy, "now", False), True
        try:
            yield
        finally:
            self._busy.now = before

    def _wrap(self, module: Any, name: str) -> None:
        real: Callable[..., Any] = getattr(module, name)

        @functools.wraps(real)
        def looking(path: Any, *arguments: Any, **options: Any) -> Any:
            if options.get("dir_fd") is None:
                self._note(LOOK, path)
            return real(path, *arguments, **options)

        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
            able.update([looking] if real in able else [])
        setattr(module, name, looking)
        self._undo.callback(setattr, module, name, real)

    def _audit(self, name: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_open:
            return
        if name == "open":
            flags = arguments[2]
            is_new = flags & os.O_TRUNC and not flags & os.O_EXCL
            self._note(WRITE if is_new else CHANGE if flags & (os.O_WRONLY | os.O_RDWR) else READ, arguments[0])
        elif name in ("os.listdir", "os.scandir"):
            self._note(LIST, arguments[0] or ".")
        elif name in _CHANGES and arguments[-1] in (None, -1):  # One in an open folder is a part of removing that.
            self._note(CHANGE, arguments[0])
        elif name in ("os.rename", "os.link", "os.symlink"):
            self._note(CHANGE if name == "os.rename" else READ, arguments[0])
            self._note(WRITE if name == "os.rename" else CHANGE, arguments[1])
        elif name in ("socket.connect", "socket.bind", "socket.sendto", "socket.getaddrinfo"):
            self._add(NETWORK)
        elif name == "subprocess.Popen" or name in _STARTS:
            self._add(CHILD)
            if name == "subprocess.Popen" and arguments[0]:
                self._note(RUN, shutil.which(arguments[0]))

    def _note(self, kind: str, name: object) -> None:
        if self._is_open and not getattr(self._busy, "now", False) and isinstance(name, (str, bytes, os.PathLike)):
            with self.paused(), contextlib.suppress(ValueError):
                self._add(kind, os.fsencode(name) or b".")

    def _add(self, kind: str, name: bytes = b"") -> None:
        if event := event_at(kind, name):
            self._events.append((0, event))


def event_at(kind: str, name: bytes) -> Event | None:
    """Return the event as the supervisor would log it now, if it would."""
    if not name:
        return Event(kind)
    given = os.path.abspath(name) if sys.platform == "win32" else os.path.join(os.getcwdb(), name)
    path, mode, found = os.path.realpath(given.removeprefix(b"\\\\?\\")), 0, None
    if path.startswith((b"/dev/", b"/proc/", b"/sys/", b"\\\\.\\")):
        return None
    with contextlib.suppress(OSError):
        mode = os.lstat(path).st_mode
        found = (
            (0, 0, 0, listing_of(path)) if kind == LIST else stamp(os.fsdecode(path)) if stat.S_ISREG(mode) else None
        )
    return Event(kind, path, b"" if path == given else given, mode, found)
