"""Numeric variables, their formats, and the values of expressions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pytest_dxil.filecheck.bounds import MAX_NUMBER_DIGITS
from pytest_dxil.filecheck.source import Fault
from pytest_dxil.limits import LimitExceeded

_TOO_LARGE = 10**MAX_NUMBER_DIGITS
_TOO_LONG = f"a number has more than {MAX_NUMBER_DIGITS:,} digits"
_DIGITS = {"u": b"9", "d": b"9", "x": b"9a-f", "X": b"9A-F"}


def read_integer(digits: bytes, base: int) -> int:
    if len(digits) > MAX_NUMBER_DIGITS:
        raise LimitExceeded(_TOO_LONG)
    return int(digits, base)


class Format(NamedTuple):
    conversion: str = "u"
    precision: int = 0
    alternate: bool = False

    def regex(self) -> bytes:
        digits = _DIGITS[self.conversion]
        lead = b"-?" if self.conversion == "d" else b"0x" * self.alternate
        if not self.precision:
            return b"%b[0-%b]+" % (lead, digits)
        return b"%b([1-%b][0-%b]*)?[0-%b]{%d}" % (lead, digits, digits, digits, self.precision)

    def read(self, text: bytes) -> int:
        return read_integer(text, 16 if self.conversion in "xX" else 10)

    def write(self, value: int) -> bytes:
        if value < 0 and self.conversion != "d":
            raise OverflowError
        if abs(value) >= _TOO_LARGE or self.precision > MAX_NUMBER_DIGITS:
            raise LimitExceeded(_TOO_LONG)
        digits = format(abs(value), self.conversion.replace("u", "d")).zfill(self.precision)
        return b"-" * (value < 0) + b"0x" * self.alternate + digits.encode()


@dataclass(slots=True, eq=False)
class Variable:
    name: bytes
    format: Format
    line: int | None = None
    """Of its first definition."""
    value: int | None = None


class Use(NamedTuple):
    variable: Variable
    start: int


def _divide(left: int, right: int) -> int:
    if not right:
        raise OverflowError
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


def _multiply(left: int, right: int) -> int:
    if abs(product := left * right) >= _TOO_LARGE:
        raise LimitExceeded(_TOO_LONG)
    return product


Function = Callable[[int, int], int]
FUNCTIONS: dict[bytes, Function] = {
    b"add": operator.add,
    b"sub": operator.sub,
    b"mul": _multiply,
    b"div": _divide,
    b"max": max,
    b"min": min,
}
Expression = list[int | Use | Function]
"""In postfix order, so that a long sum needs no recursion."""


def evaluate(expression: Expression) -> int | list[Fault | None]:
    """Return the value, or else a fault for each undefined variable and None for each overflow."""
    stack: list[int | None] = []
    faults: list[Fault | None] = []
    for step in expression:
        if isinstance(step, int):
            stack.append(step)
        elif isinstance(step, Use):
            stack.append(step.variable.value)
            if step.variable.value is None:
                faults.append(undefined(step.variable.name, step.start))
        else:
            right, left = stack.pop(), stack.pop()
            try:
                stack.append(None if left is None or right is None else step(left, right))
            except OverflowError:
                stack.append(None)
                faults.append(None)
    return faults if stack[0] is None else stack[0]


def undefined(name: bytes, start: int) -> Fault:
    return Fault(b"undefined variable: " + name, start)
