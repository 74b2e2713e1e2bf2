"""Replacing a file atomically, telling whether one has changed, and a run's temporary folder."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
import tempfile
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

_PAUSES = (0.01, 0.04, 0.15, 0.4, 0.6, 0.8)
_TICK_NS = 2 * 10**9
"""The coarsest clock of a file system, which is FAT's."""

Stamp = tuple[int, int, int, int]


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace `path` with `data`. Its mode and owner stay, and so do links to it.

    A device or a pipe, such as /dev/null, is written to instead: replacing it would destroy it.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            file.write(data)
        return
    target = os.path.realpath(path)
    # The leading dot keeps lit's discovery in another worker from collecting the draft.
    draft = os.path.join(os.path.dirname(target), f".dxil-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(data)
        if _can_stand_for(draft, target):
            _replace(draft, target)
        else:
            _write_in_place(target, data)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.chmod(draft, stat.S_IWRITE)  # Windows removes no read-only file.
            os.unlink(draft)


def _can_stand_for(draft: str, target: str) -> bool:
    """Give the draft the target's owner and mode. False if only a write in place keeps those, or a hard link."""
    try:
        status = os.stat(target)
    except FileNotFoundError:
        return True
    if sys.platform != "win32":
        try:
            os.chown(draft, status.st_uid, status.st_gid)
        except OSError:
            return not os.access(target, os.W_OK)
    os.chmod(draft, stat.S_IMODE(status.st_mode))
    return status.st_nlink < 2


def _write_in_place(target: str, data: bytes) -> None:
    """Write over a file, and put its old text back if that fails. Only a kill leaves that text in `.NAME.*.orig`."""
    folder, name = os.path.split(target)
    old = Path(target).read_bytes()
    handle, backup = tempfile.mkstemp(".orig", f".{name[:50]}.", folder)
    os.close(handle)
    try:
        _overwrite(backup, old)
        _overwrite(target, data)
    except BaseException:
        if Path(target).read_bytes() != old:
            _overwrite(target, old)
        os.unlink(backup)
        raise
    os.unlink(backup)


def _overwrite(path: str, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.truncate(file.write(data))
        os.fsync(file.fileno())


def _replace(draft: str, target: str) -> None:
    """Windows replaces no file that is open, as one is for a moment in another worker or in a virus scanner."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        try:
            return os.replace(draft, target)
        except PermissionError:
            time.sleep(pause)
    return os.replace(draft, target)


def stamp(path: str) -> Stamp | None:
    """Return what changes when a file is written or replaced, or None if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size


class Snapshot:
    """The state of some files, to tell later which of them were written."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.files = {path: found for path in paths if (found := stamp(path))}
        # A second write within one tick of the file system's clock can leave the stamp as it was.
        recent = time.time_ns() - _TICK_NS
        self._sums = {path: _checksum(path) for path, found in self.files.items() if max(found[:2]) > recent}

    def changed(self, paths: Iterable[str] = ()) -> set[str]:
        """Return the files that were written or removed since, and those of `paths` that are new."""
        restamped = {path for path in {*self.files, *paths} if stamp(path) != self.files.get(path)}
        return restamped | {path for path in self._sums.keys() - restamped if _checksum(path) != self._sums[path]}


def _checksum(path: str) -> int | None:
    total = 0
    try:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                total = zlib.crc32(block, total)
    except OSError:
        return None
    return total


class Scratch:
    """A temporary folder that is made on first use, and again if a cleaner has removed it."""

    def __init__(self) -> None:
        self._made: list[str] = []

    def path(self, subfolder: str = "") -> str:
        if not (self._made and os.path.isdir(path := os.path.join(self._made[-1], subfolder))):
            if not (self._made and os.path.isdir(self._made[-1])):
                self._made.append(tempfile.mkdtemp(prefix="pytest-dxil-"))
            os.makedirs(path := os.path.join(self._made[-1], subfolder), exist_ok=True)
        return path.removesuffix(os.sep)

    def close(self) -> None:
        while self._made:
            shutil.rmtree(self._made.pop(), ignore_errors=True)
