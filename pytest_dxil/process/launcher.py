"""Starts real processes for one worker, and sees to it that none outlives the run."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

from pytest_dxil.command import Command
from pytest_dxil.process import observe
from pytest_dxil.process.scripts import with_coverage
from pytest_dxil.process.warm.notes import Notes
from pytest_dxil.transcript import Route

_ASKED_FOR = "lit_spawn_tools, config.spawn_tools or --lit-verify asks for it, or it is a GoogleTest program"
_OLD_SYSTEM = "warm tools need Linux 5.3 or later, with /proc"
_controllers: dict[int, int] = {}
"""The parent of this process, if that is an xdist worker. It holds for all of the worker's launchers."""


class Process(Protocol):
    def wait(self, timeout: float | None = None) -> int:
        """Return the exit code, negative for a signal, or raise `subprocess.TimeoutExpired`.

        Raise ChildProcessError if the code is lost because the server that started the process was killed.
        """


class _Spawner(Protocol):
    def spawn(self, command: Command, streams: Sequence[int], umask: int) -> Process: ...
    def kill_running(self, spared: Iterable[int]) -> None: ...
    def close(self) -> None: ...


class _Pool(Protocol):
    def fork(self, command: Command, streams: Sequence[int], umask: int) -> Process | None: ...
    def unload_named(self, command: Command) -> None: ...
    def pids(self) -> list[int]: ...
    def close(self) -> None: ...


class Launcher:
    def __init__(
        self,
        *,
        warm: bool,
        is_worker: bool = False,
        preload: Collection[str] = (),
        shared_folder: Callable[[], str] | None = None,
    ) -> None:
        """An xdist worker has many commands, which must not outlive the controller either.

        `shared_folder` returns a folder that the run's other workers see too.
        """
        self._shared_folder = shared_folder
        self._warm = warm
        self._is_worker = is_worker
        if is_worker:
            _controllers[os.getpid()] = os.getppid()
        self._spawner: _Spawner | None = None
        self._pool: _Pool | None = None
        self._preload = preload
        self.notes = Notes()

    def prepare(self) -> None:
        """Let the guardian start while the caller does other work, so that the first command need not wait for it."""
        if observe.current:
            observe.current.adopt(self)
        self._spawner = self._spawner or self._choose_spawner()

    def start(
        self, command: Command, streams: tuple[int, int, int], *, umask: int = -1, may_warm: bool = True
    ) -> tuple[Process, Route]:
        """Start `command.executable` on the three descriptors, which stay the caller's to close.

        Raises OSError if it cannot be started.
        """
        if observe.current:
            with observe.current.starting(self):
                return self._start(command, streams, umask, may_warm)
        return self._start(command, streams, umask, may_warm)

    def _start(self, command: Command, streams: Sequence[int], umask: int, may_warm: bool) -> tuple[Process, Route]:
        spawner = self._spawner = self._spawner or self._choose_spawner()
        if "\0" in "".join([*command.argv, *command.env, *command.env.values()]):
            raise ValueError("embedded null byte")
        if "coverage" in sys.modules:
            command = with_coverage(command)
        if self._pool:
            self._pool.unload_named(command)
        if not (self._warm and may_warm and self._pool):
            why = "--lit-spawn is given" if not self._warm else why_no_forks() if may_warm else _ASKED_FOR
            self.notes.spawned(command.executable or command.name, why)
            if why == _OLD_SYSTEM and sys.platform == "linux":
                self.notes.refusals[why] += 1
        elif process := self._pool.fork(command, streams, umask):
            return process, Route.WARM
        if observe.current:
            command = observe.current.with_breakpoints(command)
        return spawner.spawn(command, streams, umask), Route.SPAWNED

    def kill_running(self) -> None:
        """End and reap every process that was started and still runs, with all its descendants."""
        if self._spawner:
            self._spawner.kill_running(self._pool.pids() if self._pool else ())

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        if self._spawner:
            self._spawner.close()

    def _choose_spawner(self) -> _Spawner:
        if sys.platform == "linux" and not why_no_forks():
            from pytest_dxil.process.guardian import Guardian

            guardian = Guardian(filter(None, (os.getpid(), _controllers.get(os.getpid()))))
            guardian.prepare()
            from pytest_dxil.process.warm.images import Images
            from pytest_dxil.process.warm.pool import Pool

            self._pool = Pool(guardian, self.notes, self._preload, Images(self._shared_folder), self._is_worker)
            return guardian
        from pytest_dxil.process.spawner import Spawner

        return Spawner()


def why_no_forks() -> str:
    if os.environ.get("PYTEST_DXIL_NO_FORK", "0") not in ("", "0"):
        return "PYTEST_DXIL_NO_FORK is set"
    try:
        os.close(os.pidfd_open(os.getpid()))  # type: ignore[attr-defined,unused-ignore]
        os.stat("/proc/self/stat")
    except (AttributeError, OSError):
        return _OLD_SYSTEM
    return ""
