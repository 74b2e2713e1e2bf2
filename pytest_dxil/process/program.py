"""Runs a program that is no part of a RUN line to its end. Neither it nor its descendants outlive the call, or us."""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import time
from collections.abc import Iterator, Mapping, Sequence

from pytest_dxil.command import Command, Outcome
from pytest_dxil.process.launcher import Launcher
from pytest_dxil.process.pump import Flow, Pump
from pytest_dxil.system.programs import find_program

_idle: dict[int, list[Launcher]] = {}
"""By the id of the process that they serve, so that a fork of ours does not use its parent's guardians."""
_running: set[Pump] = set()


class ProgramTimeout(TimeoutError):
    """The program was ended at its time limit. `stdout` and `stderr` are what it had printed by then."""

    def __init__(self, stdout: bytes, stderr: bytes) -> None:
        super().__init__()
        self.stdout, self.stderr = stdout, stderr


def run_program(
    argv: Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    stdin: bytes = b"",
    seconds: float | None = None,
    executable: str | None = None,
) -> Outcome:
    """Return the program's exit code and output. Any thread may call this, and several at once.

    `env` and `cwd` are ours by default, and the program is sought on the `PATH` of `env`. Raises OSError if it cannot
    start, ProgramTimeout after `seconds`, and LimitExceeded if it prints too much.
    """
    command = _command(argv, env, cwd, executable)
    with _new_pump(seconds) as pump, _free_launcher() as launcher:
        (its_input, feed), (output, its_output), (errors, its_errors) = os.pipe(), os.pipe(), os.pipe()
        try:
            pump.add(Flow(feed, command.name, memoryview(stdin)))
            stdout, stderr = pump.add(Flow(output, command.name)), pump.add(Flow(errors, command.name))
            process, _ = launcher.start(command, (its_input, its_output, its_errors))
        finally:
            for descriptor in (its_input, its_output, its_errors):
                os.close(descriptor)
        try:
            exit_code = pump.wait(process)
            pump.finish((stdout, stderr))
        except TimeoutError:
            if pump not in _running:
                raise KeyboardInterrupt from None
            raise ProgramTimeout(stdout.take(), stderr.take()) from None
        return Outcome(exit_code, stdout.take(), stderr.take())


def run_on_terminal(argv: Sequence[str], *, env: Mapping[str, str], cwd: str) -> int:
    """Lend a program our own three streams until it ends, and return its exit code."""
    with _free_launcher() as launcher:
        process, _ = launcher.start(_command(argv, env, cwd, None), (0, 1, 2))
        return process.wait()


def interrupt_programs() -> None:
    """End the programs that other threads are running, whose calls then raise KeyboardInterrupt.

    Only the main thread hears Ctrl-C, so it calls this before it waits for the others.
    """
    for pump in list(_running):
        _running.discard(pump)
        pump.move_deadline(0)


def _command(
    argv: Sequence[str | os.PathLike[str]],
    env: Mapping[str, str] | None,
    cwd: str | os.PathLike[str] | None,
    executable: str | None,
) -> Command:
    words = tuple(os.fspath(word) for word in argv)
    env, cwd = os.environ if env is None else env, os.path.abspath(cwd or os.curdir)
    if not (executable := executable or find_program(words[0], env, cwd)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), words[0])
    return Command(argv=words, env=env, cwd=cwd, executable=executable)


@contextlib.contextmanager
def _new_pump(seconds: float | None) -> Iterator[Pump]:
    pump = Pump(None if seconds is None else time.monotonic() + seconds)
    _running.add(pump)
    try:
        yield pump
    finally:
        _running.discard(pump)
        pump.close()


@contextlib.contextmanager
def _free_launcher() -> Iterator[Launcher]:
    """Lend a launcher that runs nothing else, since it can only end all of its processes at once."""
    idle = _idle.setdefault(os.getpid(), [])
    try:
        launcher = idle.pop()
    except IndexError:
        launcher = Launcher(warm=False)
    try:
        yield launcher
    finally:
        launcher.kill_running()
        idle.append(launcher)


@atexit.register
def _close_launchers() -> None:
    for launcher in _idle.pop(os.getpid(), ()):
        launcher.close()
