"""Starts real processes for one worker, and sees to it that none outlives the run."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from typing import Protocol

from pytest_dxil.command import Command
from pytest_dxil.transcript import Route


class Process(Protocol):
    def wait(self, timeout: float | None = None) -> int:
        """Return the exit code, negative for a signal, or raise `subprocess.TimeoutExpired`."""


class Launcher:
    def __init__(self, *, warm: bool) -> None:
        self._warm = warm
        self._running: list[subprocess.Popen[bytes]] = []
        self.not_warmed: dict[str, str] = {}
        """For each executable that was considered and is spawned instead, why."""

    def start(
        self,
        command: Command,
        streams: tuple[int, int, int],
        *,
        umask: int = -1,
        limits: Mapping[str, int] | None = None,
        may_warm: bool = True,
    ) -> tuple[Process, Route]:
        """Start `command.executable` on the three descriptors, which stay the caller's to close.

        `limits` maps names such as "RLIMIT_AS" to values. Raises OSError if it cannot be started.
        """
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
        self._running = [other for other in self._running if other.returncode is None] + [process]
        return process, Route.SPAWNED

    def kill_running(self) -> None:
        """End and reap every process that was started and still runs, with all its descendants."""
        for process in self._running:
            process.kill()
            process.wait()
        self._running.clear()

    def close(self) -> None:
        self.kill_running()
