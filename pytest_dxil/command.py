"""The one interface between the shell and the tools: a command goes in, an outcome comes out."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pytest_dxil.system.programs import find_program, program_name

if TYPE_CHECKING:
    from pytest_dxil.filecheck.records import CheckRun


@dataclass(frozen=True, slots=True, kw_only=True)
class Command:
    """One stage of a RUN line, after substitutions and globs, without its `env`, `not` and redirections."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(repr=False)
    cwd: str
    executable: str | None = None
    """The file that spawning would run, or None if there is none."""
    test_path: str = ""
    config: Any = field(default=None, repr=False)
    """The lit `config` of the test's folder."""
    merge_stderr: bool = False
    """Both streams go to one place. A tool that knows their order returns all of it as `stdout`."""
    deadline: float | None = None
    """The `time.monotonic()` at which the test times out. Past it a tool raises `TimeoutError`."""
    _stderr_is_read: bool = field(default=True, repr=False)
    """False if it goes only to the test's log, where its wording cannot change a verdict."""
    _stdout_is_read: bool = field(default=True, repr=False)
    """The same for its output. The shell tells only lit's `diff`."""
    _may_be_compared: bool = field(default=False, repr=False)
    """The test runs `cmp`, `diff` or the like, perhaps on the outputs of two commands of one program."""

    @property
    def name(self) -> str:
        """The command's name without its folder or `.exe`."""
        return program_name(self.argv[0])

    def _starting(self, argv: tuple[str, ...], env: Mapping[str, str]) -> Command:
        """Return the command that this one starts, as `not` and `env` do."""
        return replace(self, argv=argv, env=env, executable=find_program(argv[0], env, self.cwd))


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a command did. A negative exit code is the signal that ended it."""

    exit_code: int
    stdout: bytes = b""
    stderr: bytes = b""
    check: CheckRun | None = field(default=None, repr=False, compare=False, kw_only=True)
    note: str = field(default="", compare=False, kw_only=True)
    """What the report of a failure should add, and the test must not read."""


def failure(exit_code: int, message: str) -> Outcome:
    return Outcome(exit_code, stderr=os.fsencode(message + "\n"))


Tool = Callable[[Command, bytes], Outcome | None]
"""Serves a command, given its standard input. None, returned before any side effect, hands it to the executable."""
