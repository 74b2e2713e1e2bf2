"""Finds what serves a command, looking through the programs `not` and `env`, which only start another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_dxil.command import Command
from pytest_dxil.run.shell.stage import Job, Redirections, Stage, Stream
from pytest_dxil.run.tools import env as env_program
from pytest_dxil.run.tools import not_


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
        _overlay=job.overlay,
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
    command = stage.command
    if command.name not in ("not", "env") or not job.tools.may_look_through(command):
        return None
    if command.name == "not":
        expects_crash, inner = not_.inner(command)
        stage.negations += [expects_crash] if inner else []
        return inner
    inner = env_program.inner(command)
    return inner if inner and (inner.executable or job.tools.find(inner)) else None  # The real one tells the fault.
