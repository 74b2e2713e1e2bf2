"""The child's side of `isolation`. It imports little, since its start is part of a test's time."""

from __future__ import annotations

import os
import pickle
import signal
import sys
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STACK_OF_LLVMS_PROGRAMS = 10_000_000
"""On Windows, where python.exe has a fifth of that."""
_SYNCHRONIZE = 0x100000
_ACCESS_VIOLATION = 0xC0000005
# The faults that ctypes reports in words alone, with no number.
_FAULT_CODES = {
    "access violation": _ACCESS_VIOLATION,
    "breakpoint": 0x80000003,
    "integer divide by zero": 0xC0000094,
    "stack overflow": 0xC00000FD,
}
_has_log = False
"""Descriptor 2 is a file of our parent's. Where a job runs under a debugger, it is the user's, and is left alone."""


def serve(lifeline: str) -> None:
    """`lifeline` is the read end of a pipe that only the parent holds open, and never writes to.

    Windows has none. There the parent's job object ends us.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent ends us.
    if sys.platform == "win32":
        import ctypes
        import msvcrt
        import threading

        # A message box would keep a crashed child alive until somebody clicked on it.
        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
        threading.stack_size(_STACK_OF_LLVMS_PROGRAMS)
        (server := threading.Thread(target=_answer_requests)).start()
        # A thread with no stack left for a handler ends alone, and `join` would not notice.
        kernel = ctypes.WinDLL("kernel32")
        kernel.WaitForSingleObject(kernel.OpenThread(_SYNCHRONIZE, False, server.native_id), -1)
        kernel.TerminateProcess(ctypes.c_void_p(-1), _FAULT_CODES["stack overflow"] if server.is_alive() else 1)
    else:
        _end_with_parent(int(lifeline))
        _answer_requests()


def _answer_requests() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Libraries use these descriptors too, and must not reach the two pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    global _has_log
    _has_log = True
    while size := int.from_bytes(requests.read(8), "little"):
        request = requests.read(size)
        take_stderr()
        try:
            function, args = pickle.loads(request)
            answer = pickle.dumps((True, function(*args)), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            answer = pickle.dumps((False, error))
        answers.write(answer)
        answers.flush()
    os._exit(0)


def take_stderr() -> bytes:
    """Return, and forget, what was written to descriptors 1 and 2 during this call."""
    size = _has_log and os.lseek(2, 0, os.SEEK_CUR)
    if not size:
        return b""
    os.lseek(2, 0, os.SEEK_SET)
    written = os.read(2, size)
    os.lseek(2, 0, os.SEEK_SET)
    os.ftruncate(2, 0)
    return written


def crash_on_fault(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a fault in a native function end this process, as it would end the library's own program.

    On Windows ctypes turns the fault into OSError, and the damaged library would serve the next test.
    """
    if sys.platform != "win32":
        return function
    else:  # noqa: RET505 (mypy needs the branch)
        import _winapi

        def call(*args: Any) -> Any:
            try:
                return function(*args)
            except OSError as error:
                named = (code for words, code in _FAULT_CODES.items() if words in str(error))
                os.write(2, f"{error}\n".encode())
                # An ordinary exit would run the library's destructors.
                code = error.winerror or next(named, _ACCESS_VIOLATION)
                _winapi.TerminateProcess(_winapi.GetCurrentProcess(), code & 0xFFFFFFFF)

        return call


def _end_with_parent(lifeline: int) -> None:
    """Arrange that the parent's death ends us, even while a library call hangs."""
    if sys.platform == "linux":  # With no second thread, the library's `malloc` takes no locks.
        import fcntl
        import select

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        poller = select.poll()
        poller.register(lifeline)
        if poller.poll(0):  # It died before the signal was set.
            os._exit(0)
    else:
        import threading

        def watch() -> None:
            os.read(lifeline, 1)
            os._exit(0)

        threading.Thread(target=watch, daemon=True).start()
