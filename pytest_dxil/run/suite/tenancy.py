"""Tells whether another run is in the middle of the same test, and so is using its temporary files.

Each test has a few bytes of one lock file, and each run of it holds one of them. The system frees those of a dead run.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator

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
def occupy(output: str, name: str, if_alone: Callable[[], None]) -> Iterator[None]:
    """Call `if_alone` unless another run has the test `name` of this `Output` folder. None can begin meanwhile."""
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
