"""Locks between processes: between two runs of one test, for the loading of configs, and for parallelism groups."""

from __future__ import annotations

import contextlib
import errno
import functools
import hashlib
import itertools
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from typing import Any

_LOCK_FILE = ".pytest-dxil.lock"
_MOST_RUNS = 8

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)


@contextlib.contextmanager
def lock_test(output: str, name: str, if_alone: Callable[[], None]) -> Iterator[None]:
    """Call `if_alone` unless another run has the test `name` of this `Output` folder. None can begin meanwhile.

    Each test has a few bytes of one lock file, and each run holds one of them. The system frees those of a dead run.
    """
    first = zlib.crc32(os.fsencode(name)) % (1 << 27) * _MOST_RUNS
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(os.path.join(output, _LOCK_FILE), os.O_RDWR | os.O_CREAT, 0o666)
            stack.callback(os.close, descriptor)
            while not (held := [at for at in range(first, first + _MOST_RUNS) if _take(descriptor, at)]):
                time.sleep(0.01)
        except OSError:  # There is no such folder, or its file system has no locks.
            held = []
        if len(held) in (0, _MOST_RUNS):
            if_alone()
        for offset in held[1:]:
            _set_lock(descriptor, offset, False)
        yield


def _take(descriptor: int, offset: int) -> bool:
    try:
        _set_lock(descriptor, offset, True)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        return False
    return True


@contextlib.contextmanager
def take_place(folder: str, group: str, places: int) -> Iterator[None]:
    """Hold one of the `places` of a group, each of which is a lock file in a folder that all workers see."""
    import filelock  # Slow to import.

    stem = os.path.join(folder, "group-" + hashlib.sha256(group.encode()).hexdigest()[:16])
    for turn in itertools.count():
        lock = filelock.FileLock(f"{stem}-{turn % places}.lock")
        with contextlib.suppress(filelock.Timeout):
            lock.acquire(timeout=0 if turn < places else 0.02, poll_interval=0.01)
            break
    try:
        yield
    finally:
        lock.release()


def config_lock(folder: str) -> contextlib.AbstractContextManager[object]:
    """Wait until no other worker loads a config. A config that loads another may take it again."""
    held: contextlib.AbstractContextManager[object] = _config_lock(folder).acquire(poll_interval=0.005)
    return held


@functools.cache
def _config_lock(folder: str) -> Any:
    import filelock

    return filelock.FileLock(os.path.join(folder, "configs.lock"))
