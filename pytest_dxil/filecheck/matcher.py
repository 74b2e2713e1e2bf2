"""Matches the patterns of a check file against the input, in order."""

from __future__ import annotations

import bisect
import operator
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from pytest_dxil.filecheck.bounds import MAX_EMPTY_REPEATS_SHOWN
from pytest_dxil.filecheck.checkfile import place_limit
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.pattern import Pattern, Span
from pytest_dxil.filecheck.regex.shape import Haystack
from pytest_dxil.filecheck.reporter import Reporter
from pytest_dxil.filecheck.variables import Variables
from pytest_dxil.filecheck.versions import OWN_PREFIX_IN_MESSAGES, OnlyTheExecutable
from pytest_dxil.limits import LimitExceeded

_LINE_BREAK = re.compile(rb"\n\r?|\r\n?")
_BREAKS_BEFORE = {"NEXT": 1, "EMPTY": 1, "SAME": 0}

_END = operator.itemgetter(1)


class Matcher:
    """A method that returns an offset returns None after it has reported a failure."""

    def __init__(self, options: Options, haystack: Haystack, variables: Variables, reporter: Reporter) -> None:
        self.options = options
        self.haystack = haystack
        self.variables = variables
        self.reporter = reporter
        self.matches: list[tuple[Pattern, Span]] = []
        self._has_returns = b"\r" in haystack.text

    def check(self, patterns: list[Pattern]) -> bool:
        """Each label ends a block of the input. A failure ends its block, and a missing label the run."""
        passed = True
        start = first = 0
        size = len(self.haystack.text)
        for index in [index for index, pattern in enumerate(patterns) if pattern.kind == "LABEL"]:
            if not (label := self.expect(patterns[index], start, size)):
                return False
            passed &= self._check_block(patterns[first : index + 1], start, label[1], is_first=not first)
            start, first = label[1], index + 1
        return self._check_block(patterns[first:], start, size, is_first=not first) and passed

    def search(self, pattern: Pattern, start: int, end: int) -> Span | None:
        if self.haystack.budget.deadline is not None:
            self.haystack.budget.check_time()
        try:
            return pattern.search(self.haystack, self.variables, start, end)
        except LimitExceeded as error:
            raise place_limit(error, pattern.source, pattern.start) from None

    def expect(self, pattern: Pattern, start: int, end: int, repetition: int = 1) -> Span | None:
        span = self.search(pattern, start, end)
        if not span:
            self.reporter.missing(pattern, start, end, repetition)
        elif self.options.verbose:
            self.reporter.found(pattern, span, repetition)
        return span

    def _check_block(self, patterns: list[Pattern], start: int, end: int, is_first: bool) -> bool:
        if self.options.enable_var_scope and not is_first:
            self.variables.forget_locals()
        text = self.haystack.text
        for pattern in patterns:
            excluded: list[Pattern] = []
            if pattern.before:
                after_groups = self.check_groups(pattern, excluded, start, end)
                if after_groups is None:
                    return False
                start = after_groups
            if not (span := self.expect(pattern, start, end)):
                return False
            wanted = _BREAKS_BEFORE.get(pattern.kind)
            if wanted is not None and (self._has_returns or text.count(b"\n", start, span[0]) != wanted):
                breaks = _LINE_BREAK.finditer(text, start, span[0])
                lines = [found.end() for _, found in zip(range(2), breaks, strict=False)]
                if len(lines) != wanted:
                    self.reporter.misplaced(pattern, span, start, lines)
                    return False
            self.matches.append((pattern, span))
            first = span[0]
            if pattern.count > 1 and not (span := self._repeat(pattern, span, end)):
                return False
            if excluded and not self.check_excluded(pattern, excluded, start, first):
                return False
            start = span[1]
        return True

    def _repeat(self, pattern: Pattern, span: Span, end: int) -> Span | None:
        for repetition in range(2, pattern.count + 1):
            if not (following := self.expect(pattern, span[1], end, repetition)):
                return None
            stands_still = following == span and not (pattern.template and pattern.template.numeric_definitions)
            if stands_still and (not self.options.verbose or repetition >= MAX_EMPTY_REPEATS_SHOWN):
                if self.options.verbose and repetition < pattern.count and self.haystack.budget.has_executable:
                    raise OnlyTheExecutable(f"-v shows an empty match more than {MAX_EMPTY_REPEATS_SHOWN:,} times")
                break  # An empty match, which would only be found again.
            self.matches.append((pattern, span := following))
        return span

    def check_excluded(self, owner: Pattern, excluded: Sequence[Pattern], start: int, end: int) -> bool:
        passed = True
        for pattern in excluded:
            if span := self.search(pattern, start, end):
                self.reporter.forbidden(pattern, span)
                passed = False
            elif pattern.template or self.options.very_verbose:
                passed &= self.reporter.absent(pattern, start, end)
        return passed

    def check_groups(self, owner: Pattern, excluded: list[Pattern], start: int, end: int) -> int | None:
        """Match the groups of DAG directives before `owner`, and leave the last NOT directives in `excluded`."""
        if self.options.version < OWN_PREFIX_IN_MESSAGES:
            for pattern in owner.before:
                pattern.prefix = owner.prefix
        group = Group(start)
        for index, pattern in enumerate(owner.before, 1):
            if pattern.kind == "NOT":
                excluded.append(pattern)
                continue
            if not self._take(pattern, group, end):
                return None
            if index == len(owner.before) or owner.before[index].kind == "NOT":
                if not self.check_excluded(owner, excluded, group.start, group.taken[0][0]):
                    return None
                group = Group(group.taken[-1][1])
                excluded.clear()
        return group.start

    def _take(self, pattern: Pattern, group: Group, end: int) -> bool:
        """Add the first match that overlaps none of those that the group has taken."""
        shows_all = self.options.very_verbose
        trail = group.trail(None if shows_all or not group.taken else pattern.key(self.variables))
        while span := self.search(pattern, trail.start, end):
            if shows_all:
                self.reporter.found(pattern, span, 1)
            if self.options.allow_dag_overlap:
                group.widen(span)
                break
            if not (overlapped := group.take(span, trail)):
                break
            if shows_all:
                self.reporter.discarded(overlapped)
        else:
            self.reporter.missing(pattern, trail.start, end, 1)
            return False
        if self.options.verbose and not shows_all:
            self.reporter.found(pattern, span, 1)
        self.matches.append((pattern, span))
        return True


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
    """The matches that one group of DAG directives has taken, which may not overlap."""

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
