"""`dxil-opt` on its own: for real lit, for bash and for people."""

from __future__ import annotations

import contextlib
import os
import signal
import sys

from pytest_dxil.command import Command, Outcome
from pytest_dxil.errors import InputError
from pytest_dxil.llvm.opt_command import parse_options, run_opt
from pytest_dxil.llvm.passes import BUILT_IN, PASSES_VARIABLE, inherit_passes
from pytest_dxil.llvm.runner import Runner


def main() -> int:
    try:
        outcome = _run(Command(argv=tuple(sys.argv), env=os.environ, cwd=os.getcwd()))
    except (InputError, TimeoutError) as error:
        print(f"dxil-opt: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    sys.stderr.buffer.write(outcome.stderr)
    sys.stderr.flush()
    with contextlib.suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.write(outcome.stdout)
    if outcome.exit_code < 0:  # `not --crash` tells a signal from an exit code.
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-outcome.exit_code, signal.SIG_DFL)
        signal.raise_signal(-outcome.exit_code)
    return outcome.exit_code


def _run(command: Command) -> Outcome:
    options = parse_options(command.argv[1:])
    writes_bitcode = not options.switches & {"S", "f", "disable-output"} and "pause-before" not in options.values
    if writes_bitcode and options.runs_passes and options.value("o", "-") == "-" and sys.stdout.isatty():
        raise InputError("bitcode would garble the terminal: add -S for text, -o FILE, or -f to write it anyway")
    stdin = sys.stdin.buffer.read() if options.runs_passes and options.input == "-" else b""
    inherited = inherit_passes(os.environ[PASSES_VARIABLE]) if PASSES_VARIABLE in os.environ else []
    with contextlib.closing(Runner()) as runner:
        return run_opt(command, stdin, runner, None, [*BUILT_IN, *inherited])
