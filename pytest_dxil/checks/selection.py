"""Chooses the fewest CHECK lines that pass with a pass and fail without it, and tries them.

A checked line brings in the lines that define its operands, and those bring in theirs. So no operand is free to match
any value. Only the directives that DXC's own FileCheck knows are used.
"""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from pytest_dxil.checks import Check, Value
from pytest_dxil.checks.changes import Changes, Depth
from pytest_dxil.checks.ir import symbol_of
from pytest_dxil.checks.listing import Line, is_in_table
from pytest_dxil.checks.render import LINE_END, LINE_START, Pieces
from pytest_dxil.checks.writer import Writer
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.options import read_options
from pytest_dxil.filecheck.records import Dialect
from pytest_dxil.limits import LimitExceeded

_OPCODE = re.compile(r"(?:\S+ = )?([a-z]+) ")
Checks = Literal["changed", "functions", "none"]
_DIALECTS: tuple[Dialect, ...] = ("dxc", "llvm")


def distinguishing_checks(before: str, after: str, checks: Checks) -> list[str] | None:
    """Return directives that accept `after` and refuse `before`, if there are any."""
    return _first_distinguishing(_candidates(before, after, checks), before, after)


def thorough_checks(before: str, after: str) -> list[str] | None:
    """Return such directives for every line of each function that changed, and for every other line that did."""
    changes = (Changes(before, after, depth) for depth in (Depth.TABLES, Depth.NAMES))
    candidates = (Selection(each, touched_functions(each)) for each in changes if each.changed or each.deleted)
    return _first_distinguishing(candidates, before, after)


def distinguishes(directives: Sequence[str], before: str, after: str) -> bool:
    """Return whether they accept `after` and refuse `before`, in DXC's FileCheck and in LLVM's."""

    def exit_code(output: str, dialect: Dialect) -> int:
        checks, data = (text.encode(errors="surrogateescape") for text in ("\n".join(directives), output))
        return driver.recheck(read_options([], dialect=dialect), checks, data).exit_code

    try:
        return all(exit_code(after, dialect) == 0 and exit_code(before, dialect) == 1 for dialect in _DIALECTS)
    except LimitExceeded:
        return False


def _first_distinguishing(candidates: Iterator[Selection], before: str, after: str) -> list[str] | None:
    written = (list(selection.directives()) for selection in candidates)
    return next((directives for directives in written if distinguishes(directives, before, after)), None)


def _candidates(before: str, after: str, checks: Checks) -> Iterator[Selection]:
    for depth in Depth:
        changes = Changes(before, after, depth)
        if checks == "functions":
            yield Selection(changes, changes.after.bodies)
        elif changes.changed or changes.deleted:
            yield Selection(changes)
            yield Selection(changes, touched_functions(changes))


