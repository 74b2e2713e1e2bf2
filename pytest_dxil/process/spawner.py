"""Spawns commands as the worker's own children: the way that works on every system."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterable, Sequence

from pytest_dxil.command import Command


class Spawner:
    def __init__(self) -> None:
        self._running: list[subprocess.Popen[bytes]] = []

    def spawn(self, command: Command, streams: Sequence[int], umask: int) -> subprocess.Popen[bytes]:
        stdin, stdout, stderr = streams
        process = subprocess.Popen(
            command.argv,
            executable=command.executable,
            cwd=command.cwd,
            env=command.env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            umask=umask,
            preexec_fn=_ignore_ctrl_c if os.name == "posix" else None,
        )
        self._running = [other for other in self._running if other.poll() is None] + [process]
        return process

    def kill_running(self, spared: Iterable[int] = ()) -> None:
        for process in self._running:
            if process.poll() is None:
                kill_tree(process)
        self._running.clear()

    def close(self) -> None:
        self.kill_running()


def _ignore_ctrl_c() -> None:
    """As under lit. A command that Ctrl-C ended would leave its children where we cannot find them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def kill_tree(root: subprocess.Popen[bytes]) -> None:
    """End a running process and its descendants, and reap it."""
    import psutil

    # Stopping them first would catch a child born meanwhile. But with a stopped member, pytest's process group gets
    # SIGHUP whenever a command of a guardian ends, if no shell's job control is above it.
    top = psutil.Process(root.pid)
    for process in [top, *top.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            process.kill()
    root.wait()
