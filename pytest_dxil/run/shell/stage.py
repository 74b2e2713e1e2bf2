"""Makes one stage of a pipeline ready to start, and finds what serves its command."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from pytest_dxil.command import Command, Tool
from pytest_dxil.process.time_limit import time_limit
from pytest_dxil.run.tools import not_, utilities
from pytest_dxil.run.tools.toolbox import Toolbox
from pytest_dxil.transcript import Route, Step

_NO_LIMIT = contextlib.nullcontext()


class ScriptAborted(Exception):
    """The script ends at once with exit code 127, out of the reach of `not` and `||`."""


class Stream(enum.Enum):
    """Where output goes that is not redirected to a file."""

    PIPE = enum.auto()
    LOG = enum.auto()


Target = Stream | IO[Any]


@dataclass(slots=True, kw_only=True)
class Job:
    """What stays the same while one test's script runs."""

    path: str
    config: Any
    tools: Toolbox
    temporary: str = ""
    """The test's `%t`."""
    forward_slashes: bool = False
    """lit's parameter `use_normalized_slashes`."""
    deadline: float | None = None
    keep_going: bool = False
    """A mismatch that FileCheck or `diff` finds does not end the script."""
    record: bool = False
    """Stages run one after another, so that each step has all its output, and the files that it read and wrote."""
    keeps_output: bool = False
    """Otherwise a command's large output is shortened once the next has read it."""
    compares_files: bool = False

    def time_limit(self) -> contextlib.AbstractContextManager[None]:
        """Put this around whatever runs in process and may take long or block."""
        deadline = self.deadline
        return _NO_LIMIT if deadline is None else time_limit(lambda: deadline)


@dataclass(slots=True)
class Redirections:
    stdin: IO[Any] | None = None
    stdout: Target = Stream.PIPE
    stderr: Target = Stream.LOG


@dataclass(slots=True, kw_only=True)
class Stage:
    command: Command
    streams: Redirections
    tool: Tool | None = None
    prefix: tuple[str, ...] = ()
    umask: int = -1
    negations: list[bool] = field(default_factory=list)
    """For each `not` program that we stand in for, from the outermost: whether it has `--crash`."""
    status: Callable[[int], int] = int
    """The shell's own last word on the exit code."""

    def new_step(self, piped: bool) -> Step:
        streams = self.streams
        return Step(
            argv=self.command.argv,
            cwd=self.command.cwd,
            route=Route.IN_PROCESS,
            executable=self.command.executable,
            env=self.command.env,
            prefix=self.prefix,
            piped=piped and streams.stdin is None,
            stdin_path=_path_of(streams.stdin),
            stdout_path=_path_of(streams.stdout),
            stderr_path=_path_of(streams.stderr),
            merge_stderr=self.command.merge_stderr,
        )


def _path_of(target: Target | None) -> str | None:
    if target is None or isinstance(target, Stream):
        return None
    # On Windows lit opens a file by the long form of its path, which would equal no other path of the test.
    return str(target.name).replace("\\\\?\\UNC\\", "\\\\", 1).removeprefix("\\\\?\\")


def new_stage(
    job: Job, argv: Sequence[str], executable: str | None, env: Mapping[str, str], cwd: str, streams: Redirections
) -> Stage:
    """Return the stage for a program. If it has neither a tool nor an executable, the command was not found."""
    command = Command(
        argv=tuple(argv),
        env=env,
        cwd=cwd,
        executable=executable,
        test_path=job.path,
        config=job.config,
        merge_stderr=streams.stdout is streams.stderr,
        deadline=job.deadline,
        _stderr_is_read=streams.stderr is not Stream.LOG,
        _may_be_compared=job.compares_files,
    )
    stage = Stage(command=command, streams=streams)
    while inner := _look_through(job, stage):
        stage.prefix += stage.command.argv[: -len(inner.argv)]
        stage.command = inner
    stage.tool = job.tools.find(stage.command)
    if stage.tool is None and stage.negations and stage.command.executable is None:
        stage.negations.pop()
        stage.tool = not_.not_found
    return stage


def _look_through(job: Job, stage: Stage) -> Command | None:
    """Return the command that a `not` or an `env` would start, if the shell may start it in their place."""
    command = stage.command
    if command.name not in ("not", "env") or not job.tools.may_look_through(command):
        return None
    if command.name == "not":
        expects_crash, inner = not_.inner(command)
        stage.negations += [expects_crash] if inner else []
        return inner
    inner = utilities.started_by_env(command)
    return inner if inner and (inner.executable or job.tools.find(inner)) else None  # The real one tells the fault.
