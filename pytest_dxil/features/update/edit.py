"""What a proposer hands to the guard besides the new text. An edit with no doubt is safe; with one, a judgement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Rename(NamedTuple):
    old: str
    new: str


@dataclass(frozen=True, slots=True)
class Doubt:
    """Why an edit might hide a regression."""

    why: str
    line: int | None = None
    """In the file before the edit."""
    path: str = ""
    rename: Rename | None = None
    """There is no doubt left once this is known to be a rename."""


@dataclass(slots=True)
class Edit:
    text: bytes
    doubts: list[Doubt] = field(default_factory=list)
    renames: set[Rename] = field(default_factory=set)
    """Words that are gone from the output, each with a word that took its place and that no test knew."""
    generated: bytes | None = None
    """The text with only its generated checks updated. What differs from it was written by hand."""


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What an edit depends on outside its own file and output."""

    folders: Sequence[str] = ()
    """Those of this machine, which no expectation may name."""
    is_established: Callable[[str], bool] = lambda word: False
    """Whether a test beside this one had the word before the run."""
    new_name_of: Callable[[str], str | None] = lambda word: None
    """For a word that is gone from the output, the rename that other tests have shown."""
