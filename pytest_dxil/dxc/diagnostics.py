"""Reads the compiler's errors and warnings from its text."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pytest_dxil.dxc.records import Record

# The place is in one of the three forms of -fdiagnostics-format. The validator may give a function, or nothing.
_DIAGNOSTIC = re.compile(
    r"""(?: (?P<file>\S.*?) (?::|\(|\ \+) (?P<line>\d+) (?:[:,](?P<column>\d+))? \)? \ ?: \ + | Function:\ .*?:\ )?
    (?:fatal\ )? (?P<level>error|warning|note): \ (?P<text>.*)""",
    re.VERBOSE,
)
_CARET_LINE = re.compile(r"[ ~]*\^[ ~]*")
_NOT_OF_THE_SHADER = re.compile(r"DXIL(\.dll| signing library .*) not found|validation errors$")
"""The notice about signing, and the heading of the validator's errors."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnostic(Record):
    file: str | None = None
    """With `/`, and relative to the folder of the compile if it is under it."""
    line: int | None = None
    column: int | None = None
    text: str

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.file, self.line, self.column) if part is not None)
        return f"{place} {self.text}".lstrip()


def read_diagnostics(text: str, level: str, folder: Path) -> list[Diagnostic]:
    """`level` is `error` or `warning`."""
    lines = text.split("\n")
    diagnostics = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        found = None if _CARET_LINE.fullmatch(following) else _DIAGNOSTIC.fullmatch(line)  # Quoted source has a caret.
        if found and found["level"] == level and not _NOT_OF_THE_SHADER.match(found["text"]):
            file = found["file"] and _portable(found["file"], folder)
            row, column = (int(found[name]) if found[name] else None for name in ("line", "column"))
            diagnostics.append(Diagnostic(file=file, line=row, column=column, text=found["text"]))
    return diagnostics


def _portable(file: str, folder: Path) -> str:
    path = Path(os.path.normpath(file))
    return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
