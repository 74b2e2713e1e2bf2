"""Cuts a diff into edits, and names each by what it does, so that the same edit is known in another test."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from pytest_dxil.checks.ir_diff import Diff
from pytest_dxil.checks.read import Output

_SHOWN_LINES = 4
"""Of each side."""
_SHOWN_WIDTH = 160
_NAMED_WORDS = 8
_WORD = re.compile(r"(?<![\w.])[A-Za-z_][\w.]*")
_TYPE = re.compile(r"[if]\d+|float|double|half|ptr|void|x")
_NODE = re.compile(r"[!#]\d+")
_NUMBER = re.compile(r"(?:\w+\W{1,3})?(?<![\w.])-?\d[\w.+]*")


class Edit(NamedTuple):
    name: str
    """Such as `-mul +shl`."""
    where: str
    lines: list[str]


def edits_of(diff: Diff, where: str) -> list[Edit]:
    """Return each kind of edit once."""
    edits: dict[str, Edit] = {}
    for name, old, new in _hunks(diff):
        if name not in edits:
            function = diff.old.owners[old[0]] if old else diff.new.owners[new[0]]
            edits[name] = Edit(name, ", in ".join(filter(None, [where, function])), _shown(diff, old, new, name))
    return list(edits.values())


def _hunks(diff: Diff) -> Iterator[tuple[str, list[int], list[int]]]:
    """Yield the name and the lines of each. A line that goes in one place and comes in another is no new code."""
    groups = [list(rows) for is_changed, rows in itertools.groupby(diff.rows, lambda row: row.changed) if is_changed]
    hunks = [
        ([row.old for row in rows if row.old is not None], [row.new for row in rows if row.new is not None])
        for rows in groups
    ]
    rewired: dict[int, int] = {}
    for old, new in hunks:
        rewired.update(_twins(diff, old, new))
    taken = set(rewired.values())
    moved = _twins(diff, [at for at in diff.removed if at not in rewired], [at for at in diff.added if at not in taken])
    taken.update(moved.values())
    gone, come = set(diff.removed) - rewired.keys(), set(diff.added) - set(rewired.values())
    for old, new in hunks:
        old, new = [at for at in old if at not in rewired and at not in moved], [at for at in new if at not in taken]
        if old or new:
            yield _name(_shapes(diff.old, old), _shapes(diff.new, new)), old, new
    for left, right in itertools.islice(moved.items(), 1):
        yield "lines in another order", [left], [right]
    for left, right in rewired.items():  # A line that only uses a changed value is no change of its own.
        if not (_uses(diff.old, left, gone) or _uses(diff.new, right, come)):
            yield "other operands", [left], [right]


def _twins(diff: Diff, old: list[int], new: list[int]) -> dict[int, int]:
    """Pair the lines that are the same, but for their values."""
    waiting = defaultdict(list)
    for at in reversed(new):
        waiting[diff.new.owners[at], diff.new.forms.shapes[at]].append(at)
    return {at: twins.pop() for at in old if (twins := waiting.get((diff.old.owners[at], diff.old.forms.shapes[at])))}


def _uses(listing: Output, line: int, definitions: set[int]) -> bool:
    return any(origin in definitions for origin, _ in listing.forms.operands[line])


def _shapes(listing: Output, lines: list[int]) -> str:
    return "\n".join(listing.forms.shapes[at] for at in lines)


def _name(old: str, new: str) -> str:
    """Look for the coarsest difference: a flag that is added to an `i32` and to an `i64` is one change."""
    ways: list[Callable[[str], list[str]]] = [
        lambda text: [word for word in _WORD.findall(text) if not _TYPE.fullmatch(word)],
        _WORD.findall,
        _NUMBER.findall,
    ]
    for words_of in ways:
        before, after = Counter(words_of(old)), Counter(words_of(new))
        if before != after:
            return " ".join([*_listed("-", before - after), *_listed("+", after - before)])
    return "other punctuation, spacing or order of words"


def _listed(sign: str, words: Counter[str]) -> list[str]:
    names = [f"{sign}{word[:40]}" for word in sorted(words)]
    return names if len(names) <= _NAMED_WORDS else [*names[:_NAMED_WORDS], f"{sign}..."]


def _shown(diff: Diff, old: list[int], new: list[int], name: str) -> list[str]:
    """Return the lines of an edit that show best what its name says."""
    sides = [_clearest_lines(diff.old, old, name, "-"), _clearest_lines(diff.new, new, name, "+")]
    if sides[0] == sides[1]:  # The difference is in what they refer to.
        sides = [[*sides[0], *_definitions(diff.old, old[0])], [*sides[1], *_definitions(diff.new, new[0])]]
    # Of two long lines, show the part in which they differ.
    same = [Prefix.similarity(*pair) for pair in zip(*sides, strict=False)]
    starts = [length - _SHOWN_WIDTH // 4 if length > _SHOWN_WIDTH * 3 // 4 else 0 for length in same]
    lines = []
    for sign, side, count in zip("-+", sides, (len(old), len(new)), strict=True):
        lines += [sign + _clipped(line, start) for line, start in zip(side, [*starts, *[0] * len(side)], strict=False)]
        if count > _SHOWN_LINES:
            lines.append(f"{sign}... {count - _SHOWN_LINES} more")
    return lines


def _clearest_lines(output: Output, lines: list[int], name: str, sign: str) -> list[str]:
    """Return a few of the lines in their order, with those first chosen that have a word of the name."""
    words = {word[1:] for word in name.split() if word.startswith(sign)}
    chosen = sorted(lines, key=lambda at: words.isdisjoint(_WORD.findall(output.forms.shapes[at])))[:_SHOWN_LINES]
    return [output.lines[at] for at in sorted(chosen)]


def _definitions(output: Output, line: int) -> list[str]:
    """Return the lines that define the metadata, attributes and values which a line names."""
    starts = tuple(f"{'attributes ' if each[0] == '#' else ''}{each} = " for each in _NODE.findall(output.lines[line]))
    nodes = [text for text in output.lines if text.startswith(starts) and text != output.lines[line]]
    values = [output.lines[origin] for origin, _ in output.forms.operands[line] if origin != line]
    return (nodes or list(dict.fromkeys(values)))[:_SHOWN_LINES]


def _clipped(line: str, start: int) -> str:
    before, after = "..." if start else "", "..." if len(line) > start + _SHOWN_WIDTH else ""
    return f"{before}{line[start : start + _SHOWN_WIDTH]}{after}"
