"""The port's limits of nesting and work. docs/limits.md and docs/filecheck.md state them."""

from __future__ import annotations

import time

from pytest_dxil.limits import LimitExceeded

MAX_NESTING = 64
"""Of parentheses and calls, in a regex or a numeric expression."""

MAX_NUMBER_DIGITS = 4000
"""Of a numeric value or a precision. Python converts no more than 4,300 decimal digits."""

MAX_EMPTY_REPEATS_SHOWN = 1000
"""With -v, the remarks on a COUNT directive that matches the same empty text again and again."""

MAX_REGEX_STEPS = 2_000_000
"""For one directive's search. A step is one operation on a few thousand bytes, or one choice of a back-reference."""

STEPS_BEFORE_THE_EXECUTABLE = 200_000
"""In place of that, where the real FileCheck can take over."""

STEPS_PER_INPUT_BYTE = 0.25
"""What a search earns on top for the input that it has left behind, so that a large input alone is no fault."""


class Budget:
    """The time left for a run, and the regex work left for its current search."""

    __slots__ = ("deadline", "has_executable", "limit", "steps")

    def __init__(self, deadline: float | None, has_executable: bool = False) -> None:
        self.deadline = deadline
        self.has_executable = has_executable
        self.limit = STEPS_BEFORE_THE_EXECUTABLE if has_executable else MAX_REGEX_STEPS
        self.steps: float = self.limit

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded(f"the pattern needs more than {self.limit:,} steps of regex work")
        if self.deadline is not None:
            self.check_time()

    def check_time(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeoutError("FileCheck ran out of time")
