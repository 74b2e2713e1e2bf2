"""Observes what a test depends on: the files that it and its programs touch, and the functions that they execute.

`observer` watches a test, `inputs` says whether what it saw still holds, and `code` compares two builds of a program.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from pytest_dxil.process.observe.observer import Observer

current: Observer | None = None
"""Set once this process observes its tests. Whatever starts a process tells it."""
read_by_conftests: set[str] = set()


def watch_conftests() -> None:
    """Note the files that a `conftest.py` opens to read before the first test. Any test may depend on them."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or current or isinstance(arguments[0], int) or arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        frame: FrameType | None = sys._getframe(1)
        while frame and os.path.basename(frame.f_code.co_filename) != "conftest.py":
            frame = frame.f_back
        if frame and not (path := os.path.abspath(os.fsdecode(arguments[0]))).endswith(".pyc"):
            read_by_conftests.update([] if path.startswith(("/dev/", "/proc/", "/sys/")) else [path])

    sys.addaudithook(note)
