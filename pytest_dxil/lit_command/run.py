"""Hands each result to lit's display, and decides when a run must stop early."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import lit.run

from pytest_dxil.lit_command.results import from_note, unresolved


@dataclass
class Progress:
    tests: list[Any]
    show: Callable[[Any], None]
    max_failures: int | None
    max_seconds: int | None
    stop: BaseException | None = None
    """What lit expects to be raised, once the run is to end early."""
    annotations: list[str] = field(default_factory=list)
    _failures: int = 0

    def add(self, index: int, note: dict[str, Any], start: float, seconds: float) -> None:
        test = self.tests[index]
        # Not `setResult`, which would apply XFAIL a second time.
        test.result, test.requires = from_note(note), note.get("requires", [])
        test.result.start, test.result.elapsed = start, seconds
        self.annotations += [note["annotation"]] if "annotation" in note else []
        try:
            self.show(test)
        except OSError as error:  # The reader of our output has gone.
            self.stop = error
        self._failures += test.isFailure()
        if self._failures == self.max_failures:
            self.stop = lit.run.MaxFailuresError()

    def time_out(self) -> None:
        self.stop = self.stop or lit.run.TimeoutError()

    def conclude(self) -> None:
        """lit would call a test that has no result skipped, and pass the run."""
        for index, test in enumerate(self.tests):
            if test.result is None and not self.stop:
                self.add(index, unresolved("pytest ended before this test ran"), time.time(), 0)
        if self.stop:
            raise self.stop
