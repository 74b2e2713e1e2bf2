"""Finds what serves a command, looking through the programs `not` and `env`, which only start another."""

from __future__ import annotations

import dataclasses
import os
import shutil
import signal
from collections.abc import Mapping, Sequence

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.shell.stage import Job, Redirections, Stage
from pytest_dxil.tools.toolbox import is_system_program

_QUIET_CRASH = {"LLVM_DISABLE_CRASH_REPORT": "1", "LLVM_DISABLE_SYMBOLIZATION": "1"}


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
    )
    stage = Stage(command=command, streams=streams)
    while _look_through_not(job, stage) or _look_through_env(job, stage):
        pass
    stage.tool = job.tools.find(stage.command)
    if stage.tool is None and stage.negations and stage.command.executable is None:
        stage.negations.pop()
        stage.tool = fixed_outcome(1, f"error: unable to find `{stage.command.argv[0]}' in PATH: {os.strerror(2)}\n")
    return stage


def fixed_outcome(exit_code: int, message: str = "") -> Tool:
    return lambda command, stdin: Outcome(exit_code, stderr=os.fsencode(message))


def find_program(name: str, env: Mapping[str, str], cwd: str) -> str | None:
    """Search as `execvp` does, from the script's folder instead of ours."""
    if "/" in name:
        path = os.path.join(cwd, name)
        return path if os.path.isfile(path) else None
    folders = env.get("PATH", os.defpath).split(os.pathsep)
    return shutil.which(name, path=os.pathsep.join(os.path.join(cwd, folder) for folder in folders))


def negate(exit_code: int, expects_crash: bool) -> tuple[int, bytes]:
    """Return the exit code and message of LLVM's `not` for a command that ended with `exit_code`."""
    if exit_code < 0:
        fault = signal.strsignal(-exit_code)
    else:  # `not` cannot tell these two from a failure to start the program.
        fault = {127: os.strerror(2), 126: "Program could not be executed"}.get(exit_code)
    if fault:
        return int(not expects_crash), f"error: {fault}\n".encode()
    return int(expects_crash or exit_code == 0), b""


def _look_through_not(job: Job, stage: Stage) -> bool:
    command = stage.command
    if command.name != "not" or not job.tools.stands_in_for(command):
        return False
    expects_crash = command.argv[1:2] == ("--crash",)
    if len(command.argv) == 1 + expects_crash:
        return False
    stage.negations.append(expects_crash)
    env = {**_QUIET_CRASH, **command.env} if expects_crash else command.env
    _replace(stage, 1 + expects_crash, _inner(command, 1 + expects_crash, env))
    return True


def _look_through_env(job: Job, stage: Stage) -> bool:
    command = stage.command
    if command.name != "env" or job.tools.spawn_all or not is_system_program(command):
        return False
    argv, env, start = command.argv, dict(command.env), 1
    while argv[start : start + 1] == ("-u",) and start + 1 < len(argv):
        env.pop(argv[start + 1], None)
        start += 2
    while start < len(argv) and argv[start].find("=") > 0 and not argv[start].startswith("-"):
        name, _, value = argv[start].partition("=")
        env[name] = value
        start += 1
    if start == len(argv) or argv[start].startswith(("-", "=")):
        return False
    inner = _inner(command, start, env)
    if inner.executable is None and job.tools.find(inner) is None:
        return False  # The real `env` says that it found nothing.
    _replace(stage, start, inner)
    return True


def _inner(command: Command, start: int, env: Mapping[str, str]) -> Command:
    argv = command.argv[start:]
    return dataclasses.replace(command, argv=argv, env=env, executable=find_program(argv[0], env, command.cwd))


def _replace(stage: Stage, start: int, inner: Command) -> None:
    stage.prefix += stage.command.argv[:start]
    stage.command = inner
