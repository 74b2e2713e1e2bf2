"""Runs one process of a GoogleTest binary, and ends it when it stops making progress."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_dxil.command import Command
from pytest_dxil.errors import InputError
from pytest_dxil.limits import MAX_OUTPUT_BYTES
from pytest_dxil.process.launcher import Launcher, Process

_POLL_SECONDS = 0.1
_PROGRESS = (b"[ RUN      ] ", b"[       OK ] ", b"[  FAILED  ] ", b"[  SKIPPED ] ")
# The binary's progress lines must be plain and complete, and the choice of cases is ours alone.
_FORCED = {"GTEST_BRIEF": "0", "GTEST_COLOR": "no", "GTEST_PRINT_TIME": "1", "GTEST_SHUFFLE": "0"}
_REMOVED = ("GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX", "GTEST_OUTPUT")


@dataclass(frozen=True, slots=True)
class Ending:
    output: str
    """Both streams."""
    exit_code: int = 0
    stopped: str = ""
    """Why there is no exit code, as the end of a sentence."""
    timed_out: bool = False


@dataclass(frozen=True, slots=True)
class Program:
    """A binary, and all that it takes to start it."""

    path: str
    argv: tuple[str, ...]
    """With the format's `run_under` and interpreter."""
    env: Mapping[str, str]
    cwd: str
    launcher: Launcher
    seconds: float
    """The time that one case may take; 0 for no limit."""
    takes_flags: bool = True
    """False for a wrapper that accepts only lit's own command lines, and gets the rest from its environment."""

    def run(self, flags: Sequence[str], cases: int = 0, variables: Mapping[str, str] | None = None) -> Ending:
        """The clock starts anew as each of the `cases` starts or ends. Raises InputError if nothing starts."""
        env = {name: value for name, value in {**self.env, **_FORCED}.items() if name not in _REMOVED}
        env.update(variables or {})
        executable = shutil.which(self.argv[0], path=env.get("PATH")) or self.argv[0]
        command = Command(argv=(*self.argv, *flags), env=env, cwd=self.cwd, executable=executable)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            log = os.path.join(folder, "output")
            with open(os.devnull, "rb") as stdin, open(log, "ab") as out:
                try:
                    streams = (stdin.fileno(), out.fileno(), out.fileno())
                    process, _ = self.launcher.start(command, streams, may_warm=False)
                except OSError as error:
                    raise InputError(f"cannot run {self.argv[0]}: {error.strerror or error}", self.path) from None
            try:
                return self._watch(process, log, restarts=2 * cases)
            finally:
                self.launcher.kill_running()

    def _watch(self, process: Process, log: str, restarts: int) -> Ending:
        output = bytearray()
        since = time.monotonic()

        def text() -> str:
            return output.decode(errors="replace").replace("\r\n", "\n")

        with open(log, "rb") as file:
            while True:
                exit_code, seen = None, len(output)
                try:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        exit_code = process.wait(_POLL_SECONDS)
                except ChildProcessError as error:
                    return Ending(text(), stopped=f"was lost: {error}")
                output += file.read(MAX_OUTPUT_BYTES + 1 - seen)
                if len(output) > MAX_OUTPUT_BYTES:
                    return Ending(text(), stopped=f"printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
                if exit_code is not None:
                    return Ending(text(), exit_code)
                # `restarts` is bounded, so that a case which prints such lines for ever is still stopped.
                if restarts > 0 and any(output.find(mark, max(seen - len(mark) + 1, 0)) >= 0 for mark in _PROGRESS):
                    since, restarts = time.monotonic(), restarts - 1
                if self.seconds and time.monotonic() - since > self.seconds:
                    return Ending(text(), stopped=f"timed out after {self.seconds:g} s", timed_out=True)
