"""Spawns commands through the guardian, which is in guardian_process.py."""

from __future__ import annotations

import contextlib
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Sequence

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process.channel import RemoteProcess, ServerGone, control_pair, send_request

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_BOOT = "import sys; sys.path.append(sys.argv.pop()); from pytest_dxil.process.guardian_process import main; main()"


class Guardian:
    """Starts on first use, and again if it was killed."""

    def __init__(self, lifelines: Iterable[int]) -> None:
        """When one of the processes in `lifelines` ends, so does everything that was spawned."""
        self._lifelines = [str(pid) for pid in lifelines]
        self._link: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def prepare(self) -> None:
        self._control()

    def spawn(self, command: Command, streams: Sequence[int], umask: int = -1) -> RemoteProcess:
        """`streams` become the descriptors 0 and up."""
        executable = command.executable or command.argv[0]
        argv = [os.fsencode(word) for word in command.argv]
        env = {os.fsencode(name): os.fsencode(value) for name, value in command.env.items()}
        body = marshal.dumps((os.fsencode(executable), argv, env, umask))
        for _ in range(2):
            try:
                process = send_request(self._control(), body, streams, command.cwd, command.name)
                process.first_reply(None)
            except ServerGone:
                self.close()
                continue
            if error := process.next_reply(None):
                raise OSError(error, os.strerror(error), executable)
            return process
        raise ChildProcessError(f"the process that starts {command.name} has ended")

    def kill_running(self, spared: Iterable[int] = ()) -> None:
        if self._link:
            with contextlib.suppress(ServerGone, ChildProcessError):
                send_request(self._link[1], marshal.dumps(set(spared)), (), "/", "the guardian").wait()

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            process, control = link
            with control:
                control.shutdown(socket.SHUT_RDWR)  # A fork of the worker may hold a copy of the descriptor.
            process.wait()

    def _control(self) -> socket.socket:
        if not self._link:
            ours, theirs = control_pair()
            with theirs:
                argv = [sys.executable, "-I", "-S", "-c", _BOOT, *self._lifelines, _PACKAGE_PARENT]
                self._link = subprocess.Popen(argv, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, cwd="/"), ours
        return self._link[1]
