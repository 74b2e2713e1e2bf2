"""What a tool can learn about its streams while it loads, without reading or writing them."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterator

assert sys.platform == "linux"

_NULL_DEVICE = os.makedev(1, 3)


def stream_kind(fd: int) -> str | None:
    """Return None for a stream that no stand-in is like."""
    status = os.fstat(fd)
    if stat.S_ISFIFO(status.st_mode):
        return "pipe"
    if stat.S_ISREG(status.st_mode):
        return None if status.st_size or os.lseek(fd, 0, os.SEEK_CUR) else "empty file"
    return "null" if status.st_rdev == _NULL_DEVICE else None


@contextlib.contextmanager
def stand_in(fd: int) -> Iterator[int]:
    """Open a stream of the same kind for a server, which must not hold on to a command's own."""
    kind = stream_kind(fd)
    if kind == "pipe":
        reader, writer = os.pipe()
        stream = os.open(f"/proc/self/fd/{reader}", os.O_RDWR)
        os.close(reader)
        os.close(writer)
    else:
        stream = os.open(os.devnull, os.O_RDWR) if kind == "null" else os.memfd_create("pytest-dxil")
    try:
        yield stream
    finally:
        os.close(stream)


def was_written(stream: int) -> bool:
    os.set_blocking(stream, False)
    try:
        return bool(os.fstat(stream).st_size or os.read(stream, 1))
    except BlockingIOError:
        return False
