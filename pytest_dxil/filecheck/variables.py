"""The string and numeric variables of one run, the formats of numbers, and the values of expressions."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from pytest_dxil.filecheck import versions
from pytest_dxil.filecheck.bounds import MAX_NUMBER_DIGITS
from pytest_dxil.filecheck.source import Fault
from pytest_dxil.limits import LimitExceeded

_TOO_LARGE = 10**MAX_NUMBER_DIGITS
_TOO_LONG = f"a number has more than {MAX_NUMBER_DIGITS:,} digits"
_DIGITS = {"u": b"9", "d": b"9", "x": b"9a-f", "X": b"9A-F"}

NAME = re.compile(rb"[$@]?[A-Za-z_]\w*")
LINE = b"@LINE"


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
        lead = b"-?" if self.conversion == "d" else b"0x" if self.alternate else b""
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
        return (b"-" if value < 0 else b"") + (b"0x" if self.alternate else b"") + digits.encode()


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


def read_name(text: bytes, start: int, end: int) -> bytes:
    if name := NAME.match(text, start, end):
        return name[0]
    rest = text[start:end]
    if rest in (b"$", b"@"):
        raise Fault(b"empty %b variable name" % (b"global" if rest == b"$" else b"pseudo"), end)
    raise Fault(b"invalid variable name" if rest else b"empty variable name", start)


class Variables:
    __slots__ = ("numeric", "string_names", "strings", "version")

    def __init__(self, version: int = versions.FOLLOWED) -> None:
        self.version = version
        self.strings: dict[bytes, bytes] = {}
        self.string_names: set[bytes] = set()
        """Of all that the text read so far defines, whether they have a value yet or not."""
        self.numeric: dict[bytes, Variable] = {}

    def numeric_variable(self, name: bytes) -> Variable:
        """A variable that is used before any definition is unsigned, and is an error only when it is evaluated."""
        if name not in self.numeric:
            self.numeric[name] = Variable(name, Format())
        return self.numeric[name]

    def assign(self, variable: Variable, value: int) -> None:
        versions.require_same_number(self.version, value)
        variable.value = value

    def forget_locals(self) -> None:
        self.strings = {name: value for name, value in self.strings.items() if name.startswith(b"$")}
        for name, variable in self.numeric.items():
            if not name.startswith(b"$"):
                variable.value = None
