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

_MARK = b"RUN:"
_RUN_LINE = re.compile(rb"[ ;/]*RUN:(?:[ ;/]|$)")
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
    data = data.removeprefix(codecs.BOM_UTF8)
    found = []
    number, counted, position = 1, 0, data.find(_MARK)
    while position >= 0:
        start = data.rfind(b"\n", 0, position) + 1
        end = data.find(b"\n", position)
        end = len(data) if end < 0 else end
        line = data[start:end].removesuffix(b"\r")
        if _RUN_LINE.match(line):
            number += data.count(b"\n", counted, start)
            counted = start
            text = line[position - start + len(_MARK) : MAX_LINE_BYTES].partition(b"\0")[0]
            found.append(SourceLine(number, os.fsdecode(text), len(line) > MAX_LINE_BYTES))
        position = data.find(_MARK, end)
    return found


def refuse_hidden_run_lines(data: bytes, path: str) -> None:
    """Raise InputError if a file in which no RUN line was found is meant to have one. It would pass untested."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("the file is UTF-16, in which DXC's harness sees no RUN line: save it as UTF-8", path, 1)
    if found := _NEAR_MISS.search(data.removeprefix(codecs.BOM_UTF8)):
        cause = "DXC's harness does not see this RUN line: it needs a space after `RUN:`, and no tab before it"
        raise InputError(cause, path, found.string.count(b"\n", 0, found.start()) + 1)
