"""Compares two outputs of a compiler, in which a value that only got another number or name is the same value."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_dxil.checks.forms import Forms
from pytest_dxil.checks.ir import ANY_NAME, without_comment
from pytest_dxil.checks.read import Language, Output, language_of, parts_of, read
from pytest_dxil.diff import gaps, pairs

CONTEXT_LINES = 3
_DEBUG_INFORMATION = re.compile(
    r",? !dbg !\d+|^\s*(?:(?:tail )?call void @llvm\.dbg\.|#dbg_).*| loc\(.*\)|^\d+B|^source_filename.*"
)
_FIRST_LABEL = re.compile(rf"^(define .*\n){ANY_NAME}:.*", re.MULTILINE)
"""A first block loses its label with its name."""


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
            yield from (("+" if changed else " ") + self.new.lines[row.new] for row in run if row.new is not None)


class Code(Output):
    """A text without its comments and debug information. Two are equal if they differ only in names and numbering.

    That is quicker to ask than `diff`, and holds between a function that is printed alone and in its module.
    """

    def __init__(self, text: str) -> None:
        super().__init__([], language_of(text))
        self.places: list[int] = []
        """For each line, its index in the text."""
        for index, line in enumerate(_FIRST_LABEL.sub(r"\1", text).split("\n")):
            line = _DEBUG_INFORMATION.sub("", line)
            if self.language in (Language.LLVM, Language.SPIRV):
                line = without_table_numbers(without_comment(line))
            if line.strip():
                self.lines.append(line.rstrip())
                self.places.append(index)

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and (self.lines == other.lines or self._key == other._key)

    def __hash__(self) -> int:
        return hash(self._key)

    @functools.cached_property
    def _key(self) -> str:
        return "\n".join(map(str.strip, self.forms.shapes)) + str(self.forms.operands)


def has_parts(output: str, state: str, function: str = "") -> bool:
    """Return whether an output has the functions of a state, or only the one that is named."""
    ours, theirs = parts_of(state), parts_of(output)
    return all(
        Code(ours.get(name, "")) == Code(theirs.get(name, "")) for name in ([function] if function else ours) if name
    )


def without_table_numbers(line: str) -> str:
    """Return a line of LLVM IR in which all metadata nodes look alike, and all attribute groups."""
    return re.sub(r"(?<=[!#])\d+", "0", line)


def partners_of(old: Forms, new: Forms) -> dict[int, int]:
    """Pair the lines of two outputs, in order. A line may be paired with one that has only the same role."""
    return dict(_aligned(old, new, range(len(old.shapes)), range(len(new.shapes)), 0))


def is_same_line(old: Forms, new: Forms, left: int, right: int, partners: dict[int, int]) -> bool:
    """Return whether two lines have one shape, and operands whose definitions are partners."""
    return old.shapes[left] == new.shapes[right] and all(
        (partners.get(was[0]), was[1]) == now for was, now in zip(old.operands[left], new.operands[right], strict=True)
    )


def _aligned(old: Forms, new: Forms, left: range, right: range, tier: int) -> list[tuple[int, int]]:
    """Pair the lines that tell most about themselves first, and then those between by less and less."""
    if not left or not right or tier == len(old.keys):
        return []
    keys = old.keys[tier][left.start : left.stop], new.keys[tier][right.start : right.stop]
    found = [(left[i], right[j]) for i, j in pairs(*keys)]
    return sorted(found + [pair for gap in gaps(found, left, right) for pair in _aligned(old, new, *gap, tier + 1)])


def _rows(old: Forms, new: Forms) -> Iterator[Row]:
    partners = partners_of(old, new)
    same = [pair for pair in partners.items() if is_same_line(old, new, *pair, partners)]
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
