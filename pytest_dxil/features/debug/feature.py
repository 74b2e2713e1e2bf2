"""Starts a command of a test under gdb or lldb, as the test started it."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.compilers.families import stdin_of
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.features.bisect.feature import failed_step, has_failed_command, recorded
from pytest_dxil.features.debug import debuggee
from pytest_dxil.features.feature import Feature, Settings, Test
from pytest_dxil.process.program import run_on_terminal
from pytest_dxil.report.result import conclude
from pytest_dxil.report.text import to_text
from pytest_dxil.system.exit_codes import is_crash
from pytest_dxil.system.programs import program_name
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Step, Transcript

_FRAMES = 20


class Target(NamedTuple):
    argv: tuple[str, ...]
    """The first is the executable's path."""
    cwd: str
    env: Mapping[str, str]
    stdin: bytes
    has_crashed: bool


class Debug(Feature[None]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if settings.has_workers:
            raise InputError("--lit-debug needs the terminal, which xdist's workers do not have: add -n0")
        try:
            self._debugger = find_debugger(settings.get("lit_debugger"))
        except InputError as error:
            raise InputError(f"--lit-debug: {error}") from None

    def observe(self, test: Test, transcript: Transcript) -> None:
        if not (has_failed_command(transcript) and (terminal := self.settings.terminal)):
            return
        try:
            target = target_of(recorded(test, transcript), test.dxc)
            with terminal.taken():
                print(f"\n{conclude(test.name, transcript).text}\n")
                print(f"Debugging: {to_text(os.fsencode(to_paste(target.argv)), None)}")
                debug(self._debugger, target)
        except (InputError, OSError) as error:
            transcript.findings += (f"not debugged: {error}",)


def find_debugger(named: str | None) -> str:
    if sys.platform == "win32":
        raise InputError("it needs gdb or lldb on Linux or macOS; on Windows, -v shows the command to debug")
    names = [named] if named else ["lldb", "gdb"] if sys.platform == "darwin" else ["gdb", "lldb"]
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        raise InputError(f"there is no {' or '.join(names)} on PATH")
    return os.path.abspath(path)


def target_of(transcript: Transcript, session: Callable[[], Session]) -> Target:
    """Return the command that failed, or the one whose output was found wrong. Its pipes must have been recorded."""
    step = failed_step(transcript)
    chosen = next((each for each in (step, *transcript.sources_of(step)) if each.crash or not each.checks), step)
    argv = (*_program_of(chosen, session), *chosen.argv[1:])
    return Target(argv, chosen.cwd, chosen.env or os.environ, stdin_of(transcript, chosen), is_crash(chosen.exit_code))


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
            run_on_terminal([debugger, *words], cwd=target.cwd, env={**os.environ, "SHELL": "/bin/sh"})
        except OSError as error:
            raise InputError(f"{debugger} cannot be started: {error.strerror}") from None
        finally:
            signal.signal(signal.SIGINT, handler)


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
        *([f"backtrace {_FRAMES}"] if target.has_crashed else []),
    ]
    return ["-q", *(word for command in commands for word in ("-ex", command)), target.argv[0]]


def _for_lldb(target: Target, stdin: str, stdout: str) -> list[str]:
    unset, changed = _changes(target.env)
    settings = {"unset-env-vars": unset, "env-vars": changed, "input-path": [stdin], "output-path": [stdout]}
    commands = [f"settings set -- target.{name} {shlex.join(values)}" for name, values in settings.items() if values]
    commands += ["run", f"thread backtrace -c {_FRAMES}"] if target.has_crashed else ["run"]
    return ["--source-quietly", *(word for command in commands for word in ("-o", command)), "--", *target.argv]


FEATURE = Debug
