"""`not`, in its two meanings: LLVM's program, and the word that lit's own shell knows."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence

from pytest_dxil.command import Command, Outcome, failure
from pytest_dxil.run.tools.identity import holds

MARKS = (b"unable to find `", b"LLVM_DISABLE_CRASH_REPORT")
_DXC_MARKS = (b"Error: Unable to find `", b"' in PATH: ", b"--crash")
_QUIET_CRASH = {"LLVM_DISABLE_CRASH_REPORT": "1", "LLVM_DISABLE_SYMBOLIZATION": "1"}


def serve(command: Command, stdin: bytes) -> Outcome:
    """`not` with no command. One that has a command is looked through, with `inner` and `negate`."""
    return Outcome(1)


def is_dxcs_and_alike(command: Command) -> bool:
    """DXC's older `not` tells of a crash in other words, and on Windows takes one for a failure."""
    if sys.platform == "win32" or command.argv[1:2] == ("--crash",):
        return False
    return command.executable is not None and holds(command.executable, _DXC_MARKS)


def inner(command: Command) -> tuple[bool, Command | None]:
    """Return whether a crash is expected, and the command to start."""
    expects_crash = command.argv[1:2] == ("--crash",)
    argv = command.argv[1 + expects_crash :]
    env = {**_QUIET_CRASH, **command.env} if expects_crash else command.env
    return expects_crash, command._starting(argv, env) if argv else None


def not_found(command: Command, stdin: bytes) -> Outcome:
    return failure(1, f"error: unable to find `{command.argv[0]}' in PATH: {os.strerror(2)}")


def negate(exit_code: int, expects_crash: bool) -> tuple[int, bytes]:
    """Return the exit code and message of the program, for a command that ended with `exit_code`."""
    if sys.platform == "win32":
        # 3 is what `abort` exits with. The mask is LLVM's, for the warnings and errors of the system itself.
        if (expects_crash and exit_code == 3) or exit_code & 0xBFFF0000 == 0x80000000:
            return int(not expects_crash), b"error: \n"
        fault = None
    elif exit_code < 0:
        fault = signal.strsignal(-exit_code)
    else:  # `not` cannot tell these two from a failure to start the program.
        fault = {127: os.strerror(2), 126: "Program could not be executed"}.get(exit_code)
    if fault:
        return int(not expects_crash), f"error: {fault}\n".encode()
    return int(expects_crash or exit_code == 0), b""


def negate_as_lit(words: Sequence[str], exit_code: int) -> int:
    """`words` are the `not`s and `!`s before a command. Only a lone `not` tells a crash from a failure."""
    if list(words) == ["not"]:
        return int(exit_code <= 0)
    return int((exit_code == 0) == (len(words) % 2 == 1))


def run_as_program(command: Command) -> Outcome:
    """Start the command on this process's own streams. A shell could not tell its `exit 139` from a signal."""
    import subprocess

    expects_crash, started = inner(command)
    if started is None or started.executable is None:
        return not_found(started, b"") if started else serve(command, b"")
    try:
        exit_code = subprocess.call(started.argv, executable=started.executable, env=started.env, close_fds=False)
    except OSError as error:
        exit_code = 127 if isinstance(error, FileNotFoundError) else 126
    exit_code, message = negate(exit_code, expects_crash)
    return Outcome(exit_code, stderr=message)
