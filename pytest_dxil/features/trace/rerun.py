"""Runs a compiler's executable again, with more options or on another input."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.command import Command
from pytest_dxil.compilers.dxc_drivers import text_of
from pytest_dxil.errors import InputError
from pytest_dxil.features.trace.ending import Kind
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.process.capture import CaptureTimeout, capture
from pytest_dxil.system.exit_codes import is_crash

_OUTPUT_OPTION = re.compile(r"--?o(=.*)?", re.DOTALL)


class Rerun(NamedTuple):
    kind: Kind
    said: str
    """Its standard error."""
    output: str


@dataclass(frozen=True, slots=True)
class Executable:
    """A command whose output goes to a scratch file, so that the test's own files stay as it left them."""

    command: Command
    stdin: bytes
    seconds: float
    """For each run."""

    def run(self, more: Sequence[str]) -> Rerun:
        with tempfile.TemporaryDirectory() as scratch:
            output, words = Path(scratch, "output"), without_output(self.command.argv)
            end = words.index("--") if "--" in words else len(words)
            argv = (*words[:end], *more, "-o", str(output), *words[end:])
            quiet = {"LLVM_DISABLE_SYMBOLIZATION": "1", "CLANG_CRASH_DIAGNOSTICS_DIR": scratch}
            env, deadline = {**self.command.env, **quiet}, time.monotonic() + self.seconds
            try:
                done = capture(replace(self.command, argv=argv, env=env, deadline=deadline), self.stdin)
            except CaptureTimeout as late:
                return Rerun(Kind.HANG, text_of(late.stderr), "")
            except LimitExceeded as error:
                raise InputError(str(error)) from None
            except OSError as error:
                raise InputError(f"{argv[0]} cannot be started: {error.strerror}") from None
            said = text_of(done.stderr)
            # clang's driver outlives the crash of its compiler.
            has_crashed = is_crash(done.exit_code) or (done.exit_code and "\nStack dump:" in "\n" + said)
            kind = Kind.CRASH if has_crashed else Kind.ERROR if done.exit_code else Kind.SUCCESS
            return Rerun(kind, said, text_of(output.read_bytes()) if output.exists() else "")


def without_output(argv: Sequence[str]) -> list[str]:
    kept, words = [], iter(argv)
    for word in words:
        if not (option := _OUTPUT_OPTION.fullmatch(word)):
            kept.append(word)
        elif not option[1]:
            next(words, None)
    return kept
