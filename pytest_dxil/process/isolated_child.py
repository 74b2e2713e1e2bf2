"""The child's side of `isolation`. It imports little, since its start is part of a test's time."""

from __future__ import annotations

import os
import pickle
import signal
import sys


def serve(lifeline: str) -> None:
    """`lifeline` is the read end of a pipe that only the parent holds open, and never writes to."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent ends us.
    _end_with_parent(int(lifeline))
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Libraries use these descriptors too, and must not reach the two pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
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
    size = os.lseek(2, 0, os.SEEK_CUR)
    if not size:
        return b""
    os.lseek(2, 0, os.SEEK_SET)
    written = os.read(2, size)
    os.lseek(2, 0, os.SEEK_SET)
    os.ftruncate(2, 0)
    return written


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

        if sys.platform == "win32":
            import msvcrt

            lifeline = msvcrt.open_osfhandle(lifeline, os.O_RDONLY)

        def watch() -> None:
            os.read(lifeline, 1)
            os._exit(0)

        threading.Thread(target=watch, daemon=True).start()
