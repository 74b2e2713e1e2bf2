"""What the two kinds of warm tool have in common."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Protocol

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process.channel import RemoteProcess, ServerGone

LOAD_SECONDS = 60.0
_UNLOAD_SECONDS = 2.0


class Refused(Exception):
    """A fork of this tool could differ from a fresh process. The message says why."""


class WarmTool(Protocol):
    pid: int
    inspected_streams: tuple[int, ...]
    """The descriptors whose kind it saw while loading. It can only serve commands with the same kinds there."""
    locked_file: str | None
    """The real path of a program that nobody can write to while the tool is loaded."""

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess:
        """Raise ServerGone if the tool must be loaded again, or Refused. The command has then not run."""

    def close(self) -> None:
        """Commands that still run go on, and their exit codes are still reported."""


def await_answer(process: RemoteProcess, server_pid: int, command: Command) -> int:
    """Return the server's first reply, or raise ServerGone."""
    try:
        return process.first_reply(seconds_to_load(command))
    except subprocess.TimeoutExpired:
        with contextlib.suppress(ProcessLookupError):
            os.kill(server_pid, signal.SIGKILL)  # Or it could still run the command, beside the spawned one.
        raise ServerGone from None


def close_and_wait(tool: WarmTool) -> None:
    """It ends at once, unless one of its commands still runs, and perhaps waits for the one that we are to start."""
    with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(tool.pid), "rb", buffering=0) as ended:
        tool.close()
        poller = select.poll()
        poller.register(ended, select.POLLIN)
        poller.poll(_UNLOAD_SECONDS * 1000)
    tool.close()


def seconds_to_load(command: Command) -> float:
    return LOAD_SECONDS if command.deadline is None else min(LOAD_SECONDS, command.deadline - time.monotonic())
