"""Enforces `lit_config.parallelism_groups` across workers, with one lock file for each place in a group."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterator

import filelock


@contextlib.contextmanager
def take_place(folder: str, group: str, places: int) -> Iterator[None]:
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
