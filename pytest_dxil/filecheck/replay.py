"""Answers whether checks that pass would still pass if one line of their input were different.

The checks are read once, and each answer matches only from the changed line on, so it costs far less than a run.
"""

from __future__ import annotations

import bisect
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from pytest_dxil.filecheck import versions
from pytest_dxil.filecheck.bounds import Budget
from pytest_dxil.filecheck.checkfile import CheckFileReader, define_all, define_old
from pytest_dxil.filecheck.dxc_dialect import DxcMatcher
from pytest_dxil.filecheck.matcher import Matcher
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.pattern import Pattern, Span
from pytest_dxil.filecheck.regex.shape import Haystack
from pytest_dxil.filecheck.reporter import Log, Reporter
from pytest_dxil.filecheck.source import Fault, Refusal, Source, canonicalize
from pytest_dxil.filecheck.variables import Variable, Variables

_Captures = list[tuple[bytes | Variable, bytes]]


class Claim(NamedTuple):
    """The part of a line of the input that a directive matched."""

    line: int
    """Of the directive."""
    start: int
    end: int


class _Mismatch(Exception):
    pass


class _FirstMismatch:
    """A reporter that ends the run at its first failure, and explains nothing."""

    def absent(self, *_: object) -> bool:
        return True

    def __getattr__(self, name: str) -> None:
        raise _Mismatch


class Replay:
    """Checks that do not pass on the input as it is have no matched lines."""

    def __init__(self, options: Options, checks: bytes, output: bytes) -> None:
        options = self._options = dataclasses.replace(
            options, verbose=False, very_verbose=False, version=versions.NEWEST
        )
        self._variables, log = Variables(), Log()
        self._source = log.check_source = Source(b"checks", canonicalize(checks, options.strict_whitespace))
        if options.defines and not options.old:
            define_all(options.defines, self._variables, log)
        try:
            self._patterns = CheckFileReader(options, self._variables, log).read(self._source)
        except (Fault, Refusal):  # An earlier FileCheck may have read them.
            self._patterns = []
        if options.defines and options.old:
            define_old(options, self._variables)
        self._text = canonicalize(output, options.strict_whitespace)
        self._strings = dict(self._variables.strings)
        self._numbers = {variable: variable.value for variable in self._variables.numeric.values()}
        self._budget = Budget(None)
        self.searches = 0
        """A measure of the work so far that is the same on every machine."""
        self._matches = self._match(self._patterns, self._text) or []
        last_spans = dict(self._matches)
        self._ends = [last_spans[each][1] for each in self._patterns if last_spans]
        self._captures = [_captures(each, self._text) for each in self._patterns if last_spans]
        self._labels = [index for index, each in enumerate(self._patterns) if each.kind == "LABEL"]
        self._first = self._last = self.searches = 0
        self._line = (0, 0)

    def matched_lines(self) -> Iterator[tuple[int, bytes, list[Claim]]]:
        """Yield each line on which a match starts, in order, with its number. `accepts` is about the latest."""
        text = self._text
        spans = sorted((span, pattern.start) for pattern, span in self._matches if span[1] > span[0])
        number, counted = 1, 0
        for start, group in itertools.groupby(spans, lambda each: text.rfind(b"\n", 0, each[0][0]) + 1):
            end = found if (found := text.find(b"\n", start)) >= 0 else len(text)
            number, counted = number + text.count(b"\n", counted, start), start
            claims = [Claim(self._source.line_of(at), first - start, last - start) for (first, last), at in group]
            self._move_to(start, end, start + claims[-1].end)
            yield number, text[start:end], claims

    def accepts(self, replacement: bytes | None) -> bool:
        """None drops the line."""
        first, last = self._first, self._last
        own = self._patterns[first : last + 1]
        if any(pattern.kind == "LABEL" for pattern in own):  # It may match further on, and take its block along.
            return self._passes(len(self._patterns), len(self._text), replacement) is not None
        following = bisect.bisect_right(self._labels, last)
        stop = self._labels[following] + 1 if following < len(self._labels) else len(self._patterns)
        end = self._ends[stop - 1] if following < len(self._labels) else len(self._text)
        # A directive that is tied to its line cannot be saved by a match further on.
        if all(pattern.kind in ("NEXT", "SAME") and not pattern.before for pattern in own):
            near = self._text.find(b"\n", max(self._line[1] + 1, self._ends[last]), end)
            is_one_line = self._ends[last] <= self._line[1]
            if is_one_line and near >= 0 and self._passes(last + 1, near, replacement) is None:
                return False
        if (text := self._passes(stop, end, replacement)) is None:
            return False
        if all(_captures(self._patterns[index], text) == self._captures[index] for index in range(first, stop)):
            return True
        return self._passes(len(self._patterns), len(self._text), replacement) is not None

    def _move_to(self, start: int, end: int, claimed: int) -> None:
        """Give the variables the values that they had before the first directive that reaches this line."""
        while self._first + 1 < len(self._ends) and self._ends[self._first] <= start:
            for name, value in self._captures[self._first]:
                if isinstance(name, bytes):
                    self._strings[name] = value
                else:
                    self._numbers[name] = name.format.read(value)
            self._first += 1
        self._last = min(bisect.bisect_left(self._ends, claimed, self._first), len(self._ends) - 1)
        self._line = (start, end)

    def _passes(self, stop: int, end: int, replacement: bytes | None) -> bytes | None:
        """Match from the line's first directive up to `stop`. Return the text that they matched in, if they did."""
        start = self._ends[self._first - 1] if self._first else 0
        before, after = self._text[start : self._line[0]], self._text[self._line[1] : end]
        text = before + after[1:] if replacement is None else before + replacement + after
        self._variables.strings = dict(self._strings)
        for variable, value in self._numbers.items():
            variable.value = value
        return None if self._match(self._patterns[self._first : stop], text) is None else text

    def _match(self, patterns: Sequence[Pattern], text: bytes) -> list[tuple[Pattern, Span]] | None:
        haystack = Haystack(text, self._options.ignore_case, self._budget)
        kind = DxcMatcher if self._options.old else Matcher
        matcher = kind(self._options, haystack, self._variables, cast(Reporter, _FirstMismatch()))
        try:
            return matcher.matches if matcher.check(list(patterns)) else None
        except _Mismatch:
            return None
        finally:
            self.searches += len(matcher.matches) + 1


def _captures(owner: Pattern, text: bytes) -> _Captures:
    """Return what the last match of a directive, and of the DAG directives before it, put in variables."""
    found: _Captures = []
    for pattern in (*owner.before, owner):
        if (template := pattern.template) and template.shape and pattern.kind != "NOT":
            spans, shift = pattern.found
            groups: list[tuple[bytes | Variable, int]] = [*template.definitions.items()]
            groups += template.numeric_definitions.items()
            for name, group in groups:
                found.append((name, text[spans[group][0] + shift : spans[group][1] + shift]))
    return found
