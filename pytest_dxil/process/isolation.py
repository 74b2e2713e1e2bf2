"""Calls functions in a small child interpreter, so that a native library's crash or hang fails one call only."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import IO, Any, TypeVar

from pytest_dxil.errors import InputError
from pytest_dxil.limits import LIBRARY_CALL_SECONDS
from pytest_dxil.process import observe

if sys.platform == "win32":
    from pytest_dxil.process.job_object import JobObject

_Result = TypeVar("_Result")
_BOOT = "import sys; sys.path[:] = sys.argv[2:]; import pytest_dxil.process.isolated_child as c; c.serve(sys.argv[1])"


class ChildCrashed(Exception):
    """The child ended during a call. `stderr` is what it wrote to its descriptors during that call."""

    def __init__(self, exit_code: int, stderr: bytes) -> None:
        super().__init__(exit_code, stderr)
        self.exit_code = exit_code
        self.stderr = stderr


class Child:
    """A child interpreter that starts on the first call, and again after `close`, a crash or a timeout."""

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        self._env = env
        self._owner = os.getpid()
        self._process: subprocess.Popen[bytes] | None = None
        self._stderr: IO[bytes] | None = None
        self._lifeline: IO[bytes] | None = None
        if sys.platform == "win32":
            self._job = JobObject()

    def call(self, function: Callable[..., _Result], *args: Any, deadline: float | None = None) -> _Result:
        """Return `function(*args)`, or raise what it raised. The function must be importable by its name."""
        request = pickle.dumps((function, args), pickle.HIGHEST_PROTOCOL)
        if self._owner != os.getpid():  # A fork of ours, as in a pool of processes, would read another's answers.
            self._owner, self._process = os.getpid(), None
        if observe.current:
            observe.current.calls_into(self)
        process = self._process if self._process and self._process.poll() is None else self._start()
        assert process.stdin and process.stdout
        seconds = LIBRARY_CALL_SECONDS if deadline is None else max(deadline - time.monotonic(), 0)
        try:
            _send(process.stdin, request)
            if not _answers_within(process.stdout, seconds):
                waited = f" in {seconds:.0f} s" if deadline is None else ""
                raise TimeoutError(f"the library gave no answer{waited}")
            succeeded, value = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise self._crash(process) from None
        except BaseException:
            self.close()
            raise
        if not succeeded:
            raise value
        result: _Result = value
        return result

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            if sys.platform == "win32":  # A virtual environment's python.exe only starts the real one.
                self._job.kill()
            process.kill()
            process.communicate()
        for file in filter(None, (self._stderr, self._lifeline)):
            file.close()
        self._stderr = self._lifeline = None

    def _start(self) -> subprocess.Popen[bytes]:
        self.close()
        self._stderr = _new_log()
        package_parent = os.path.abspath(f"{__file__}/../../..")
        boot, paths = [sys.executable, "-S", "-c", _BOOT], [*map(os.path.abspath, sys.path), package_parent]
        pipe = subprocess.PIPE
        options: dict[str, Any] = {"stdin": pipe, "stdout": pipe, "stderr": self._stderr, "env": self._env}
        if observe.current:
            options["env"] = observe.current.environment(sys.executable, os.environ if self._env is None else self._env)
        if sys.platform == "win32":
            self._process = self._job.start([*boot, "-", *paths], **options)
        else:
            theirs, ours = os.pipe()
            self._lifeline = os.fdopen(ours, "wb", buffering=0)
            try:
                self._process = subprocess.Popen([*boot, str(theirs), *paths], pass_fds=[theirs], **options)
            finally:
                os.close(theirs)
        return self._process

    def _crash(self, process: subprocess.Popen[bytes]) -> ChildCrashed:
        assert self._stderr
        exit_code = process.wait()
        self._stderr.seek(0)
        crash = ChildCrashed(exit_code, self._stderr.read())
        self.close()
        return crash


def _new_log() -> IO[bytes]:
    """Return a file for what the child prints. In memory, a full or removed temporary folder cannot lose any of it."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError, OSError):
            return open(os.memfd_create("stderr"), "r+b")
    try:
        return tempfile.TemporaryFile()
    except OSError as error:
        raise InputError(f"cannot make a temporary file: {error.strerror}", error.filename) from None


def _send(stream: IO[bytes], request: bytes) -> None:
    try:
        stream.write(len(request).to_bytes(8, "little") + request)
        stream.flush()
    except OSError as error:  # Windows calls a broken pipe an invalid argument.
        raise BrokenPipeError from error


def _answers_within(stream: IO[bytes], seconds: float) -> bool:
    if sys.platform == "win32":  # It cannot poll a pipe.
        import threading

        reader = threading.Thread(target=stream.peek, args=(1,), daemon=True)  # type: ignore[attr-defined]
        reader.start()
        reader.join(seconds)
        return not reader.is_alive()
    import select

    poller = select.poll()
    poller.register(stream, select.POLLIN)
    return bool(poller.poll(seconds * 1000))
