"""A compiler's work as a list of changes, each to the text of one function."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_NAME = r'(?:[-\w$.]+|"[^"\n]*")'
_FUNCTION = re.compile(
    rf"^define [^@\n]*@(?P<llvm>{_NAME})\(.*?^}}"
    r"|^# Machine code for function (?P<machine>[^\n]+?): .*?^# End machine code"
    r"|^name: +'?(?P<mir>[^\n']+).*?^\.\.\."
    rf"|^[^\s:]+:\s+(?:[#;@!]|//) @(?P<assembly>{_NAME})$.*?-- End function"
    rf"|^(?P<indent> *)\w+\.func [^@\n]*@(?P<mlir>{_NAME})[^\n]*{{$.*?^(?P=indent)}}"
    r"|^ *%(?P<spirv>\w+) = OpFunction .*?OpFunctionEnd",
    re.MULTILINE | re.DOTALL,
)
_MACHINE_CODE = "# Machine code"


class Change(NamedTuple):
    maker: str
    """The pass. It is empty for what was there before the first."""
    function: str
    """Without `@`. It is empty for all the text outside functions."""
    before: str
    after: str


class Recorder:
    """Turns the prints of a compiler into changes."""

    def __init__(self, *, as_assembly: bool = False) -> None:
        """`as_assembly` puts machine code in lower case, so that `cmov` finds the instruction `CMOV32rr`."""
        self._as_assembly = as_assembly
        self.changes: list[Change] = []
        self._ir: dict[str, str] = {}
        self._machine_code: dict[str, str] = {}

    def see(self, maker: str, text: str, *, is_whole: bool = True) -> None:
        """A print that is not whole holds some functions, and says nothing of the rest."""
        known, parts = self._ir, parts_of(text)
        if text.lstrip().startswith(_MACHINE_CODE):
            known = self._machine_code
            parts = {name: part.lower() if self._as_assembly else part for name, part in parts.items()}
            # A function's first machine code takes the place of its IR.
            known.update({name: self._ir.get(name, "") for name in parts if name and name not in known})
        if not is_whole:
            parts = {**known, **{name: part for name, part in parts.items() if name}}
        self.changes += differences(maker, known, parts)
        known.clear()
        known.update(parts)

    def start_again(self, text: str) -> None:
        """The compiler turns to another module."""
        if parts_of(text) != self._ir:
            self._ir.clear()
            self.see("", text)


def differences(maker: str, old: dict[str, str], new: dict[str, str]) -> Iterator[Change]:
    for name in sorted(old.keys() | new.keys()):
        if old.get(name, "") != new.get(name, ""):
            yield Change(maker, name, old.get(name, ""), new.get(name, ""))


def parts_of(text: str) -> dict[str, str]:
    """Return the text of each function, and under the empty name all the rest."""
    parts: dict[str, str] = {}
    outside, done = [], 0
    for found in _FUNCTION.finditer(text):
        parts[_name(found)] = parts.get(_name(found), "") + found[0] + "\n"
        outside.append(text[done : found.start()])
        done = found.end()
    return {**parts, "": "\n".join(filter(None, (each.strip("\n") for each in [*outside, text[done:]])))}


def function_at(text: str, line: int) -> str:
    """Return the function that holds this line of a compiler's output, if one does."""
    start = len(text) - len(text.split("\n", line - 1)[-1])
    return next((_name(found) for found in _FUNCTION.finditer(text) if found.start() <= start < found.end()), "")


def _name(found: re.Match[str]) -> str:
    return found[found.lastgroup or 0].strip('"')
