"""Stops code that runs in this process and does not watch the time itself: a built-in, a hook's tool, a format."""

from __future__ import annotations

import _thread
import contextlib
import functools
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

GRACE_SECONDS = 1.0
"""Code that does watch the time gets this long to stop by itself, with a better report."""
_TICK_SECONDS = 0.1
if sys.platform == "win32":
    _SIGNAL = signal.SIGTERM  # Windows never sends it.
else:
    _SIGNAL = signal.SIGURG  # SIGALRM is pytest-timeout's.


class _Expired(BaseException):
    """`except Exception` must not swallow it. If a bare `except` does, it is raised again at the next tick."""


@dataclass(slots=True)
class _Limit:
    deadline: Callable[[], float]
    end_processes: Callable[[], None]
    expired: bool = False


_current: list[_Limit] = []


@contextlib.contextmanager
def time_limit(deadline: Callable[[], float], end_processes: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Raise TimeoutError if the block is still running a little after the `time.monotonic()` that `deadline` gives.

    `end_processes` is called first, from another thread.
    """
    if threading.current_thread() is not threading.main_thread():  # Only that one takes signals.
        yield
        return
    _start_watching()
    limit, outer = _Limit(deadline, end_processes), list(_current)
    try:
        try:
            _current[:] = [limit]
            yield
        finally:
            _current[:] = outer
    except BaseException as error:
        if not limit.expired or isinstance(error, KeyboardInterrupt):
            raise
    if limit.expired:
        raise TimeoutError


@functools.cache
def _start_watching() -> None:
    def interrupt(*_: object) -> None:
        if _current and _current[0].expired:
            raise _Expired

    signal.signal(_SIGNAL, interrupt)
    threading.Thread(target=_watch, name="time limit", daemon=True).start()


def _watch() -> None:
    while True:
        time.sleep(_TICK_SECONDS)
        for limit in list(_current):
            if time.monotonic() > limit.deadline() + GRACE_SECONDS:
                limit.expired = True
                limit.end_processes()
                if sys.platform == "win32":
                    _thread.interrupt_main(_SIGNAL)
                else:  # A real signal also ends a blocking call.
                    signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
