"""The user's files as an update would leave them. Nothing here writes to the disk."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_dxil.errors import InputError
from pytest_dxil.features.update.document import Document
from pytest_dxil.features.update.edit import Doubt, Rename
from pytest_dxil.transcript import Step

_SEPARATOR = re.compile(rb"^(?://|.)--- ([^\r\n]*)\r?(?:\n|\Z)", re.MULTILINE)


def read_if_present(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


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
        operands = [os.path.normpath(os.path.join(step.cwd, arg)) for arg in step.argv[1:] if not arg.startswith("-")]
        if step.name == "split-file" and len(operands) == 2 and path.startswith(operands[1] + os.sep):
            section = os.fsencode(os.path.relpath(path, operands[1]).replace(os.sep, "/"))
            if section in {match[1] for match in _SEPARATOR.finditer(read_if_present(operands[0]) or b"")}:
                is_padded = any(arg.lstrip("-") == "leading-lines" for arg in step.argv)
                return Place(os.path.realpath(operands[0]), section, is_padded)
    return Place(os.path.realpath(path))


@dataclass(frozen=True, slots=True)
class HandEdit:
    """Neighbouring lines that a person wrote, and what replaces them."""

    path: str
    line: int
    old: list[str]
    new: list[str]


class Draft:
    def __init__(self, pending: Mapping[str, bytes]) -> None:
        """`pending` has files as the edits for earlier tests leave them, in a run that writes nothing."""
        self.pending = pending
        self.originals: dict[str, bytes | None] = {}
        """None for a file that does not exist."""
        self.changes: dict[str, bytes] = {}
        self.goldens: set[str] = set()
        """The changed files that `diff` reads whole."""
        self.by_config: set[str] = set()
        """The changed files that a config's own updater wrote, whose business the RUN lines are too."""
        self.doubts: list[Doubt] = []
        self.renames: set[Rename] = set()
        self.hand_edits: list[HandEdit] = []

    @property
    def overlay(self) -> dict[str, bytes]:
        return {**self.pending, **self.changes}

    def _file(self, path: str) -> bytes:
        if path not in self.originals:
            self.originals[path] = self.pending[path] if path in self.pending else read_if_present(path)
        return self.changes.get(path, self.originals[path] or b"")

    def read(self, place: Place) -> bytes:
        data = self._file(place.path)
        start, end = _extent(data, place)
        return _padding(data, start, place) + data[start:end]

    def write(self, place: Place, text: bytes, by_hand_from: bytes | None = None) -> None:
        """What differs between `by_hand_from` and `text` is an edit of hand-written lines."""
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
            old, new, first = Document(by_hand_from).lines, Document(text).lines, self.first_line(place)
            for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new).get_opcodes():
                if tag != "equal":
                    self.hand_edits.append(HandEdit(place.path, first + k, old[i:j], new[k:m]))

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
