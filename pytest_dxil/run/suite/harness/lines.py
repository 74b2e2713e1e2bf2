"""Finds RUN lines and splits them as DXC's C++ harness does. There is no quoting, continuation or redirection.

line     = any of space, `;` and `/`, then `RUN: `, then pipeline
pipeline = stage, then any number of: `|`, one character that is dropped, stage
stage    = name up to the first space, then arguments
"""

from __future__ import annotations

import codecs
import os
import re
from typing import NamedTuple

from pytest_dxil.errors import InputError

MAX_LINE_BYTES = 300
"""DXC's harness drops the rest of a line."""

_RUN_LINE = re.compile(rb"\n([ ;/]*RUN:(?=[ ;/]|\r?(?:\n|\Z)).*)")
_NEAR_MISS = re.compile(rb"^[ \t;/]*RUN:", re.MULTILINE)


class Stage(NamedTuple):
    name: str
    arguments: str
    """Without the blanks around them."""


class SourceLine(NamedTuple):
    line: int
    text: str
    """What follows `RUN:`, with its first space."""
    cut: bool = False
    """Whether the line was longer than `MAX_LINE_BYTES`."""

    def stages(self) -> list[Stage]:
        """Raise InputError, with no place, if the line does not parse."""
        pieces = self.text.split("|")
        if len(pieces) > 1 and pieces[-1] == " ":
            pieces.pop()
        stages = []
        for position, piece in enumerate(pieces):
            name, space, arguments = piece[1:].partition(" ")
            after = "`|`" if position else "`RUN:`"
            if not piece.strip():
                raise InputError(f"there is no command after {after}")
            if not name or piece[0] not in " \t":
                raise InputError(f"DXC's harness needs exactly one space after {after}")
            if not space and position < self.text.count("|"):
                raise InputError(f"DXC's harness needs a space between `{name}` and `|`")
            stages.append(Stage(name, arguments.strip(" \t\r")))
        return stages


def read_run_lines(data: bytes) -> list[SourceLine]:
    """Return the RUN lines of a test's content."""
    data = b"\n" + data.removeprefix(codecs.BOM_UTF8)  # `re` finds a newline much faster than the start of a line.
    found = []
    number = counted = 0
    for match in _RUN_LINE.finditer(data):
        number += data.count(b"\n", counted, match.start(1))
        counted, line = match.start(1), match[1].removesuffix(b"\r")
        text = line[line.index(b":") + 1 : MAX_LINE_BYTES].partition(b"\0")[0]
        found.append(SourceLine(number, os.fsdecode(text), len(line) > MAX_LINE_BYTES))
    return found


def refuse_hidden_run_lines(data: bytes, path: str) -> None:
    """Raise InputError if a file in which no RUN line was found is meant to have one. It would pass untested."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("the file is UTF-16, in which DXC's harness sees no RUN line: save it as UTF-8", path, 1)
    if found := _NEAR_MISS.search(data.removeprefix(codecs.BOM_UTF8)):
        cause = "DXC's harness does not see this RUN line: it needs a space after `RUN:`, and no tab before it"
        raise InputError(cause, path, found.string.count(b"\n", 0, found.start()) + 1)
