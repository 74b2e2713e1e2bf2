"""Reads MLIR as `mlir-opt` and xDSL print it, and cuts its lines into text and values.

Sibling regions use the same names again for other values, so each region is a scope.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from pytest_dxil.checks import Value
from pytest_dxil.checks.render import LINE_END, WORD_END, Pieces, substitute
from pytest_dxil.checks.writer import Namer, in_capitals

SPLIT_MARKER = r"^\s*// -----"

_NAME = r"[-\w$.]+"
_STRING = r'"(?:\\.|[^"\\])*"'
FUNCTION = re.compile(
    rf"\s*(?:(?:\w+\.)*func|\w+\.(?:module|named_sequence|kernel|graph|class)(?=[^@]*@{_NAME}\())\s[\w\s<>]*"
    rf"(?P<name>@(?:{_NAME}|{_STRING}))\(?"
    rf'|\s*"(?:\w+\.)*func"\(\) <\{{[^%]*?(?P<generic>sym_name = {_STRING})'
)
# The position of an operation in the test itself moves with every CHECK line above it.
_OWN_LOCATION = r'"(?=(?:-|<stdin>)"|within split at |[^"]{0,4000}\.mlir")(?=[-<]|within |[^"/\\]*[/\\])[^"]*":\d+:\d+'
_TOKEN = re.compile(
    rf"(?P<location>{_OWN_LOCATION})|{_STRING}|(?P<sigil>[%^])(?P<name>{_NAME})(?P<typed>(?=: ))?"
    r"|#(?P<alias>(?:map|set|loc)\d*)(?![\w.])"
)
_RESULTS = re.compile(rf'\s*(?:%{_NAME}(?::\d+)?,? )+= "?(?:\w+\.)*(\w*)')
_CODE = re.compile(rf'(?:[^"/]+|{_STRING}|"|/(?!/))*')
_ANY_NAME = "[^ ,:]+"
"""The `filecheck` package miscounts the groups of a regex that has a parenthesis."""


@dataclass(slots=True)
class Stretch:
    """A function with what follows it, or the lines before the first function of a part of the output."""

    part: int
    """How many split markers come before it."""
    name: str = ""
    """`@main`, or `sym_name = "main"` in the generic form. Empty if it is no function."""
    label: str = ""
    """The start of the function's first line. `lines[0]` has the rest of that line."""
    lines: list[Pieces] = field(default_factory=list)
    """A blank line has no pieces."""


def stretches(output: str) -> list[Stretch]:
    found = [Stretch(0)]
    scopes = _Scopes(0)
    comments: list[bool] = []
    for raw in output.split("\n"):
        line = next(_CODE.finditer(raw))[0].rstrip()
        if re.match(SPLIT_MARKER, raw):
            found.append(Stretch(found[-1].part + 1))
            scopes = _Scopes(found[-1].part)
            continue
        if not line.strip():  # A comment on a line of its own is what an analysis prints.
            found[-1].lines.append([raw.rstrip()] if raw.strip() else [])
            comments.append(False)
            continue
        if start := FUNCTION.match(line):
            label = start[0][start.start("generic") if start["generic"] and "#" in start[0] else 0 :].strip()
            found.append(Stretch(found[-1].part, start["name"] or start["generic"], label))
            scopes.start_function()
        found[-1].lines.append(scopes.cut(line, start.end() if start else 0))
        comments.append(line != raw.rstrip())
    _finish(found, comments)
    return found


def _finish(found: list[Stretch], comments: list[bool]) -> None:
    """Mark the values that cross a label, and close the lines that would pass on a longer name or number."""
    values = [{piece for line in each.lines for piece in line if isinstance(piece, Value)} for each in found]
    crossing = {value for value, count in Counter(value for own in values for value in own).items() if count > 1}
    has_comment = iter(comments)
    for stretch, own in zip(found, values, strict=True):
        starts = {value.text[:length] for value in own for length in range(1, len(value.text)) if value.name}
        for line in stretch.lines:
            edge = WORD_END if next(has_comment) else LINE_END
            last = line[-1] if line else ""
            if crossing:
                line[:] = [
                    replace(each, shared=True) if isinstance(each, Value) and each.name and each in crossing else each
                    for each in line
                ]
            if last.text in starts if isinstance(last, Value) else re.search(r" -?\d+$", last):
                line.append(edge)


class _Scopes:
    def __init__(self, part: int) -> None:
        self._part = part
        self._regions: list[dict[str, Value]] = [{}]
        self._ahead: set[Value] = set()
        """Used, and not yet defined."""
        self._count = 0
        self._namer = Namer()

    def start_function(self) -> None:
        self._namer = Namer()

    def cut(self, line: str, start: int) -> Pieces:
        """Return the pieces of the line from `start` on."""
        if line.lstrip().startswith("}") and len(self._regions) > 1:
            left = self._regions.pop()
            self._regions[-1].update({name: value for name, value in left.items() if value in self._ahead})
        here = self._regions[-1]
        inner: dict[str, Value] | None = {} if line.endswith("{") else None
        results = _RESULTS.match(line)
        is_block = line.lstrip().startswith("^")

        def value(token: re.Match[str]) -> Pieces:
            if token["location"]:
                return [Value(token[0], '"[^"]*":[0-9]+:[0-9]+')]
            if alias := token["alias"]:
                return ["#", Value(alias, "[a-z]+[0-9]*", alias.upper(), f"#{self._part}", shared=True)]
            if not (sigil := token["sigil"]):
                return [token[0]]
            if sigil == "^":
                return [sigil, here.get(token[0]) or self._define(here, token[0], "BB")]
            if results and token.start() < results.end():
                return [sigil, self._define(here, token[0], in_capitals(results[1]) or "VAL")]
            if is_block:
                return [sigil, self._define(here, token[0], "ARG")]
            is_argument = bool(start) and token["typed"] is not None
            known = (scope.get(token[0]) for scope in (inner or {}, *(() if is_argument else self._regions[::-1])))
            if not (found := next(filter(None, known), None)):
                found = self._define(here if inner is None else inner, token[0], "VAL" if inner is None else "ARG")
                if inner is None and not start:
                    self._ahead.add(found)
            return [sigil, found]

        pieces = substitute([line[start:]], _TOKEN, value)
        if inner is not None:
            self._regions.append(inner)
        return pieces

    def _define(self, scope: dict[str, Value], written: str, fallback: str) -> Value:
        if (known := scope.get(written)) and known in self._ahead:
            self._ahead.remove(known)
            return known
        self._count += 1
        name = self._namer(in_capitals(written) or fallback)
        scope[written] = Value(written[1:], _ANY_NAME, name, f"{written[0]}{self._part}.{self._count}")
        return scope[written]
