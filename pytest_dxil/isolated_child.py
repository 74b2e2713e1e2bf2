"""The child's side of `isolation`. It imports little, since its start is part of a test's time."""

from __future__ import annotations

import os
import pickle
import queue
import signal
import threading


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent ends us.
    answers = os.fdopen(os.dup(1), "wb")
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(os.dup(0), requests), daemon=True).start()
    # Libraries use these descriptors too, and must not reach the two pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    while True:
        request = requests.get()
        take_stderr()
        try:
            function, args = pickle.loads(request)
            answer = pickle.dumps((True, function(*args)), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            answer = pickle.dumps((False, error))
        answers.write(answer)
        answers.flush()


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


def _read_requests(descriptor: int, requests: queue.SimpleQueue[bytes]) -> None:
    # A thread, so that the parent's death ends us even while a library call hangs.
    with os.fdopen(descriptor, "rb") as stream:
        while size := int.from_bytes(stream.read(8), "little"):
            requests.put(stream.read(size))
    os._exit(0)
