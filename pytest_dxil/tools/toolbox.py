"""Decides, for one test, whether a command is served in process or started."""

from __future__ import annotations

import functools
import mmap
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_dxil.command import Command, Tool
from pytest_dxil.process.launcher import Launcher, Process
from pytest_dxil.transcript import Route

# A text that LLVM's program of that name holds, and that another project's is unlikely to.
_LLVM_UTILITIES = {"not": b"--crash", "count": b"Expected %", "split-file": b"no part separator", "FileCheck": b""}
_OWN_STREAMS = ("/dev/std", "/dev/fd/", "/proc/self/")


@dataclass(frozen=True, slots=True, kw_only=True)
class Toolbox:
    launcher: Launcher
    find_tool: Callable[..., Tool | None]
    """The hook `pytest_lit_find_tool`."""
    stand_ins: Callable[[Any], str]
    """Returns a folder of executables that serve our tools to bash, for a lit config."""
    pass_variables: Callable[[], Mapping[str, str]]
    """Returns the environment that gives a spawned `dxil-opt` this run's library and passes."""
    spawn_all: bool = False
    spawn_tools: frozenset[str] = frozenset()

    def must_spawn(self, name: str, config: Any) -> bool:
        return self.spawn_all or name in self.spawn_tools or name in getattr(config, "spawn_tools", ())

    def find(self, command: Command) -> Tool | None:
        if command.executable and (
            self.must_spawn(command.name, command.config)
            # In process these names would mean the worker's streams.
            or any(stream in arg for arg in command.argv for stream in _OWN_STREAMS)
        ):
            return None
        return self.find_tool(command=command)

    def stands_in_for(self, command: Command) -> bool:
        """Return whether the shell may act as this `not` itself."""
        return is_llvm_utility(command) and not (command.executable and self.must_spawn(command.name, command.config))

    def start(self, command: Command, streams: tuple[int, int, int], umask: int) -> tuple[Process, Route]:
        may_warm = not self.must_spawn(command.name, command.config)
        return self.launcher.start(command, streams, umask=umask, may_warm=may_warm)


def is_llvm_utility(command: Command) -> bool:
    """Return whether the command is LLVM's `FileCheck`, `not`, `count` or `split-file`, and not the one under test."""
    name, program = command.name, command.argv[0]
    if name not in _LLVM_UTILITIES or (os.path.dirname(program) and not os.path.isabs(program)):
        return False
    if command.executable is None:
        return True
    return name not in _folders_in_suite(command) and _holds(command.executable, _LLVM_UTILITIES[name])


def is_system_program(command: Command) -> bool:
    return command.executable in (f"/bin/{command.name}", f"/usr/bin/{command.name}")


def _folders_in_suite(command: Command) -> list[str]:
    root = getattr(command.config, "test_source_root", None)
    folder = os.path.dirname(command.test_path)
    return (folder.removeprefix(os.path.dirname(root)) if root else folder).split(os.sep)


@functools.cache
def _holds(executable: str, text: bytes) -> bool:
    if not text:
        return True
    try:
        with open(executable, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
            return image[:2] != b"#!" and image.find(text) >= 0
    except (OSError, ValueError):
        return False
