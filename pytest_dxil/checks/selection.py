"""Writes the CHECK lines for a set of changes, with only the directives that DXC's own FileCheck knows."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pytest_dxil.checks import Value
from pytest_dxil.checks.changes import Changes, Line
from pytest_dxil.checks.module import symbol_of
from pytest_dxil.checks.render import Variables, escape, render

_OPCODE = re.compile(r"(?:\S+ = )?([a-z]+) ")
_BACK_REFERENCES = 6
"""FileCheck can use a variable on the line that defines it only if it is among that line's first nine groups."""


class Directives:
    def __init__(self, changes: Changes, whole: Iterable[str] = ()) -> None:
        """Every line is checked in the functions that `whole` names."""
        self._changes = changes
        self._lines = changes.after.lines
        self._bodies = changes.after.bodies
        self._gone = sorted(changes.gone)
        self._in_full = changes.changed.union(*(self._bodies[name] for name in whole))
        self._chosen = set(self._in_full)
        self._bound_functions()
        self._pin_deletions()
        self._add_context()

    def __iter__(self) -> Iterator[str]:
        chosen = sorted(self._chosen)
        deleted: defaultdict[int, list[Line]] = defaultdict(list)
        for place, gone in self._changes.deleted:
            deleted[bisect.bisect_left(chosen, place)].append(gone)
        variables = Variables()
        for position, (previous, index) in enumerate(zip([-1, *chosen], [*chosen, len(self._lines)], strict=True)):
            line = self._lines[index] if index < len(self._lines) else None
            is_next = bool(line) and previous >= 0 and self._lines[index].number == self._lines[previous].number + 1
            if not is_next:
                yield from self._exclusions(deleted[position], range(previous + 1, index))
            if line and line.is_header:
                variables.leave_function()
                yield from self._header(index, variables)
            elif line and is_next:
                yield f"CHECK-NEXT: {self._pattern(line, line.pieces, variables)}"
            elif line:
                yield "CHECK: " + "{{^}}" * (line.text == "}") + self._pattern(line, line.pieces, variables)

    def _bound_functions(self) -> None:
        """A label and a closing brace keep a function's checks from matching in another."""
        names = touched_functions(self._changes) | {self._lines[index].function for index in self._chosen} - {""}
        if not names and not self._chosen:  # With nothing but CHECK-NOT, any error message would pass.
            names = set(list(self._bodies)[:1])
            self._chosen.update(range(not names))
        for name in names:
            self._chosen.update((self._bodies[name][0], self._bodies[name][-1]))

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

    def _add_context(self) -> None:
        """FileCheck takes the first match and never goes back, so a run of checks must start at a line of its own."""
        chosen = sorted(self._chosen)
        for previous, index in zip([-1, *chosen], chosen, strict=False):
            while index - 1 > previous and self._has_earlier_match(index, previous + 1):
                index -= 1
                self._chosen.add(index)

    def _has_earlier_match(self, index: int, start: int) -> bool:
        line = self._lines[index]
        return (
            line.text != "}"
            and not line.is_header
            and any(line.shape in other.shape for other in self._lines[start:index])
        )

    def _exclusions(self, deleted: list[Line], between: range) -> Iterator[str]:
        gap = _Gap(self._lines[between.start : between.stop] if deleted else [])
        for pattern in dict.fromkeys(map(gap.exclusion, deleted)):
            if pattern:
                yield f"CHECK-NOT: {pattern}"

    def _header(self, index: int, variables: Variables) -> Iterator[str]:
        line = self._lines[index]
        label = _up_to_symbol(line)
        yield f"CHECK-LABEL: {escape(label)}"
        first = line.pieces[0]
        if index in self._in_full and isinstance(first, str) and first.startswith(label):
            yield f"CHECK-SAME: {self._pattern(line, [first.removeprefix(label), *line.pieces[1:]], variables)}"

    def _pattern(self, line: Line, pieces: list[str | Value], variables: Variables) -> str:
        seen: list[Value] = []
        defined_late: set[Value] = set()

        def spell(value: Value) -> str:
            seen.append(value)
            spelt = variables(replace(value, name="") if value in defined_late else value)
            if len(seen) > _BACK_REFERENCES and spelt.startswith("[[") and ":" in spelt:
                defined_late.add(value)
            return spelt

        return render(pieces, spell) + "{{$}}" * self._was_cut_short(line)

    def _was_cut_short(self, line: Line) -> bool:
        """Tell whether the line's pattern would also match the start of one that went, as when metadata is dropped."""
        position = bisect.bisect_right(self._gone, line.shape)
        return not line.has_comment and position < len(self._gone) and self._gone[position].startswith(line.shape)


class _Gap:
    """The lines between two checked ones."""

    def __init__(self, lines: list[Line]) -> None:
        self._text = "\n".join(line.text for line in lines)
        self._shapes = "\n".join(line.shape for line in lines)

    def exclusion(self, deleted: Line) -> str | None:
        """Return the shortest pattern that matches the deleted line and none of these."""
        word = _telling_word(deleted)
        if word and word not in self._text:
            return escape(word)
        if deleted.shape in self._shapes or deleted.shape == "\0:":
            return None
        return render(deleted.pieces, lambda value: "{{" + value.regex + "}}")


def touched_functions(changes: Changes) -> set[str]:
    lines = [changes.after.lines[index] for index in changes.changed] + [line for _, line in changes.deleted]
    return {line.function for line in lines} & changes.after.bodies.keys()


def _up_to_symbol(line: Line) -> str:
    symbol = symbol_of(line.text)
    return line.text[: line.text.index(symbol) + len(symbol) + 1].rstrip()


def _telling_word(line: Line) -> str:
    if line.is_header or line.text.startswith("declare "):
        return _up_to_symbol(line)
    if not line.function:
        name = line.text.partition(" = ")[0]
        return f"{name} =" if line.shape.startswith(f"{name} =") and not name[1:].isdigit() else ""
    opcode = _OPCODE.match(line.text)
    if opcode and opcode[1] in ("call", "tail"):
        return symbol_of(line.text) + "("
    return opcode[1] if opcode else ""