class Selection:
    def __init__(self, changes: Changes, whole: Iterable[str] = ()) -> None:
        """Every line is checked in the functions that `whole` names."""
        self._changes = changes
        self._listing = changes.after
        self._lines = changes.after.lines
        self._bodies = changes.after.bodies
        self._gone = sorted(changes.gone)
        self._wanted = changes.changed.union(*(self._bodies[name] for name in whole))
        self._chosen = set(self._wanted)
        self._labels: set[int] = set()
        """The headers of which only the function's name is checked."""
        self._bound_functions()
        self._pin_deletions()
        self._complete()

    def directives(self) -> Iterator[str]:
        chosen = sorted(self._chosen)
        deleted: defaultdict[int, list[Line]] = defaultdict(list)
        for place, gone in self._changes.deleted:
            deleted[bisect.bisect_left(chosen, place)].append(gone)
        writer = Writer()
        for position, (previous, index) in enumerate(zip([-1, *chosen], [*chosen, len(self._lines)], strict=True)):
            line = self._lines[index] if index < len(self._lines) else None
            is_next = bool(line) and previous >= 0 and self._lines[index].number == self._lines[previous].number + 1
            if deleted[position] and not is_next:
                exclusions = map(_Gap(self._lines[previous + 1 : index]).exclusion, deleted[position])
                yield from dict.fromkeys(writer.exclusion("CHECK", pieces) for pieces in exclusions if pieces)
            if line and line.is_header:
                writer = writer.for_next_function()
            for check in self._checks(index, is_next) if line else ():
                yield writer.directive("CHECK", check)

    def _bound_functions(self) -> None:
        names = touched_functions(self._changes) | {self._lines[index].function for index in self._chosen} - {""}
        if not names and not self._chosen:  # With nothing but CHECK-NOT, any error message would pass.
            names = set(list(self._bodies)[:1])
            self._chosen.update(range(not names))
        for name in names:
            self._bound(name)

    def _bound(self, function: str) -> None:
        """A label and a closing brace keep a function's checks from matching in another."""
        body = self._bodies[function]
        if body[0] not in self._chosen:
            self._labels.add(body[0])
        self._chosen.update((body[0], body[-1]))

    def _pin_deletions(self) -> None:
        """Where a line like the deleted one stays nearby, only its old neighbours can show that it went."""
        chosen = sorted(self._chosen)
        gaps: dict[int, _Gap] = {}
        for place, line in self._changes.deleted:
            position = bisect.bisect_left(chosen, place)
            if position not in gaps:
                end = chosen[position] if position < len(chosen) else len(self._lines)
                gaps[position] = _Gap(self._lines[chosen[position - 1] + 1 if position else 0 : end])
            if gaps[position].exclusion(line) is None:
                self._pin(place)

    def _pin(self, place: int) -> None:
        """Check from the line before a deletion to the first one that could not be mistaken for a deleted line."""
        self._chosen.add(max(place - 1, 0))
        for index in range(place, len(self._lines)):
            is_known = index in self._chosen and index > place
            self._chosen.add(index)
            if is_known or self._lines[index].shape not in self._changes.gone:
                break

    def _complete(self) -> None:
        """Add what the chosen lines need, and what that needs."""
        pending = set(self._chosen)
        while pending:
            added = self._add_definitions(pending)
            chosen = sorted(self._chosen)
            pending = set()
            for previous, index, following in zip([-1, *chosen], chosen, [*chosen[1:], len(self._lines)], strict=False):
                if index in added:
                    pending.update(self._lookalikes(index, previous + 1, following if index in self._wanted else index))

    def _add_definitions(self, indexes: set[int]) -> set[int]:
        """Choose these lines and all that they are computed from. Return those among them that are new."""
        added = set(indexes)
        pending = list(indexes)
        while pending:
            index = pending.pop()
            self._chosen.add(index)
            line = self._lines[index]
            if line.function in self._bodies:
                self._bound(line.function)
            needed = set(self._definitions_for(index))
            self._labels -= needed
            if line.is_block:  # A label says nothing about which block it starts.
                needed.add(index + 1)
            needed = {each for each in needed if each not in added and each not in self._chosen}
            added |= needed
            pending += needed
        return added

    def _definitions_for(self, index: int) -> Iterator[int]:
        """Metadata leads to all of the debug information, so it is followed only from the lines that changed."""
        line = self._lines[index]
        for value in line.variables:
            origin = self._listing.origin(line, value)
            if origin and origin[0] != index and (index in self._wanted or not is_in_table(value)):
                yield origin[0]

    def _lookalikes(self, index: int, start: int, end: int) -> list[int]:
        """FileCheck takes the first match, so another line that fits this one's pattern needs a check of its own."""
        line = self._lines[index]
        if line.is_header or line.text == "}":
            return []
        longest = max((piece for piece in line.pieces if isinstance(piece, str)), key=len, default="")
        others = [other for other in range(start, end) if other != index and longest in self._lines[other].text]
        if not others:
            return []

        def regex(piece: str | Value) -> str:
            if isinstance(piece, str):
                return re.escape(piece)
            origin = self._listing.origin(line, piece)
            return re.escape(piece.text) if origin and origin[0] < index and not piece.shared else piece.regex

        pattern = re.compile(("^" if line.is_block else "") + "".join(map(regex, line.closed)).removesuffix(" "))
        return [other for other in others if pattern.search(self._lines[other].text)]

    def _checks(self, index: int, is_next: bool) -> list[Check]:
        line = self._lines[index]
        pieces = [self._tied(line, piece) for piece in line.closed]
        if self._was_cut_short(line) and LINE_END not in pieces:
            pieces.append(LINE_END)
        if line.is_header:
            label, first = _up_to_symbol(line), pieces[0]
            if index in self._labels or not (isinstance(first, str) and first.startswith(label)):
                return [Check("LABEL", [label])]
            return [Check("LABEL", [label]), Check("SAME", [first.removeprefix(label), *pieces[1:]])]
        is_short = line.text == "}" or (line.is_block and line.text.endswith(":"))
        if is_short and not is_next and pieces[0] != LINE_START:
            pieces.insert(0, LINE_START)
        return [Check("NEXT" if is_next else "PLAIN", pieces)]

    def _tied(self, line: Line, piece: str | Value) -> str | Value:
        """A value whose definition is not checked gets no variable, which would only seem to say what it is."""
        if isinstance(piece, str) or not piece.name:
            return piece
        origin = self._listing.origin(line, piece)
        return piece if origin and origin[0] in self._chosen else replace(piece, name="")

    def _was_cut_short(self, line: Line) -> bool:
        """Tell whether the line's pattern would also match the start of one that went, as when metadata is dropped."""
        position = bisect.bisect_right(self._gone, line.shape)
        return not line.has_comment and position < len(self._gone) and self._gone[position].startswith(line.shape)


class _Gap:
    """The lines between two checked ones."""

    def __init__(self, lines: list[Line]) -> None:
        self._text = "\n".join(line.text for line in lines)
        self._shapes = "\n".join(line.shape for line in lines)

    def exclusion(self, deleted: Line) -> Pieces | None:
        """Return the shortest pattern that matches the deleted line and none of these."""
        word = _key_word(deleted)
        if word and word not in self._text:
            return [word]
        if deleted.shape in self._shapes or deleted.shape == "\0:":
            return None
        return deleted.pieces


def touched_functions(changes: Changes) -> set[str]:
    lines = [changes.after.lines[index] for index in changes.changed] + [line for _, line in changes.deleted]
    return {line.function for line in lines} & changes.after.bodies.keys()


def _up_to_symbol(line: Line) -> str:
    symbol = symbol_of(line.text)
    return line.text[: line.text.index(symbol) + len(symbol) + 1].rstrip()


def _key_word(line: Line) -> str:
    """Return the part of a line that says most about it: its symbol, its callee or its opcode."""
    if line.is_header or line.text.startswith("declare "):
        return _up_to_symbol(line)
    if not line.function:
        name = line.text.partition(" = ")[0]
        return f"{name} =" if line.shape.startswith(f"{name} =") and not name[1:].isdigit() else ""
    opcode = _OPCODE.match(line.text)
    if opcode and opcode[1] in ("call", "tail"):
        return symbol_of(line.text) + "("
    return opcode[1] if opcode else ""
