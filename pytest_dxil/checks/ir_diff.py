"""Compares two prints of LLVM IR, in which a value that only got another number or name is the same value."""

from __future__ import annotations

import difflib
import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from pytest_dxil.checks.ir_lines import Listing

CONTEXT_LINES = 3
_LINES_MATCHED_EXACTLY = 600
"""In a longer stretch the commonest lines start no match, since that takes quadratic time."""


class Row(NamedTuple):
    """A line of a side-by-side view: an index into each side's lines, or None where that side has a gap."""

    old: int | None
    new: int | None
    changed: bool


class Diff:
    def __init__(self, old: Listing, new: Listing) -> None:
        self.old, self.new = old, new
        pairs = list(_aligned(old, new))
        partners = dict(pairs)
        same = [(left, right) for left, right in pairs if _has_same_operands(old, new, left, right, partners)]
        self.rows = list(_rows(same, old, new))

    @functools.cached_property
    def removed(self) -> list[int]:
        return [row.old for row in self.rows if row.changed and row.old is not None]

    @functools.cached_property
    def added(self) -> list[int]:
        return [row.new for row in self.rows if row.changed and row.new is not None]

    def __bool__(self) -> bool:
        return bool(self.removed or self.added)

    def unified(self) -> Iterator[str]:
        """Yield the changed lines with a few around them. Each stretch opens with the name of its function."""
        changed = (index for index, row in enumerate(self.rows) if row.changed)
        shown = {near for index in changed for near in range(index - CONTEXT_LINES, index + CONTEXT_LINES + 1)}
        for is_shown, numbered in itertools.groupby(enumerate(self.rows), key=lambda each: each[0] in shown):
            if is_shown:
                yield from self._hunk([row for _, row in numbered])

    def _hunk(self, rows: list[Row]) -> Iterator[str]:
        first = next(row for row in rows if row.changed)
        function = self.new.functions[first.new or 0] if first.old is None else self.old.functions[first.old]
        yield f"@@ {function}".rstrip()
        for changed, group in itertools.groupby(rows, key=lambda row: row.changed):
            run = list(group)
            if changed:
                yield from (f"-{self.old.lines[row.old]}" for row in run if row.old is not None)
            yield from (" +"[changed] + self.new.lines[row.new] for row in run if row.new is not None)


def _aligned(old: Listing, new: Listing) -> Iterator[tuple[int, int]]:
    """Pair the lines that tell most about themselves first, and then those between by less and less."""

    def pairs(left: range, right: range, tier: int) -> Iterator[tuple[int, int]]:
        if not left or not right or tier == len(old.keys):
            return
        done_left, done_right = left.start, right.start
        one, other = old.keys[tier][left.start : left.stop], new.keys[tier][right.start : right.stop]
        for start_left, start_right, size in _matching_blocks(one, other):
            start_left, start_right = start_left + left.start, start_right + right.start
            yield from pairs(range(done_left, start_left), range(done_right, start_right), tier + 1)
            done_left, done_right = start_left + size, start_right + size
            yield from zip(range(start_left, done_left), range(start_right, done_right), strict=True)

    return pairs(range(len(old.lines)), range(len(new.lines)), 0)


def _matching_blocks(one: Sequence[Hashable], other: Sequence[Hashable]) -> Sequence[tuple[int, int, int]]:
    if one == other:
        return [(0, 0, len(one))]
    return difflib.SequenceMatcher(None, one, other, autojunk=len(other) > _LINES_MATCHED_EXACTLY).get_matching_blocks()


def _has_same_operands(old: Listing, new: Listing, left: int, right: int, partners: dict[int, int]) -> bool:
    return old.shapes[left] == new.shapes[right] and all(
        (partners.get(was[0]), was[1]) == now for was, now in zip(old.operands[left], new.operands[right], strict=True)
    )


def _rows(same: list[tuple[int, int]], old: Listing, new: Listing) -> Iterator[Row]:
    moved = old.unordered & new.unordered
    done_left = done_right = 0
    for left, right in [*same, (len(old.lines), len(new.lines))]:
        lefts, rights = range(done_left, left), range(done_right, right)
        gone = [index for index in lefts if old.shapes[index] not in moved]
        come = [index for index in rights if new.shapes[index] not in moved]
        yield from (Row(*pair, changed=True) for pair in itertools.zip_longest(gone, come))
        if moved:
            went = [index for index in lefts if old.shapes[index] in moved]
            came = [index for index in rights if new.shapes[index] in moved]
            yield from (Row(*pair, changed=False) for pair in itertools.zip_longest(went, came))
        if left < len(old.lines):
            yield Row(left, right, changed=False)
        done_left, done_right = left + 1, right + 1
