"""Spawns commands as the worker's own children: the way that works on every system."""

from __future__ import annotations

import contextlib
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
        )
        self._running = [other for other in self._running if other.poll() is None] + [process]
        return process

    def kill_running(self, spared: Iterable[int] = ()) -> None:
        for process in self._running:
            if process.poll() is None:
                _kill_tree(process.pid)
                process.wait()
        self._running.clear()

    def close(self) -> None:
        self.kill_running()


def _kill_tree(pid: int) -> None:
    import psutil

    tree = [psutil.Process(pid)]
    for process in tree:
        with contextlib.suppress(psutil.Error):
            process.suspend()  # So that it starts no child after we have listed them.
            tree.extend(process.children())
    for process in tree:
        with contextlib.suppress(psutil.Error):
            process.kill()
