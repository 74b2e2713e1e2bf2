"""A file as lines of text, edited so that every byte outside the edits stays."""

from __future__ import annotations

import difflib
import re

_BOM = "\ufeff"


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Document:
    """Edits name lines by their index in `lines`, which stays as it was read."""

    def __init__(self, data: bytes) -> None:
        text = decode(data)
        self._bom = _BOM if text.startswith(_BOM) else ""
        parts = re.split(r"(\r?\n)", text.removeprefix(_BOM))
        self._last_line_is_open = bool(parts[-1])
        self.lines = parts[0::2] if parts[-1] else parts[0:-1:2]
        self._endings = parts[1::2]
        self._replaced: dict[int, str | None] = {}
        self._inserted: dict[int, list[str]] = {}

    def replace(self, index: int, text: str | None) -> None:
        """None deletes the line."""
        self._replaced[index] = text

    def insert(self, index: int, lines: list[str]) -> None:
        """Put `lines` before a line, after those that were already put there."""
        self._inserted.setdefault(index, []).extend(lines)

    def line_before(self, index: int) -> str:
        """Return the line that an insertion at `index` would now follow."""
        for at in range(index, -1, -1):
            if self._inserted.get(at):
                return self._inserted[at][-1]
            if at and (text := self._replaced.get(at - 1, self.lines[at - 1])) is not None:
                return text
        return ""

    def to_bytes(self) -> bytes:
        parts = []
        for index in range(len(self.lines) + 1):
            ending = self._endings[min(index, len(self._endings) - 1)] if self._endings else "\n"
            for text in self._inserted.get(index, ()):
                parts += [text, ending]
            if index < len(self.lines) and (kept := self._replaced.get(index, self.lines[index])) is not None:
                parts += [kept, ending]
        return encode(self._bom + "".join(parts[:-1] if self._last_line_is_open else parts))


def line_before_edit(old: bytes, new: bytes, line: int | None) -> int | None:
    """The user has the file as it was, so a line's number in a draft would mislead."""
    if not line or old.count(b"\n") == new.count(b"\n"):
        return line
    for _, i, j, k, m in difflib.SequenceMatcher(None, old.split(b"\n"), new.split(b"\n")).get_opcodes():
        if k < line <= m:
            return max(min(i + line - k, j), 1)
    return line
