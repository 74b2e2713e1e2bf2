"""Follows matching text through the prints of a module."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pytest_dxil.errors import InputError

_SHOWN_CHARACTERS = 140
_SHOWN_CHANGES = 12


class Sighting(NamedTuple):
    """A pass after which another number of lines match."""

    maker: str
    before: int
    after: int
    line: str
    """The first that matches now, or else the first that did."""

    def __str__(self) -> str:
        if not self.before:
            return f"appears in {self.maker} ({_lines(self.after)}): {_clipped(self.line)}"
        if not self.after:
            return f"goes in {self.maker}"
        return f"{'grows' if self.after > self.before else 'shrinks'} in {self.maker} to {_lines(self.after)}"


def user_regex(text: str, flag: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"{flag} '{text}' is not a regular expression: {error}") from None


def sightings(regex: re.Pattern[str], texts: Iterable[tuple[str, str]]) -> Iterator[Sighting]:
    old: list[str] = []
    for maker, text in texts:
        new = [line.strip() for line in text.split("\n") if regex.search(line)]
        if len(new) != len(old):
            yield Sighting(maker, len(old), len(new), (new or old)[0])
        old = new


def summary(found: list[Sighting]) -> list[str]:
    """Where the count changes often, only the comings and goings are kept."""
    if not found:
        return ["no line of the IR matches, before or after any pass"]
    shown = found if len(found) <= _SHOWN_CHANGES else [each for each in found if not (each.before and each.after)]
    return [*map(str, shown), *[f"stays to the end ({_lines(found[-1].after)})"] * bool(found[-1].after)]


def _lines(count: int) -> str:
    return f"{count} line" + "s" * (count != 1)


def _clipped(line: str) -> str:
    return line if len(line) <= _SHOWN_CHARACTERS else line[:_SHOWN_CHARACTERS] + "..."
