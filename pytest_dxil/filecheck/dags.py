"""The matches that one group of DAG directives has taken, which may not overlap."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Hashable
from dataclasses import dataclass, field

from pytest_dxil.filecheck.pattern import Span

_END = operator.itemgetter(1)


@dataclass(slots=True)
class Trail:
    """How far the search for one text or regex has come. An equal directive would discard the same matches again."""

    start: int
    """Where the last search began."""
    known: int
    """How many matches the group had then."""
    gaps: list[tuple[int, int, int]] = field(default_factory=list)
    """Each untaken range at the start of a discarded match, and where the search for that match began. If the
    range is taken later, that search goes on from another place."""


class Group:
    def __init__(self, start: int) -> None:
        self.start = start
        self.taken: list[Span] = []
        """In the order of the input."""
        self._history: list[Span] = []
        self._trails: dict[Hashable, Trail] = {}

    def trail(self, key: Hashable | None) -> Trail:
        """Return where to search for a pattern. Those with one `key` match the same, and None equals no other."""
        if key is None:
            return Trail(self.start, 0)
        trail = self._trails.setdefault(key, Trail(self.start, 0))
        for first, last in self._history[trail.known :] if trail.gaps else ():
            index = bisect.bisect_right(trail.gaps, first - (first == last), key=_END)
            if index < len(trail.gaps) and trail.gaps[index][0] < last:
                trail.start = trail.gaps[index][2]
                del trail.gaps[index:]
        trail.known = len(self._history)
        return trail

    def take(self, span: Span, trail: Trail) -> Span | None:
        """Add a match. If it overlaps an earlier one, return that instead, and move `trail` past it."""
        index = bisect.bisect_right(self.taken, span[0], key=_END)
        if index == len(self.taken) or span[1] <= self.taken[index][0]:
            self.taken.insert(index, span)
            self._history.append(span)
            return None
        overlapped = self.taken[index]
        if span[0] < overlapped[0]:
            trail.gaps.append((span[0], overlapped[0], trail.start))
        trail.start = overlapped[1]
        return overlapped

    def widen(self, span: Span) -> None:
        """Add a match that may overlap the others."""
        first, last = self.taken[0] if self.taken else span
        self.taken = [(min(first, span[0]), max(last, span[1]))]
