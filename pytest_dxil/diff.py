"""The one diff: pairs the equal items of two sequences, in close to linear time."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

_MOST_CELLS = 1 << 24
"""The largest product of two lengths that is compared exactly, which takes a bit of memory for each cell."""
_WINDOW = 1 << 12


class Change(NamedTuple):
    """Items of the old sequence, and those that the new one has in their place. One range may be empty."""

    old: range
    new: range


def pairs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Return the indices of the items that stay, in order."""
    if old == new:
        return [(index, index) for index in range(len(old))]
    numbers: dict[Hashable, int] = {}
    left, right = ([numbers.setdefault(item, len(numbers)) for item in side] for side in (old, new))
    anchors = _anchors(left, right) if len(left) * len(right) > _MOST_CELLS else []
    between = gaps(anchors, range(len(left)), range(len(right)))
    return sorted([*anchors, *(pair for gap in between for pair in _between(left, right, *gap))])


def changes(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Change]:
    """Return the stretches that differ, in order."""
    return list(gaps(pairs(old, new), range(len(old)), range(len(new))))


def gaps(paired: Iterable[tuple[int, int]], old: range, new: range) -> Iterator[Change]:
    """Yield the stretches of these ranges that lie between the pairs."""
    at_old, at_new = old.start, new.start
    for i, j in [*paired, (old.stop, new.stop)]:
        if i > at_old or j > at_new:
            yield Change(range(at_old, i), range(at_new, j))
        at_old, at_new = i + 1, j + 1


def unified(old: Sequence[str], new: Sequence[str], context: int = 3) -> Iterator[str]:
    """Yield the hunks of a unified diff. A line keeps whatever end it has, and a hunk's heading has none."""
    hunks: list[list[Change]] = []
    for change in changes(old, new):
        if not hunks or change.old.start - hunks[-1][-1].old.stop > 2 * context:
            hunks.append([])
        hunks[-1].append(change)
    for hunk in hunks:
        first, last = hunk[0], hunk[-1]
        before, after = min(context, first.old.start), min(context, len(old) - last.old.stop)
        at, end = first.old.start - before, last.old.stop + after
        yield f"@@ -{_span(at, end)} +{_span(first.new.start - before, last.new.stop + after)} @@"
        for change in hunk:
            yield from (f" {line}" for line in old[at : change.old.start])
            yield from (f"-{old[index]}" for index in change.old)
            yield from (f"+{new[index]}" for index in change.new)
            at = change.old.stop
        yield from (f" {line}" for line in old[at:end])


def _span(start: int, stop: int) -> str:
    return f"{start + 1}" if stop - start == 1 else f"{start + (stop > start)},{stop - start}"


def _anchors(left: list[int], right: list[int]) -> list[tuple[int, int]]:
    """Return the longest chain of items that each side has once, as a patience diff does."""
    in_left, in_right = Counter(left), Counter(right)
    places = {item: j for j, item in enumerate(right) if in_left[item] == in_right[item] == 1}
    ends: list[int] = []
    before: dict[int, int] = {}
    for j in (places[item] for item in left if item in places):
        length = bisect.bisect(ends, j)
        ends[length : length + 1] = [j]
        before[j] = ends[length - 1] if length else -1
    chain, j = set(), ends[-1] if ends else -1
    while j >= 0:
        chain.add(right[j])
        j = before[j]
    return [(i, places[item]) for i, item in enumerate(left) if item in chain]


def _between(left: list[int], right: list[int], old: range, new: range) -> Iterator[tuple[int, int]]:
    """Yield a longest common subsequence. A long stretch is taken a window at a time, so it may be a shorter one."""
    while old and new:
        is_last = len(old) * len(new) <= _MOST_CELLS
        one, other = (old, new) if is_last else (old[:_WINDOW], new[:_WINDOW])
        edits = Indel.editops(left[one.start : one.stop], right[other.start : other.stop])
        found = [(each.a + k, each.b + k) for each in edits.as_matching_blocks() for k in range(each.size)]
        if not is_last:  # What is paired near a window's end may have a better partner beyond it.
            found = [pair for pair in found if min(pair) < _WINDOW // 2]
        yield from ((old[i], new[j]) for i, j in found)
        if is_last:
            return
        i, j = found[-1] if found else (0, 0)
        if max(i, j) < _WINDOW // 4:
            i, j = (_WINDOW // 4 if len(old) >= len(new) else i), (_WINDOW // 4 if len(new) >= len(old) else j)
        old, new = old[i + 1 :], new[j + 1 :]
