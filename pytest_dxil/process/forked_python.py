"""Forks of this interpreter that stand in for `python -c CODE`, and so begin with all that it has loaded."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading

from pytest_dxil.process.launcher import why_no_forks


def fork_pythons(code: str, count: int) -> list[ForkedPython]:
    """Return none where a fork is not safe: another thread may hold a lock that nobody in the fork would release."""
    forks: list[ForkedPython] = []
    if not why_no_forks() and threading.active_count() == 1:
        with contextlib.suppress(OSError):
            for _ in range(count):
                forks.append(ForkedPython(code, forks))
    return forks


class ForkedPython:
    """Has as much of a `subprocess.Popen` with two pipes as its users need."""

    def __init__(self, code: str, earlier: list[ForkedPython]) -> None:
        (its_input, feed), (output, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(feed, "wb"), os.fdopen(output, "rb")

        def run() -> None:
            for fork in (*earlier, self):  # Or no fork would see its input end when we die.
                fork.stdin.close()
                fork.stdout.close()
            for number, stream in enumerate((its_input, its_output)):
                os.dup2(stream, number)
                os.close(stream)
            sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
            tempfile.tempdir = None  # TMPDIR may have been set since it was first read.
            with contextlib.suppress(KeyboardInterrupt):
                if sys.stdin.buffer.peek(1):  # type: ignore[attr-defined]
                    exec(code, {"__name__": "__main__"})

        self._process = multiprocessing.get_context("fork").Process(target=run)  # type: ignore[attr-defined,unused-ignore]
        try:
            self._process.start()
        finally:
            os.close(its_input)
            os.close(its_output)

    def wait(self, timeout: float | None = None) -> int:
        self._process.join(timeout)
        if self._process.exitcode is None:
            raise subprocess.TimeoutExpired(sys.executable, timeout or 0)
        return int(self._process.exitcode)

    def kill(self) -> None:
        self._process.kill()

    def dismiss(self) -> None:
        """End one that was never given any input."""
        self.stdin.close()
        self.stdout.close()
        self.wait()
