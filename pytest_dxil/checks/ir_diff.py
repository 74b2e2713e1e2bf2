"""Compares two outputs of a compiler, in which a value that only got another number or name is the same value."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from pytest_dxil.checks.forms import Forms
from pytest_dxil.checks.read import Output, language_of, read
from pytest_dxil.diff import pairs

CONTEXT_LINES = 3


class Row(NamedTuple):
    """A line of a side-by-side view: an index into each side's lines, or None where that side has a gap."""

    old: int | None
    new: int | None
    changed: bool


def diff(old: str, new: str) -> Diff:
    """Return how two texts differ. The result is false if they are equal but for numbering."""
    language = language_of(old, new)
    return Diff(read(old, language), read(new, language))


class Diff:
    def __init__(self, old: Output, new: Output, rows: list[Row] | None = None) -> None:
        """`rows` are those of an earlier diff of the same two."""
        self.old, self.new = old, new
        self.rows = list(_rows(old.forms, new.forms)) if rows is None else rows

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
        function = self.new.owners[first.new or 0] if first.old is None else self.old.owners[first.old]
        yield f"@@ {function}".rstrip()
        for changed, group in itertools.groupby(rows, key=lambda row: row.changed):
            run = list(group)
            if changed:
                yield from (f"-{self.old.lines[row.old]}" for row in run if row.old is not None)
            yield from (" +"[changed] + self.new.lines[row.new] for row in run if row.new is not None)


def _aligned(old: Forms, new: Forms, left: range, right: range, tier: int = 0) -> Iterator[tuple[int, int]]:
    """Pair the lines that tell most about themselves first, and then those between by less and less."""
    if not left or not right or tier == len(old.keys):
        return
    done_left, done_right = left.start, right.start
    for i, j in pairs(old.keys[tier][left.start : left.stop], new.keys[tier][right.start : right.stop]):
        if left[i] > done_left and right[j] > done_right:
            yield from _aligned(old, new, range(done_left, left[i]), range(done_right, right[j]), tier + 1)
        yield left[i], right[j]
        done_left, done_right = left[i] + 1, right[j] + 1
    yield from _aligned(old, new, range(done_left, left.stop), range(done_right, right.stop), tier + 1)


def _has_same_operands(old: Forms, new: Forms, left: int, right: int, partners: dict[int, int]) -> bool:
    return old.shapes[left] == new.shapes[right] and all(
        (partners.get(was[0]), was[1]) == now for was, now in zip(old.operands[left], new.operands[right], strict=True)
    )


def _rows(old: Forms, new: Forms) -> Iterator[Row]:
    partners = dict(_aligned(old, new, range(len(old.shapes)), range(len(new.shapes))))
    same = [pair for pair in partners.items() if _has_same_operands(old, new, *pair, partners)]
    moved = old.unordered & new.unordered
    done_left = done_right = 0
    for left, right in [*same, (len(old.shapes), len(new.shapes))]:
        lefts, rights = range(done_left, left), range(done_right, right)
        gone = [index for index in lefts if old.shapes[index] not in moved]
        come = [index for index in rights if new.shapes[index] not in moved]
        yield from (Row(*pair, changed=True) for pair in itertools.zip_longest(gone, come))
        if moved:
            went = [index for index in lefts if old.shapes[index] in moved]
            came = [index for index in rights if new.shapes[index] in moved]
            yield from (Row(*pair, changed=False) for pair in itertools.zip_longest(went, came))
        if left < len(old.shapes):
            yield Row(left, right, changed=False)
        done_left, done_right = left + 1, right + 1
