"""Lays directives over the output with the fewest edits: each stays, changes, goes, or has new lines before it.

A failing directive cannot be judged alone, since the lines that later ones need are not its own. So a few of the
cheapest readings are carried from one directive to the next, which takes time in step with their number.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pytest_dxil.errors import InputError
from pytest_dxil.features.update.handwritten.candidates import OutputIndex, Wanted, spans_lines
from pytest_dxil.features.update.handwritten.refit import Fit

MAX_NEW_LINES = 16
"""That are added in one place to a chain of CHECK-NEXT."""

_READINGS, _MARGIN, _SETTLED_AFTER = 5, 20, 48
_EDIT, _MOST_FOR_WORDS, _NEW_LINE, _REMOVAL, _EDIT_OF_A_MATCH = 3.0, 12.0, 0.8, 18.0, 8.0
_UNCOVERED = 0.01
"""For a CHECK-NEXT that matches only a part of its line, so that `)` is not taken for the end of a new one."""
_UNDEFINED = "\n"
_CHAINED = ("NEXT", "EMPTY", "SAME")


@dataclass(frozen=True, slots=True)
class Choice:
    wanted: Wanted
    index: int = -1
    """Of its line of output. -1 if that is gone or not known."""
    fit: Fit | None = None
    """None if the directive is to be removed."""
    new_lines: range = range(0)
    """The lines before its own that need directives."""

    @property
    def is_edit(self) -> bool:
        return not self.fit or bool(self.new_lines) or not all(move.kept for move in self.fit.moves)


@dataclass(frozen=True, slots=True)
class _Reading:
    cost: float = 0
    index: int = -1
    column: int = 0
    """With `index`, where the last match ended."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those that were defined since the readings were last settled."""
    is_adrift: bool = False
    """The directive before has no line, so a CHECK-NEXT may match anywhere."""
    is_line_gone: bool = False
    group: tuple[int, int] = (-1, 0)
    taken: tuple[tuple[int, int, int], ...] = ()
    """Where the CHECK-DAGs of a `group` that begins there have matched."""
    digest: int = 0
    """A hash of `taken`, which grows with it: hashing it anew for each reading would be quadratic."""
    before: _Reading | None = None
    choice: Choice | None = None


