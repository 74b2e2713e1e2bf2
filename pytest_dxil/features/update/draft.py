"""The user's files as an update would leave them. Nothing here writes to the disk."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_dxil import diff, user_files
from pytest_dxil.errors import InputError
from pytest_dxil.transcript import Step

_BOM = "\ufeff"
_SEPARATOR = re.compile(rb"^(?://|.)--- ([^\r\n]*)\r?(?:\n|\Z)", re.MULTILINE)


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class Document:
    """A file as lines. Every byte outside an edit stays, and edits name lines by their index as it was read."""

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
    """Return where a line of a draft stands in the file as the user has it."""
    if not line or old.count(b"\n") == new.count(b"\n"):
        return line
    before = [change for change in diff.changes(old.split(b"\n"), new.split(b"\n")) if change.new.start < line]
    return max(before[-1].old.stop + max(line - before[-1].new.stop, 0), 1) if before else line


@dataclass(frozen=True, slots=True)
class Place:
    """A whole file, or a section that `split-file` takes from it."""

    path: str
    """With no links in it."""
    section: bytes | None = None
    padded: bool = False
    """With --leading-lines, blank lines keep the section's lines at their numbers."""


def place_of(path: str, steps: Sequence[Step]) -> Place:
    """Return where the file that a command read came from."""
    for step in reversed(steps):
        words = (word for word in step.argv[1:] if step.name == "split-file" and not word.startswith("-"))
        operands = [os.path.normpath(os.path.join(step.cwd, word)) for word in words]
        if len(operands) == 2 and path.startswith(operands[1] + os.sep):
            section = os.fsencode(os.path.relpath(path, operands[1]).replace(os.sep, "/"))
            if section in {match[1] for match in _SEPARATOR.finditer(user_files.read(operands[0]) or b"")}:
                is_padded = any(arg.lstrip("-") == "leading-lines" for arg in step.argv)
                return Place(os.path.realpath(operands[0]), section, is_padded)
    return Place(os.path.realpath(path))


class Draft:
    def __init__(self) -> None:
        self.originals: dict[str, bytes | None] = {}
        """None for a file that does not exist."""
        self.changes: dict[str, bytes] = {}
        self.goldens: set[Place] = set()
        self.by_config: set[str] = set()
        """The files that a config's own updater wrote, whose business the RUN lines are too."""
        self.by_hand: dict[str, set[str]] = defaultdict(set)
        """For each file, the lines that were added to or taken from what a person wrote."""
        self.doubts: dict[str, str] = {}
        """For a file, why even a program's edit of it needs review."""
        self.diagnostics: dict[str, list[tuple[int, str]]] = defaultdict(list)
        """For each file, what `-verify` said of its lines."""

    def _file(self, path: str) -> bytes:
        if path not in self.originals:
            self.originals[path] = user_files.read(path)
        return self.changes.get(path, self.originals[path] or b"")

    def read(self, place: Place) -> bytes:
        data = self._file(place.path)
        start, end = _extent(data, place)
        return _padding(data, start, place) + data[start:end]

    def write(self, place: Place, text: bytes, by_hand_from: bytes | None = None) -> None:
        """Replace a place's text. What differs between `by_hand_from` and `text` is an edit of hand-written lines."""
        data = self._file(place.path)
        start, end = _extent(data, place)
        padding = _padding(data, start, place)
        if place.section is not None:
            cause = None
            if not text.startswith(padding):
                cause = "it does not start with the blank lines of --leading-lines"
            elif _SEPARATOR.search(text):
                cause = "split-file would take one of its lines for a separator"
            elif text and end < len(data) and not text.endswith(b"\n"):
                cause = "it has no final newline"
            if cause:
                raise InputError(f"the new text cannot be the section {os.fsdecode(place.section)}: {cause}")
        self.changes[place.path] = data[:start] + text[len(padding) :] + data[end:]
        if self.changes[place.path] == self.originals[place.path]:
            del self.changes[place.path]
        if by_hand_from is not None:
            old, new = Document(by_hand_from).lines, Document(text).lines
            for change in diff.changes(old, new):
                self.by_hand[place.path].update([old[at] for at in change.old], [new[at] for at in change.new])

    def first_line(self, place: Place) -> int:
        """Return the number in its file of the first line that `read` gives."""
        data = self._file(place.path)
        return 1 if place.padded else data.count(b"\n", 0, _extent(data, place)[0]) + 1


def _extent(data: bytes, place: Place) -> tuple[int, int]:
    if place.section is None:
        return 0, len(data)
    start = next((match.end() for match in _SEPARATOR.finditer(data) if match[1] == place.section), len(data))
    following = _SEPARATOR.search(data, start)
    return start, following.start() if following else len(data)


def _padding(data: bytes, start: int, place: Place) -> bytes:
    newline = b"\r\n" if re.match(rb"[^\r\n]*\r\n", data) else b"\n"
    return newline * data.count(b"\n", 0, start) if place.padded else b""
