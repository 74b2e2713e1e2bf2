"""One thing on the disk that a test depended on, and how it is told to be the same later."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from typing import Literal, NamedTuple

from pytest_dxil.files import Stamp, stamp

Kind = Literal["file", "listing", "route", "code", "symbol"]
"""What is at a path, or that nothing is; the names in a folder; where a path with links leads; a program or library
that counts by function; a name that was given to `dlsym`."""

MISSING, UNSURE = "missing", "?"
"""An input with the second value equals no other. It changed before it could be read."""

_NOT_LISTED = ("Output", "__pycache__", ".pytest_cache")
_PRIME = 2**61 - 1
_TICK_NS, _COARSE_TICK_NS = 2 * 10**7, 2 * 10**9


class Input(NamedTuple):
    kind: Kind
    path: bytes
    value: str
    stamp: Stamp | None = None
    """While the file has this, it need not be read again."""

    @property
    def is_elf(self) -> bool:
        return self.kind == "code" or self.value.startswith("elf")


def read_input(kind: Kind, path: bytes) -> Input:
    """Return the input as it is now. Code is read as a whole file."""
    if kind == "symbol":
        return Input(kind, path, "")
    before = stamp(os.fsdecode(path))
    try:
        if kind == "listing":
            return Input(kind, path, str(listing_of(path)))
        mode = (os.stat if kind == "route" else os.lstat)(path).st_mode
        value = ascii(os.path.realpath(path)) if kind == "route" else _content_of(path, mode)
    except (FileNotFoundError, NotADirectoryError):
        return Input(kind, path, MISSING)
    except (OSError, ValueError) as error:
        return Input(kind, path, f"error {getattr(error, 'errno', 0)}")
    if not stat.S_ISREG(mode):
        return Input(kind, path, value)
    if before != stamp(os.fsdecode(path)):
        return Input(kind, path, UNSURE)
    return Input(kind, path, value, before if is_settled(before) else None)


def is_settled(found: Stamp | None) -> bool:
    """Whether another write would change the stamp. Within one tick of the file system's clock it may not."""
    return found is not None and not 0 <= time.time_ns() - found[0] < (
        _TICK_NS if found[0] % 10**9 else _COARSE_TICK_NS
    )


def has_moved(known: Input) -> bool:
    """Whether the input may have changed. A file that has a stamp is not read."""
    if known.stamp:
        return stamp(os.fsdecode(known.path)) != known.stamp
    if known.kind == "code":
        return known.value != MISSING or os.path.lexists(known.path)
    return read_input(known.kind, known.path) != known


def listing_of(folder: bytes) -> int:
    """Return a number for the names in the folder, less those that test runners leave. supervisor.c does the same."""
    names = (name for name in os.listdir(folder) if not name.startswith((b".lit_", b".dxil-")))
    return (
        sum(pow(int.from_bytes(name, "big"), 3, _PRIME) for name in names if os.fsdecode(name) not in _NOT_LISTED)
        % _PRIME
    )


def _content_of(path: bytes, mode: int) -> str:
    if stat.S_ISLNK(mode):
        return f"link {os.readlink(path)!r}"
    if not stat.S_ISREG(mode):
        return f"{mode:o}"
    with open(path, "rb", buffering=0) as file:
        first = file.read(1 << 16)
        total = hashlib.sha256(first)
        while block := file.read(1 << 20):
            total.update(block)
    return f"{'elf' if first.startswith(bytes([127]) + b'ELF') else 'file'} {mode:o} {total.hexdigest()[:24]}"