class Alignment:
    def __init__(self, output: OutputIndex, failing: Collection[int], *, allows_empty: bool) -> None:
        """`failing` has the lines of the directives that FileCheck is known to fail."""
        self._output = output
        self._failing = failing
        self._allows_empty = allows_empty
        self.variables: dict[str, str] = {}
        """Those that hold before the directives to come."""

    def of(self, directives: Sequence[Wanted], lines: range, column: int, *, may_edit: bool = True) -> list[Choice]:
        """Choose for each directive. The match before them ended at `column` of the first of `lines`, or at -1."""
        first = _Reading(index=lines.start, column=column)
        readings = []
        faults = []
        for doubts_matches in (False, True):
            try:
                readings.append(self._best(directives, first, lines.stop, may_edit, doubts_matches))
            except InputError as fault:
                faults.append(fault)
            else:
                if not any(self._may_be_behind(choice, lines) for choice in _choices(readings[0][0]) if may_edit):
                    break
        if not readings:
            raise faults[0]
        best, variables = min(readings, key=lambda each: each[0].cost)
        self.variables.update(variables)
        return _choices(best)

    def _may_be_behind(self, choice: Choice, lines: range) -> bool:
        """Whether an earlier directive, whose own line has changed, may have matched too far down."""
        before = range(max(lines.start, choice.index - 200, 0), lines.stop if choice.index < 0 else choice.index)
        return choice.is_edit and (not choice.fit or any(self._output.matches(choice.wanted, before, 0, {})))

    def _best(
        self, directives: Sequence[Wanted], first: _Reading, stop: int, may_edit: bool, doubts_matches: bool
    ) -> tuple[_Reading, Mapping[str, str]]:
        readings, settled = [first], dict[str, str]()
        for count, wanted in enumerate(directives, 1):
            following = directives[count] if count < len(directives) else None
            found: dict[object, _Reading] = {}
            for reading in readings:
                variables = ChainMap(dict(reading.variables), settled, self.variables)
                step = _Step(self._output, wanted, reading, variables, stop)
                bound = min((each.cost for each in found.values()), default=math.inf) + _MARGIN - reading.cost
                for each in self._steps(step, following, may_edit, doubts_matches, bound):
                    key = (each.index, each.column, each.is_adrift, each.digest, frozenset(each.variables.items()))
                    if key not in found or each.cost < found[key].cost:
                        found[key] = each
            if not found:
                directive = wanted.directive
                name = directive.prefix + ("" if wanted.kind == "PLAIN" else f"-{wanted.kind}")
                raise InputError(
                    f"no edit of this {name}: no line of the output is enough like it", line=directive.line
                )
            readings = sorted(found.values(), key=lambda each: each.cost)[:_READINGS]
            readings = [each for each in readings if each.cost <= readings[0].cost + _MARGIN]
            if count % _SETTLED_AFTER == 0:
                settled.update(readings[0].variables)
                readings = [replace(readings[0], variables={})]
        return readings[0], {**settled, **readings[0].variables}

    def _steps(
        self, step: _Step, following: Wanted | None, may_edit: bool, doubts_matches: bool, bound: float
    ) -> Iterator[_Reading]:
        wanted, reading = step.wanted, step.reading
        if wanted.kind == "SAME" and reading.is_line_gone:
            yield step.removed(_EDIT)
            return
        match = step.first_match()
        if match:
            yield step.taking(*match)
        elif not may_edit or (spans_lines(wanted.parts) and wanted.directive.line not in self._failing):
            yield replace(step.removed(0), is_line_gone=False, choice=Choice(wanted, -1, Fit([], "", 0, 0)))
            return
        if not may_edit or bound < _EDIT:
            return
        if step.is_next:
            yield from self._in_chain(step, following, match, bound)
        elif not match or (doubts_matches and wanted.kind != "DAG"):
            yield from step.edits(match[0] if match else step.stop, _EDIT_OF_A_MATCH if match else 0, bound)
        if not match and wanted.kind not in ("LABEL", "COUNT"):
            yield step.removed(_REMOVAL)

    def _in_chain(
        self, step: _Step, following: Wanted | None, match: tuple[int, Fit] | None, bound: float
    ) -> Iterator[_Reading]:
        """Its line has changed, or new lines have come before it, or both."""
        output, wanted, first = self._output, step.wanted, step.reading.index + 1
        if match and not _uncovered(match[1]):
            return
        last = first
        while last + 1 < min(first + MAX_NEW_LINES + 1, step.stop) and self._can_be_checked(last):
            last += 1
        lines = range(first, min(last + 1, step.stop))
        moved = list(itertools.islice(output.matches(wanted, lines[1:], 0, step.variables), 3))
        for index, unchanged in moved:
            yield step.taking(index, unchanged, _EDIT + _NEW_LINE * (index - first))
        if match or wanted.kind == "EMPTY":
            return
        similar = output.similar(wanted, lines[1 : moved[0][0] - first if moved else None], step.variables)
        for index in (*lines[:1], *similar[:2]):
            extra = _EDIT + _NEW_LINE * (index - first) if index > first else 0
            after = range(index + 1, min(index + 2, step.stop))
            is_pinned = following and following.kind == "NEXT" and any(output.matches(following, after, 0, {}))
            limit = _limit(bound - extra)
            variables = step.variables.new_child(step.results_of(range(first, index)))
            if fit := output.refit(wanted, index, 0, variables, limit, bool(is_pinned and not extra)):
                yield step.taking(index, fit, extra + _price(fit))
                bound = min(bound, extra + _price(fit) + _EDIT)

    def _can_be_checked(self, index: int) -> bool:
        """Whether a directive can be added for this line, without taking the chain into another function."""
        line, functions = self._output.lines[index], self._output.functions
        is_other_function = functions[index] and functions[index] != functions[index + 1]
        return bool(line.strip() or (not line and self._allows_empty)) and not is_other_function


