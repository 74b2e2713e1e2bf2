"""Runs each batch of a binary's cases once, in whichever worker first needs it, and shares its results."""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path

import filelock

from pytest_dxil.files import write_atomically
from pytest_dxil.run.suite.gtest.output import CaseResult, Results

_BATCHES_PER_WORKER = 4


class Batches:
    """The selected cases of one binary. Every worker has the same selection, so all cut it in the same places."""

    def __init__(self, binary: str, cases: Sequence[str], most: int, workers: int, shared: str | None) -> None:
        """`shared` is a folder that all the `workers` see, or None if there is no need to share."""
        size = min(most, math.ceil(len(cases) / (workers * _BATCHES_PER_WORKER))) if workers > 1 else most
        self._batches = [cases[start : start + size] for start in range(0, len(cases), size or 1)]
        self._index_of = {case: index for index, batch in enumerate(self._batches) for case in batch}
        self._stem = shared and os.path.join(shared, "gtest-" + hashlib.sha256(os.fsencode(binary)).hexdigest()[:16])
        self._results: Results = {}
        self._untried = list(range(len(self._batches)))

    def take(self, case: str, run: Callable[[Sequence[str]], Results]) -> CaseResult | None:
        """Return None for a case that is in no batch, or whose result was taken before."""
        index = self._index_of.pop(case, None)
        if index is None:
            return None
        if case not in self._results:
            # Sharing only saves work. Without the folder, each worker runs the batches that it needs.
            with contextlib.suppress(OSError):
                if self._stem:
                    self._share(index, run)
        if case not in self._results:
            self._results.update(run(self._batches[index]))
        return self._results.pop(case)

    def _share(self, index: int, run: Callable[[Sequence[str]], Results]) -> None:
        # While another worker runs this batch, the time is better spent on one that nobody has begun.
        while not self._ensure(index, run, wait=not self._untried):
            self._ensure(self._untried.pop(), run, wait=False)
        self._results.update(pickle.loads(Path(f"{self._stem}-{index}").read_bytes()))

    def _ensure(self, index: int, run: Callable[[Sequence[str]], Results], wait: bool) -> bool:
        """Return whether the batch's results are now on file. A worker that dies releases its lock."""
        path = f"{self._stem}-{index}"
        try:
            with filelock.FileLock(f"{path}.lock").acquire(timeout=-1 if wait else 0, poll_interval=0.01):
                if not os.path.exists(path):
                    self._results.update(results := run(self._batches[index]))
                    write_atomically(path, pickle.dumps(results))
        except filelock.Timeout:
            return False
        return True
