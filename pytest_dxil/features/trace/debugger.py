"""Starts a command of a test under gdb or lldb, as the test started it."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.features.trace import debuggee
from pytest_dxil.features.trace.bisecting.commands import input_of, upstream
from pytest_dxil.report.failure import first_culprit
from pytest_dxil.system.exit_codes import is_crash
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Step, Transcript, Verdict

_FRAMES = 20
_JUDGES = ("FileCheck", "count", "diff", "cmp", "grep")


class Target(NamedTuple):
    argv: tuple[str, ...]
    """The first is the executable's path."""
    cwd: str
    env: Mapping[str, str]
    stdin: bytes
    has_crashed: bool


def find_debugger(named: str | None) -> str:
    if sys.platform == "win32":
        raise InputError("it needs gdb or lldb on Linux or macOS; on Windows, -v shows the command to debug")
    names = [named] if named else ["lldb", "gdb"] if sys.platform == "darwin" else ["gdb", "lldb"]
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        raise InputError(f"there is no {' or '.join(names)} on PATH")
    return os.path.abspath(path)


def target_of(transcript: Transcript, session: Callable[[], Session]) -> Target:
    """Return the command that failed, or the one whose output was found wrong. Its pipes must have been recorded."""
    steps = transcript.steps
    step = transcript.lines[-1].steps[-1:] if transcript.verdict is Verdict.TIMEOUT else [first_culprit(transcript)]
    if not step or not step[0]:
        raise InputError("no command failed")
    chain = [step[0], *upstream(steps, step[0])]
    chosen = next((each for each in chain if not _only_judges(each)), chain[0])
    argv = (*_program_of(chosen, session), *chosen.argv[1:])
    return Target(argv, chosen.cwd, chosen.env or os.environ, input_of(steps, chosen), is_crash(chosen.exit_code))


def debug(debugger: str, target: Target) -> None:
    """Give the terminal to the debugger until the user leaves it."""
    with tempfile.TemporaryDirectory() as scratch:
        stdin, stdout = Path(scratch, "input"), Path(scratch, "output")
        stdin.write_bytes(target.stdin)
        # Tools print differently to a terminal: `opt` refuses to write bitcode there.
        print(f"Its standard output goes to {stdout}. `run` starts it again, and `quit` goes on to the next test.")
        sys.stdout.flush()
        words = (_for_lldb if "lldb" in os.path.basename(debugger) else _for_gdb)(target, str(stdin), str(stdout))
        handler = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is how one stops a program in a debugger.
        try:
            # gdb starts the program through $SHELL, and the quoting here is that of sh.
            subprocess.run([debugger, *words], cwd=target.cwd, env={**os.environ, "SHELL": "/bin/sh"}, check=False)
        except OSError as error:
            raise InputError(f"{debugger} cannot be started: {error.strerror}") from None
        finally:
            signal.signal(signal.SIGINT, handler)


def _only_judges(step: Step) -> bool:
    return bool(step.check) or (program_name(step.argv[0]) in _JUDGES and not is_crash(step.exit_code))


def _program_of(step: Step, session: Callable[[], Session]) -> tuple[str, ...]:
    name = program_name(step.argv[0]).lower()
    if name in debuggee.COMMANDS and not step.executable:
        if error := session().check():
            raise error
        return sys.executable, "-m", debuggee.__name__, str(session().choice.path), name
    if not step.executable:
        raise InputError(f"{name} has no executable to debug")
    with open(step.executable, "rb") as file:
        first = file.readline(1000)
    # A debugger loads only machine code, so a script is given to its interpreter.
    interpreter = os.fsdecode(first[2:]).strip().split(None, 1) if first.startswith(b"#!") else []
    return *interpreter, step.executable


def _changes(env: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return the variables to unset and to set. The debugger keeps the user's, since the test's may break it."""
    own = {**os.environ, "SHELL": None, "LINES": None, "COLUMNS": None}
    return sorted(own.keys() - env.keys()), [f"{name}={value}" for name, value in env.items() if own.get(name) != value]


def _for_gdb(target: Target, stdin: str, stdout: str) -> list[str]:
    unset, changed = _changes(target.env)
    commands = [
        "set breakpoint pending on",  # So that one can be set in a library that is not loaded yet.
        "set exec-wrapper " + shlex.join(["env", *(f"-u{name}" for name in unset), *changed]),
        f"set args {shlex.join(target.argv[1:])} <{shlex.quote(stdin)} >{shlex.quote(stdout)}",
        "run",
        *[f"backtrace {_FRAMES}"] * target.has_crashed,
    ]
    return ["-q", *(word for command in commands for word in ("-ex", command)), target.argv[0]]


def _for_lldb(target: Target, stdin: str, stdout: str) -> list[str]:
    unset, changed = _changes(target.env)
    settings = {"unset-env-vars": unset, "env-vars": changed, "input-path": [stdin], "output-path": [stdout]}
    commands = [f"settings set -- target.{name} {shlex.join(values)}" for name, values in settings.items() if values]
    commands += ["run", *[f"thread backtrace -c {_FRAMES}"] * target.has_crashed]
    return ["--source-quietly", *(word for command in commands for word in ("-o", command)), "--", *target.argv]
