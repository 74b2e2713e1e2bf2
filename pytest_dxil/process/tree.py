"""Kills processes with their descendants, as far as a look at the process table can find them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import psutil


def kill_trees(roots: Iterable[int]) -> None:
    # Stopping them first would catch a child born meanwhile. But with a stopped member, pytest's process group gets
    # SIGHUP whenever a command of a guardian ends, if no shell's job control is above it.
    victims: list[psutil.Process] = []
    for pid in roots:
        with contextlib.suppress(psutil.Error):
            top = psutil.Process(pid)
            # psutil lists each before its children. A shell that saw its child killed would go on to its next command.
            victims += [top, *top.children(recursive=True)]
    for process in victims:
        with contextlib.suppress(psutil.Error):
            if not _is_guardian(process):
                process.kill()


def child_pids() -> set[int]:
    return {child.pid for child in psutil.Process().children()}


def _is_guardian(process: psutil.Process) -> bool:
    """One ends by itself when its worker has, and takes with it what was born after we looked."""
    with contextlib.suppress(psutil.AccessDenied):
        return any("pytest_dxil.process.guardian_process" in word for word in process.cmdline()[3:5])
    return False
