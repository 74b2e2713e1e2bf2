"""Decides, for one test, whether a command is served in process or started."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_dxil.command import Command, Tool
from pytest_dxil.process.launcher import Launcher, Process
from pytest_dxil.run.tools import not_
from pytest_dxil.run.tools.builtin import DXC_NAMES
from pytest_dxil.run.tools.identity import Declined, require_llvm_utility, require_system_program
from pytest_dxil.run.tools.unbuilt import MAY_BE_ANOTHER, unbuilt_tools_of
from pytest_dxil.transcript import Route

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
    declined: dict[str, str] = field(default_factory=dict)
    """For each executable that ran although we have a tool of its name, why."""

    def must_spawn(self, name: str, config: Any) -> bool:
        if (name in DXC_NAMES or name in MAY_BE_ANOTHER) and unbuilt_tools_of(config):
            return False  # It would be some other compiler's.
        return self.spawn_all or name in self.spawn_tools or name in getattr(config, "spawn_tools", ())

    def find(self, command: Command) -> Tool | None:
        if command.executable and self.must_spawn(command.name, command.config):
            return None
        try:
            tool = self.find_tool(command=command)
            if tool and command.executable and any(stream in arg for arg in command.argv for stream in _OWN_STREAMS):
                raise Declined("an argument names one of the process's own streams")
        except Declined as why:
            self.decline(command, why)
            return None
        return tool

    def decline(self, command: Command, why: object) -> None:
        self.declined[command.executable or command.name] = str(why)

    def may_look_through(self, command: Command) -> bool:
        """Return whether the shell may act as this `not` or `env` itself."""
        try:
            if command.name == "not":
                require_llvm_utility(command, *(() if not_.is_dxcs_and_alike(command) else not_.MARKS))
            else:
                require_system_program(command)
        except Declined as why:
            self.decline(command, why)
            return False
        return not (command.executable and self.must_spawn(command.name, command.config))

    def start(self, command: Command, streams: tuple[int, int, int], umask: int) -> tuple[Process, Route]:
        may_warm = not self.must_spawn(command.name, command.config)
        return self.launcher.start(command, streams, umask=umask, may_warm=may_warm)
