"""Copies of the code of large libraries in huge pages, which all warm tools of a run share.

A fork does not inherit the page tables of mapped files, so each command would fault its libraries in again, 64 kB at a
time. From an image it takes 2 MB with each fault. An image is a sealed file in memory. Other workers find it by a link
in the run's folder, and it is freed with the last tool that uses it. Commands touch too little of a library's
constants for a copy of those to pay.
"""

from __future__ import annotations

import contextlib
import fcntl
import io
import mmap
import os
import re
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

assert sys.platform == "linux"

_HUGE_PAGE = 2 << 20
_LEAST_BYTES = 32 << 20
_FORKS_BEFORE_COPYING = 16
_SPARE_BYTES = 4 << 30
_MADV_COLLAPSE = 25  # Linux 6.1.
_SEALS = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW
_CGROUP = "/sys/fs/cgroup"
_CONTAINER_MEMORY = (("memory.max", "memory.current"), ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"))
# An entry of /proc/PID/smaps for the code of a file, in which the process has changed nothing.
_UNCHANGED = re.compile(rb"^(\w+)-(\w+) r-xp (\w+) \S+ \d+ +(/.*)\n(?:[A-Z].*\n)*?Anonymous: +0 kB", re.MULTILINE)


class Part(NamedTuple):
    """Whole huge pages of a process, which hold a part of a file."""

    address: int
    size: int
    path: bytes
    offset: int
    name: str
    """The same for all parts with these bytes."""


def large_parts(pid: int) -> list[Part]:
    parts = []
    with contextlib.suppress(OSError):
        for low, high, offset, path in _UNCHANGED.findall(Path(f"/proc/{pid}/smaps").read_bytes()):
            first, end = -(-int(low, 16) // _HUGE_PAGE) * _HUGE_PAGE, int(high, 16) // _HUGE_PAGE * _HUGE_PAGE
            if end - first >= _LEAST_BYTES:
                file, at = os.stat(path), int(offset, 16) + first - int(low, 16)
                name = f"image-{file.st_dev}-{file.st_ino}-{file.st_ctime_ns}-{at}-{end - first}"
                parts.append(Part(first, end - first, path, at, name))
    return parts


class Images:
    def __init__(self, shared_folder: Callable[[], str] | None) -> None:
        self._shared_folder = shared_folder
        self._open = weakref.WeakValueDictionary[str, io.FileIO]()
        self._requests: Counter[str] = Counter()
        self._may_copy = True

    def get(self, part: Part) -> io.FileIO | None:
        """Call it for each fork. The image comes once another worker has made it, or the copying will pay."""
        self._requests[part.name] += 1
        if image := self._open.get(part.name):
            return image
        link = self._shared_folder and os.path.join(self._shared_folder(), part.name)
        if link and os.path.lexists(link):
            image = _borrow(link, part)
        elif self._may_copy and self._requests[part.name] >= _FORKS_BEFORE_COPYING:
            image = self._make(link, part)
        else:
            return None
        if image:
            self._open[part.name] = image
        return image

    def _make(self, link: str | None, part: Part) -> io.FileIO | None:
        try:
            if _spare_memory() > _SPARE_BYTES:
                with open(os.memfd_create(part.name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING), "r+b", 0) as file:
                    image = _reopen(file.fileno())
                    if link:  # Before the copying, or each worker would make its own meanwhile.
                        os.symlink(f"/proc/{os.getpid()}/fd/{image.fileno()}", link)
                    _fill(file, part)
                    return image
        except FileExistsError:
            return None
        except (OSError, ImportError):  # Python may lack ctypes.
            pass
        self._may_copy = False
        return None


def _reopen(descriptor: int) -> io.FileIO:
    """Return a file that closes without a warning when the last tool lets go of it."""
    image = io.FileIO(copy := os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY), closefd=False)
    weakref.finalize(image, os.close, copy)
    return image


def _borrow(link: str, part: Part) -> io.FileIO | None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        stack.callback(os.close, found := os.open(link, os.O_PATH))
        if os.readlink(f"/proc/self/fd/{found}") == f"/memfd:{part.name} (deleted)":
            image = _reopen(found)
            return image if fcntl.fcntl(image, fcntl.F_GET_SEALS) & _SEALS == _SEALS else None
    with contextlib.suppress(OSError):
        os.unlink(link)  # Its maker has let go of it.
    return None


def _fill(file: io.FileIO, part: Part) -> None:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_void_p
    size, no_offset = ctypes.c_size_t(part.size), ctypes.c_long(0)
    file.truncate(part.size)
    for at in range(0, part.size, _HUGE_PAGE):
        os.pwrite(file.fileno(), b"\0", at)  # The kernel makes a huge page only where there is a small one.
    with mmap.mmap(-1, part.size + _HUGE_PAGE) as room:
        first = ctypes.c_void_p(-(-ctypes.addressof(ctypes.c_char.from_buffer(room)) // _HUGE_PAGE) * _HUGE_PAGE)
        shared_and_fixed = mmap.MAP_SHARED | 0x10
        mapped = libc.mmap(first, size, mmap.PROT_READ, shared_and_fixed, file.fileno(), no_offset)
        if mapped != first.value or libc.madvise(first, size, _MADV_COLLAPSE):
            raise OSError(ctypes.get_errno(), "there are no huge pages")
    with open(part.path, "rb") as library:
        if os.sendfile(file.fileno(), library.fileno(), part.offset, part.size) != part.size:
            raise OSError("the library has changed")
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, _SEALS)


def _spare_memory() -> int:
    import psutil

    spare: int = psutil.virtual_memory().available
    for limit, used in _CONTAINER_MEMORY:
        with contextlib.suppress(OSError, ValueError):  # There is no container, or its limit is "max".
            spare = min(spare, int(Path(_CGROUP, limit).read_bytes()) - int(Path(_CGROUP, used).read_bytes()))
    return spare