class _Step:
    """The ways in which one reading can go on with one directive."""

    def __init__(
        self, output: OutputIndex, wanted: Wanted, reading: _Reading, variables: ChainMap[str, str], stop: int
    ) -> None:
        self.output, self.wanted, self.reading, self.variables = output, wanted, reading, variables
        self.is_next = wanted.kind in ("NEXT", "EMPTY") and not reading.is_adrift
        joins_group = wanted.kind == "DAG" and not wanted.opens_group
        self.taken = reading.taken if joins_group else ()
        self.digest = reading.digest if joins_group else 0
        self.origin = reading.group if joins_group else (reading.index, reading.column)
        is_same = wanted.kind == "SAME" and not reading.is_adrift
        self.stop = min(reading.index + 1, stop) if is_same else stop

    def first_match(self) -> tuple[int, Fit] | None:
        """Return where FileCheck would match the directive as it is."""
        index, column = self.origin
        lines = range(max(index, 0), self.stop)
        if self.is_next:
            lines, column = range(index + 1, min(index + 2, self.stop)), 0
        found = (
            each for each in self.output.matches(self.wanted, lines, column, self.variables) if self._is_free(*each)
        )
        return next(itertools.islice(found, self.wanted.directive.count - 1, None), None)

    def _is_free(self, index: int, fit: Fit) -> bool:
        return not any(at == index and start < fit.end and fit.start < end for at, start, end in self.taken)

    def edits(self, stop: int, extra: float, bound: float) -> Iterator[_Reading]:
        first, column = self.origin
        taken = {index for index, _, _ in self.taken}
        similar = self.output.similar(self.wanted, range(first + 1, stop), self.variables, taken)
        has_rest = 0 <= first < stop and re.search(r"\w", self.output.lines[first][column:])
        for index in [*similar, *([first] if has_rest else [])]:
            at = column if index == first else 0
            fit = self.output.refit(self.wanted, index, at, self.variables, _limit(bound - extra), False)
            if fit and (index not in taken or self._is_free(index, fit)):
                nearness = 0.1 * (index - first) / (index - first + 10)
                yield self.taking(index, fit, extra + _price(fit) + nearness)
                bound = min(bound, extra + _price(fit) + _EDIT)

    def results_of(self, new_lines: range) -> dict[str, str]:
        """Return the numbered values that new lines define, which will get variables."""
        found = (re.match(r"\s*(%\d+) =", self.output.lines[index]) for index in new_lines)
        return {f"new {each[1]}": each[1] for each in found if each}

    def taking(self, index: int, fit: Fit, cost: float = 0) -> _Reading:
        reading, wanted = self.reading, self.wanted
        bound = {move.old.name: move.new for move in fit.moves if move.old and move.old.kind == "definition"}
        bound |= {move.source: move.new for move in fit.moves if move.source[:1] == "%" and move.varies}
        new_lines = range(reading.index + 1, index) if self.is_next else range(0)
        bound |= self.results_of(new_lines)
        end, taken = (index, fit.end), self.taken
        if wanted.kind == "DAG":
            end, taken = max(end, (reading.index, reading.column)), (*taken, (index, fit.start, fit.end))
        return _Reading(
            reading.cost + cost + (_UNCOVERED * _uncovered(fit) if self.is_next else 0),
            *end,
            {**reading.variables, **bound} if bound else reading.variables,
            group=self.origin,
            taken=taken,
            digest=hash((self.digest, taken[-1])) if wanted.kind == "DAG" else 0,
            before=reading,
            choice=Choice(wanted, index, fit, new_lines),
        )

    def removed(self, cost: float) -> _Reading:
        reading, wanted = self.reading, self.wanted
        variables = {name: value for name, value in reading.variables.items() if name not in wanted.defines}
        return replace(
            reading,
            cost=reading.cost + cost,
            variables=variables | dict.fromkeys(wanted.defines if cost else (), _UNDEFINED),
            is_adrift=reading.is_adrift or wanted.kind not in _CHAINED or not cost,
            is_line_gone=reading.is_line_gone or wanted.kind != "SAME",
            group=self.origin,
            taken=self.taken,
            digest=self.digest,
            before=reading,
            choice=Choice(wanted),
        )


def _price(fit: Fit) -> float:
    """Return the cost of an edit, which stays below that of a removal however many words change."""
    return _EDIT + _MOST_FOR_WORDS * fit.cost / (fit.cost + _MOST_FOR_WORDS)


def _limit(price: float) -> float:
    """Return the most that a fit may cost, to stay within this price."""
    share = (price - _EDIT) / _MOST_FOR_WORDS
    return _MOST_FOR_WORDS * share / (1 - share) if share < 1 else math.inf


def _uncovered(fit: Fit) -> float:
    return len((fit.line[: fit.start] + fit.line[fit.end :]).strip()) / (len(fit.line) or 1)


def _choices(last: _Reading) -> list[Choice]:
    choices = []
    reading: _Reading | None = last
    while reading and reading.choice:
        choices.append(reading.choice)
        reading = reading.before
    return choices[::-1]
