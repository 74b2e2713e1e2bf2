"""The watching process's handle on the one that runs the tests."""

from __future__ import annotations

import contextlib
import multiprocessing
import threading
from collections.abc import Callable
from typing import Any

from pytest_dxil.features.watch.messages import STOP, Ended, Order

_SECONDS_TO_END = 15
_INTERNAL_ERROR = 3


class Resident:
    def __init__(self, serve: Callable[[Any, bool], None], is_first: bool, tell: Callable[[object], None]) -> None:
        """`serve` runs in the new process, with its end of the connection. `tell` is called in another thread."""
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, is_first))
        self._process.start()
        theirs.close()
        self._is_closing = False
        threading.Thread(target=self._listen, args=(tell,), daemon=True).start()

    def send(self, message: Order | str | None) -> None:
        with contextlib.suppress(OSError):  # `_listen` tells of its end.
            self._connection.send(message)

    def stop_round(self) -> None:
        self.send(STOP)

    def close(self) -> None:
        self._is_closing = True
        self.send(None)
        try:
            self._process.join(_SECONDS_TO_END)
        finally:
            self._process.kill()
            self._process.join()

    def _listen(self, tell: Callable[[object], None]) -> None:
        message = None
        with contextlib.suppress(EOFError, OSError), self._connection:
            while True:
                tell(message := self._connection.recv())
        if not (self._is_closing or (isinstance(message, Ended) and message.is_spent)):
            tell(Ended(_INTERNAL_ERROR, is_cut_short=True, is_spent=True))
