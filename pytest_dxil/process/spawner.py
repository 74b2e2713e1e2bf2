"""Spawns commands as the worker's own children: the way that works on every system."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from pytest_dxil.command import Command

if TYPE_CHECKING:
    import psutil

if sys.platform == "win32":
    from pytest_dxil.process.job_object import JobObject
    from pytest_dxil.system.quoting import windows_command_line

    _KILLED = 1
else:
    _KILLED = -signal.SIGKILL


class Spawner:
    def __init__(self) -> None:
        self._running: list[subprocess.Popen[bytes]] = []
        if sys.platform == "win32":
            self._job = JobObject()

    def spawn(self, command: Command, streams: Sequence[int], umask: int = -1) -> subprocess.Popen[bytes]:
        options: dict[str, Any] = dict(zip(("stdin", "stdout", "stderr"), streams, strict=True))
        options.update(executable=command.executable, cwd=command.cwd, env=command.env)
        if sys.platform == "win32":
            process = self._job.start(windows_command_line(command.argv), **options)
        else:
            process = _start_deaf_to_ctrl_c(command.argv, umask=umask, **options)
        self._running = [other for other in self._running if other.poll() is None] + [process]
        return process

    def kill_running(self, spared: Iterable[int] = ()) -> None:
        kill_tree(*self._running)
        self._running.clear()
        if sys.platform == "win32":
            self._job.kill()

    def close(self) -> None:
        self.kill_running()


def _start_deaf_to_ctrl_c(argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """As under lit. A command that Ctrl-C ended would leave its children where we cannot find them."""
    if len(sys._current_frames()) == 1:
        return subprocess.Popen(argv, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN), **options)
    # Python code after a fork may wait for a lock that another thread held. So the command inherits the setting. We
    # miss a Ctrl-C at that moment, but a process with threads is as a rule an xdist worker, whose controller hears it.
    handler = signal.getsignal(signal.SIGINT)
    if handler is None or threading.current_thread() is not threading.main_thread():
        return subprocess.Popen(argv, **options)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return subprocess.Popen(argv, **options)
    finally:
        signal.signal(signal.SIGINT, handler)


def kill_tree(*roots: subprocess.Popen[bytes]) -> None:
    """End and reap those of the processes that still run, with their descendants."""
    running = [root for root in roots if root.poll() is None]
    if not running:
        return
    kill_trees(root.pid for root in running)
    for root in running:
        root.kill()
        root.wait()
        root.returncode = _KILLED  # It may have ended first, because the writer of its pipe was killed.


def kill_trees(roots: Iterable[int]) -> None:
    """Kill processes with their descendants, as far as a look at the process table can find them."""
    import psutil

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
            if not (sys.platform == "linux" and _ends_by_itself(process)):
                process.kill()


def _ends_by_itself(process: psutil.Process) -> bool:
    """A guardian ends when its worker has, and takes with it what was born after we looked.

    An observer lets the guardian's system calls go on until then.
    """
    words = process.as_dict(["cmdline"])["cmdline"] or []
    return (
        any("pytest_dxil.process.guardian_process" in word for word in words[3:5]) or process.name() == "dxil-observer"
    )


def child_pids() -> set[int]:
    import psutil

    return {child.pid for child in psutil.Process().children()}
