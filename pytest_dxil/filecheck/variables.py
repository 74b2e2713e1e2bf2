"""The variables of one run, and the syntax of their names."""

from __future__ import annotations

import re

from pytest_dxil.filecheck.numbers import Format, Variable
from pytest_dxil.filecheck.source import Fault

NAME = re.compile(rb"[$@]?[A-Za-z_]\w*")
LINE = b"@LINE"


def read_name(text: bytes, start: int, end: int) -> bytes:
    if name := NAME.match(text, start, end):
        return name[0]
    rest = text[start:end]
    if rest in (b"$", b"@"):
        raise Fault(b"empty %b variable name" % (b"global" if rest == b"$" else b"pseudo"), end)
    raise Fault(b"invalid variable name" if rest else b"empty variable name", start)


class Variables:
    __slots__ = ("numeric", "string_names", "strings")

    def __init__(self) -> None:
        self.strings: dict[bytes, bytes] = {}
        self.string_names: set[bytes] = set()
        """Of all that the text read so far defines, whether they have a value yet or not."""
        self.numeric: dict[bytes, Variable] = {}

    def numeric_variable(self, name: bytes) -> Variable:
        """A variable that is used before any definition is unsigned, and is an error only when it is evaluated."""
        if name not in self.numeric:
            self.numeric[name] = Variable(name, Format())
        return self.numeric[name]

    def forget_locals(self) -> None:
        self.strings = {name: value for name, value in self.strings.items() if name.startswith(b"$")}
        for name, variable in self.numeric.items():
            if not name.startswith(b"$"):
                variable.value = None
