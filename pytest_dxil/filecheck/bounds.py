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

STEPS_PER_INPUT_BYTE = 0.25
"""What a search earns on top for the input that it has left behind, so that a large input alone is no fault."""


class Budget:
    """The time left for a run, and the regex work left for its current search."""

    __slots__ = ("deadline", "steps")

    def __init__(self, deadline: float | None) -> None:
        self.deadline = deadline
        self.steps: float = MAX_REGEX_STEPS

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise LimitExceeded(f"the pattern needs more than {MAX_REGEX_STEPS:,} steps of regex work")
        if self.deadline is not None:
            self.check_time()

    def check_time(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeoutError("FileCheck ran out of time")
