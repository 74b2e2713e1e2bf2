"""Finds `dx.op` calls in IR, and compares them with the database."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pytest_dxil.dxil.model import Operation

# An overload that is a type's name may hold spaces and commas, and then the function's name is in quotes.
CALLEE = re.compile(rb'dx\.op\.(\w{1,200})(?:\.([^("\n]{0,2000}))?"?\(i32 (-?\d{1,10})(?=[,)])')
_CALL_START = re.compile(rb'[ \t]*(?:%(?:"[^"\n]*"|\S+) = )?(?:\w*tail )?call ')
_CARET_LINE = re.compile(rb"[ \t~]*\^")  # Under a line of source that a diagnostic quotes.
_SCALAR = re.compile(r"[fi]\d+")
_VECTOR = re.compile(r"v\d+([fi]\d+)")


class Call(NamedTuple):
    opcode: int
    op_class: str
    suffix: str
    """What follows the class in the function's name, without the dot."""

    @classmethod
    def of(cls, callee: re.Match[bytes]) -> Call:
        return cls(int(callee[3]), callee[1].decode(), (callee[2] or b"").decode(errors="replace"))


def distinct_calls(text: bytes) -> Iterator[Call]:
    """Yield each call once. Only instructions count: debug metadata embeds the source, CHECK lines and all."""
    seen = set()
    position = 0
    while callee := CALLEE.search(text, position):
        position = text.find(b"\n", callee.end()) + 1 or len(text)
        if callee[0] in seen or _CARET_LINE.match(text, position):
            continue
        if _CALL_START.match(text, text.rfind(b"\n", 0, callee.start()) + 1):
            seen.add(callee[0])
            yield Call.of(callee)


def overloads_of(operation: Operation, suffix: str) -> tuple[str, ...] | None:
    """Return the member of each overload set that a function's suffix selects, or None if it is not legal."""
    sets = operation.overload_sets
    parts = suffix.split(".", len(sets) - 1) if suffix else []
    if len(parts) != len(sets):
        return None
    chosen = tuple(map(_overload_name, parts, sets))
    return chosen if all(name in legal for name, legal in zip(chosen, sets, strict=True)) else None


def _overload_name(part: str, legal: tuple[str, ...]) -> str:
    if vector := _VECTOR.fullmatch(part):
        return f"vector<{vector[1]}>"
    if _SCALAR.fullmatch(part):
        return part
    return "udt" if "udt" in legal else "object"
