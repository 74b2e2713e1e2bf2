"""Forks of this interpreter that stand in for `python -c CODE`, and so begin with all that it has loaded."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from typing import NoReturn

assert sys.platform == "linux"

from pytest_dxil.process.channel import is_readable


def fork_pythons(code: str, count: int) -> list[ForkedPython]:
    """Return none where a fork is not safe: another thread may hold a lock that nobody in the fork would release."""
    forks: list[ForkedPython] = []
    if threading.active_count() == 1:
        with contextlib.suppress(OSError):
            for _ in range(count):
                forks.append(ForkedPython(code, forks))
    return forks


class ForkedPython:
    """Has as much of a `subprocess.Popen` with two pipes as its users need.

    `multiprocessing` would hold two more descriptors for each, and 256 workers would then pass the usual limit.
    """

    def __init__(self, code: str, earlier: list[ForkedPython]) -> None:
        (its_input, feed), (output, its_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(feed, "wb"), os.fdopen(output, "rb")
        self._exit_code: int | None = None
        _flush()
        try:
            self._pid = os.fork()
            if not self._pid:
                _run(code, (its_input, its_output), [*earlier, self])
        finally:
            os.close(its_input)
            os.close(its_output)

    def wait(self, timeout: float | None = None) -> int:
        with contextlib.suppress(ProcessLookupError, ChildProcessError):  # Another thread has collected it.
            if self._exit_code is None:
                with open(os.pidfd_open(self._pid), "rb", buffering=0) as ended:
                    if timeout is not None and not is_readable(ended, timeout):
                        raise subprocess.TimeoutExpired(sys.executable, timeout)
                self._exit_code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._exit_code or 0

    def kill(self) -> None:
        if self._exit_code is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def dismiss(self) -> None:
        """End one that was never given any input."""
        self.stdin.close()
        self.stdout.close()
        self.wait()


def _run(code: str, streams: tuple[int, int], forks: list[ForkedPython]) -> NoReturn:
    """Be the new interpreter. It never returns into the frames of the one that it was forked from."""
    exit_code = 0
    try:
        for fork in forks:  # Or no fork would see its input end when we die.
            fork.stdin.close()
            fork.stdout.close()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
        tempfile.tempdir = None  # TMPDIR may have been set since it was first read.
        with contextlib.suppress(KeyboardInterrupt):
            if sys.stdin.buffer.peek(1):  # type: ignore[attr-defined]
                exec(code, {"__name__": "__main__"})
    except SystemExit as stop:
        exit_code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        exit_code = 1
        traceback.print_exc()
    finally:
        _flush()
        os._exit(exit_code)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
