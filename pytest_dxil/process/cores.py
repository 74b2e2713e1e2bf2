"""Gives each worker a core to wait on, where its warm native commands begin.

Linux puts a fork on another core than its busy parent's. There it queues behind another worker's command, while the
core that its own worker has just left is idle. No command is bound: it would start fewer threads, and hide a race.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

NONE = -1
own = NONE
"""This worker's core."""


def take(number: int, workers: int) -> None:
    """Only with a worker for each core. With fewer, every run on the machine would choose the same ones."""
    global own
    if sys.platform == "linux" and number < workers == len(cores := sorted(os.sched_getaffinity(0))):
        own = cores[number]


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    """Keep to the worker's core. Start no process or thread inside, since it would inherit that."""
    if sys.platform != "linux" or own == NONE or own not in (cores := os.sched_getaffinity(0)):
        yield
    else:
        try:
            _allow({own})
            yield
        finally:
            _allow(cores)


def _allow(cores: set[int]) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # A sandbox may forbid it.
            os.sched_setaffinity(0, cores)
