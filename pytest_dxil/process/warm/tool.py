"""What the two kinds of warm tool have in common: the worker's hold on a server, and on the files that it has read."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Protocol

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.files import Stamp, stamp
from pytest_dxil.process.channel import RemoteProcess, ServerGone, is_readable

LOAD_SECONDS = 60.0
# They describe the hardware and the kernel's settings. The rest of /proc and /sys changes as the tests run.
_FIXED_FACTS = (
    "/proc/cpuinfo", "/proc/filesystems", "/proc/version", "/proc/sys/crypto/", "/proc/sys/vm/",
    "/sys/devices/system/cpu", "/sys/devices/system/node/online", "/sys/fs/selinux", "/sys/kernel/mm/",
)  # fmt: skip


class Refused(Exception):
    """A fork of this tool could differ from a fresh process. The message says why."""


class NotNow(Exception):
    """This command is spawned, but the tool's next may be forked. The message says why."""


class WarmTool(Protocol):
    pids: list[int]
    """The server's first, and then those of the processes that help it."""
    inspected_streams: tuple[int, ...]
    """The descriptors whose kind it saw while loading. It can only serve commands with the same kinds there."""

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess:
        """Raise ServerGone if the tool must be loaded again, NotNow or Refused. The command has then not run."""

    def close(self) -> None:
        """Commands that still run go on, and their exit codes are still reported."""


class LoadedFiles:
    """Notices that a file which a server has read, or sought in vain, was rebuilt, edited, added or removed."""

    def __init__(self) -> None:
        self.stamps: dict[str, Stamp | None] = {}

    def add(self, paths: Iterable[str], began: int) -> None:
        """`began` is the `time.time_ns()` before the server read them. A stamp of a later write proves nothing."""
        for path in set(paths) - self.stamps.keys():
            if (plain := os.path.normpath(f"/./{path}")).startswith(("/proc/", "/sys/")):
                if not plain.startswith(_FIXED_FACTS):
                    raise Refused(f"it reads {path} while it loads, which may change")
                continue
            found = self.stamps[path] = stamp(path)
            if found and began <= found[0] and os.path.isfile(path):  # Python's new __pycache__ changes a folder.
                raise ServerGone

    def check(self) -> None:
        if list(map(stamp, self.stamps)) != list(self.stamps.values()):
            raise ServerGone


def read_records(source: socket.socket, command: Command) -> dict[str, list[str]]:
    """Return the texts of each kind of record, which shim/shim.h lists, once the server is done or has refused."""
    records: dict[str, list[str]] = defaultdict(list)
    rest = b""
    while not records.keys() & {"D", "R"}:
        if not is_readable(source, _seconds_to_load(command)):
            raise Refused("it takes too long to load")
        if not (more := source.recv(1 << 16)):
            raise Refused("it ends while it loads")
        *complete, rest = (rest + more).split(b"\0")
        for record in map(os.fsdecode, complete):
            records[record[0]].append(record[1:])
    return records


def await_fork(process: RemoteProcess, server_pid: int, command: Command) -> RemoteProcess:
    """Return the process once the server has taken its command, or raise ServerGone."""
    try:
        process.first_reply(_seconds_to_load(command))
    except subprocess.TimeoutExpired:
        with contextlib.suppress(ProcessLookupError):
            os.kill(server_pid, signal.SIGKILL)  # Or it could still run the command, beside the spawned one.
        raise ServerGone from None
    return process


def _seconds_to_load(command: Command) -> float:
    return LOAD_SECONDS if command.deadline is None else min(LOAD_SECONDS, command.deadline - time.monotonic())
