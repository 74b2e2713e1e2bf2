"""Moves bytes to and from the pipes of running processes, within the test's limits of time and size."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_dxil.limits import MAX_OUTPUT_BYTES, MAX_REDIRECTED_BYTES, LimitExceeded
from pytest_dxil.process import cores
from pytest_dxil.process.launcher import Process

_CHUNK = 1 << 16
_TRICKLE = 1 << 14
_CHECK_SECONDS = 0.25


@dataclass(slots=True, eq=False)
class Flow:
    """Our end of one pipe."""

    descriptor: int
    owner: str
    unsent: memoryview | None = None
    """What is left to write. None for a pipe that we read."""
    keep: bool = True
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0
    done: bool = False
    broken: bool = False

    def advance(self) -> bool:
        """Read or write once, and return whether that was the end."""
        if self.unsent is None:
            chunk = os.read(self.descriptor, _CHUNK)
            self.size += len(chunk)
            if self.keep:
                self.chunks.append(chunk)
            return not chunk or self.size > MAX_OUTPUT_BYTES
        try:
            self.unsent = self.unsent[os.write(self.descriptor, self.unsent[:_CHUNK]) :]
        except BlockingIOError:
            return False
        except OSError:
            self.broken = True
        return self.broken or not self.unsent

    def take(self) -> bytes:
        data, self.chunks = b"".join(self.chunks), []
        return data


class ThreadedPump:
    """Gives each pipe a thread. It works on every system."""

    def __init__(self, deadline: float | None) -> None:
        self._deadline = deadline
        self._flows: list[Flow] = []
        self._files: list[tuple[int, str]] = []
        self._progress = threading.Event()

    def add(self, flow: Flow) -> Flow:
        self._flows.append(flow)
        threading.Thread(target=self._carry, args=(flow,), daemon=True).start()
        return flow

    def move_deadline(self, deadline: float) -> None:
        self._deadline = deadline

    def watch_file(self, descriptor: int, owner: str) -> None:
        self._files.append((descriptor, owner))

    def finish(self, flows: Iterable[Flow]) -> None:
        with cores.waiting():
            for flow in flows:
                while not flow.done:
                    self._advance(self._check())
        self._check_sizes()

    def wait(self, process: Process) -> int:
        while True:
            seconds = self._check()
            flowing = not all(flow.done for flow in self._flows)
            if flowing and self._advance(0):
                continue
            try:
                with cores.waiting():
                    return process.wait(min(seconds, 0.002) if flowing else seconds)
            except subprocess.TimeoutExpired:
                pass

    def close(self) -> None:
        """Nothing is left to do: each thread ends with the process at the other end of its pipe."""

    def _check(self) -> float:
        """Raise if a limit is passed, and return how long to wait before the next look."""
        self._check_sizes()
        if self._deadline is None:
            return _CHECK_SECONDS
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return min(left, _CHECK_SECONDS)

    def _check_sizes(self) -> None:
        for flow in self._flows:
            if flow.size > MAX_OUTPUT_BYTES:
                raise LimitExceeded(f"{flow.owner} printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
        for descriptor, owner in self._files:
            if os.fstat(descriptor).st_size > MAX_REDIRECTED_BYTES:
                raise LimitExceeded(f"{owner} wrote more than the limit of {MAX_REDIRECTED_BYTES >> 20} MiB to a file")

    def _advance(self, seconds: float) -> bool:
        progressed = self._progress.wait(seconds)
        self._progress.clear()
        return progressed

    def _carry(self, flow: Flow) -> None:
        while not flow.advance():
            pass
        os.close(flow.descriptor)
        flow.done = True
        self._progress.set()


if sys.platform == "win32":
    Pump = ThreadedPump
else:
    import select

    class Pump(ThreadedPump):
        """Polls the pipes, which saves starting threads for each command."""

        def __init__(self, deadline: float | None) -> None:
            self._deadline, self._flows, self._files = deadline, [], []
            self._poller = select.poll()
            self._open: dict[int, Flow] = {}

        def add(self, flow: Flow) -> Flow:
            self._flows.append(flow)
            self._open[flow.descriptor] = flow
            self._poller.register(flow.descriptor, select.POLLIN if flow.unsent is None else select.POLLOUT)
            if flow.unsent is not None:
                os.set_blocking(flow.descriptor, False)
                if flow.advance():
                    self._end(flow)
            return flow

        def close(self) -> None:
            for flow in list(self._open.values()):
                self._end(flow)

        def _advance(self, seconds: float) -> bool:
            events = self._poller.poll(seconds * 1000)
            for descriptor, _ in events:
                flow = self._open[descriptor]
                before = flow.size
                if flow.advance():
                    self._end(flow)
                elif 0 < flow.size - before < _TRICKLE:
                    self._let_fill(descriptor)
            return bool(events)

        def _let_fill(self, descriptor: int) -> None:
            """Sleep a moment, unless the pipe ends. LLVM's stderr is unbuffered, and would wake us for each word."""
            self._poller.modify(descriptor, 0)
            self._poller.poll(1)
            self._poller.modify(descriptor, select.POLLIN)

        def _end(self, flow: Flow) -> None:
            self._poller.unregister(flow.descriptor)
            del self._open[flow.descriptor]
            os.close(flow.descriptor)
            flow.done = True
