"""What a generator of CHECK lines returns. The names here are public; the modules below are not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

__all__ = ["Check", "CheckGenerator", "Section", "Value"]


@dataclass(frozen=True, slots=True)
class Value:
    """A part of a line that may change without failing the test, such as a register's number."""

    text: str
    """As it is in this output."""
    regex: str
    """What it may be, in FileCheck's syntax."""
    name: str = ""
    """Of its variable, unless the test already has a name for it. With none, it becomes `{{regex}}`."""
    key: str = ""
    """Tells apart values that have the same text."""
    shared: bool = False
    """It is the same value in every section, as a metadata node is."""


@dataclass(frozen=True, slots=True)
class Check:
    """One directive. Its strings are plain text: they are escaped when they are written."""

    kind: Literal["PLAIN", "NEXT", "SAME", "LABEL", "EMPTY"]
    pieces: Sequence[str | Value] = ()

    @property
    def text(self) -> str:
        """The output that it stands for."""
        return "".join(piece if isinstance(piece, str) else piece.text for piece in self.pieces)


@dataclass(frozen=True, slots=True)
class Section:
    """The checks of one function, or of a stretch between functions. RUN lines that agree on it share its checks."""

    name: str
    """The same for every RUN line. If the section has a label, a word of that label, such as `@main`."""
    checks: Sequence[Check]
    source: str = ""
    """A Python regex for the line of the test that new checks go above. Otherwise they go at the end."""
    nth: int = 1
    """Which of the lines that match `source`, from 1."""


CheckGenerator = Callable[[str], Sequence[Section]]
"""Turns a tool's output, whose lines end in LF, into sections, in the order of the output."""
