"""Joins the notes of a run into groups and totals, and writes them as lines or as a page."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from pytest_dxil.features.compare.edits import Edit
from pytest_dxil.features.compare.note import SKIPPED, Comparison
from pytest_dxil.report.page import Entry, page
from pytest_dxil.report.text import to_text

_MOST_GROUPS = 10
_MOST_NAMES = 5
_MOST_ON_PAGE = 3000
"""Of the tests, and of the groups."""


class Group(NamedTuple):
    """The edits that exactly these tests have in common."""

    tests: list[str]
    edits: list[str]
    example: str
    """The test that `edit` is from."""
    edit: Edit


class Totals:
    def __init__(self, notes: Mapping[str, Comparison]) -> None:
        self._notes = dict(sorted(notes.items()))
        self._differing = {name: note for name, note in self._notes.items() if note.differs}
        self._other = " and ".join(sorted({note.other for note in notes.values()}))
        self._groups = _groups(self._differing)

    @property
    def title(self) -> str:
        return f"compared with {self._other}"

    def lines(self, verbose: bool) -> list[str]:
        most_groups, most_names = (None, None) if verbose else (_MOST_GROUPS, _MOST_NAMES)
        parts = [
            self._verdicts(most_names),
            self._changes(most_groups, most_names),
            self._divergences(most_groups, most_names),
            self._totals(most_groups),
            self._counts(verbose),
        ]
        lines = [line for part in map(list, parts) if part for line in [*part, ""]][:-1]
        return [to_text(os.fsencode(line), None) for line in lines]

    def html(self) -> str:
        parts = [self._counts(True), self._totals(None), self._verdicts(None), self._divergences(None, None)]
        entries = [Entry("summary", [line for part in map(list, parts) if part for line in [*part, ""]])]
        shown: set[str] = set()
        for group in self._groups[:_MOST_ON_PAGE]:
            others = [*group.edits[1:], ""] if group.edits[1:] else []
            entries.append(Entry(_title(group), [*_example(group), "", *others, *group.tests]))
            for name in group.tests:  # Each comes once, under the largest group that has it.
                if name not in shown and len(shown) < _MOST_ON_PAGE:
                    shown.add(name)
                    entries += self._entries(name)
        cut = [f"The page has the diffs of the first {_MOST_ON_PAGE:,}."] if len(shown) == _MOST_ON_PAGE else []
        summary = "\n".join([next(self._counts(False)), *cut, *list(self._totals(0))[:1]])
        return page(self.title, summary, entries, sides=(self._other, "this compiler"))

    def _entries(self, name: str) -> Iterator[Entry]:
        """The first output stands for the test, and each further one is listed under it."""
        note = self._notes[name]
        for number, (where, diff) in enumerate(note.diffs()):
            heading = "; ".join(filter(None, [f"{name}, {where}", " -> ".join(note.verdicts), note.parting]))
            label, depth = (where, 2) if number else (name.rpartition("/")[2], 1)
            yield Entry(label, diff, heading, is_failure=bool(note.verdicts), depth=depth)

    def _by(self, key: Callable[[Comparison], str]) -> list[tuple[str, list[str]]]:
        """Return the tests that have each key, with the commonest first."""
        tests = defaultdict(list)
        for name, note in self._notes.items():
            tests[key(note)].append(name)
        tests.pop("", None)
        return sorted(tests.items(), key=lambda each: (-len(each[1]), each[0]))

    def _verdicts(self, most: int | None) -> Iterator[str]:
        for change, tests in self._by(lambda note: " with the other compiler, and ".join(note.verdicts)):
            yield f"{_tests(len(tests))}: {change} with this one"
            yield from _names(tests, most and 4 * most)

    def _changes(self, most_groups: int | None, most_names: int | None) -> Iterator[str]:
        if self._groups:
            yield "Changes in output (- the other compiler, + this one):"
        for group in self._groups[:most_groups]:
            yield from ["", _title(group), *_names(group.tests, most_names)]
            yield from (f"    {line}" for line in _example(group))
        if left := self._groups[most_groups or len(self._groups) :]:
            tests = {name for group in left for name in group.tests}
            yield from ["", f"{len(left):,} smaller groups, of {_tests(len(tests))}, are shown by -v"]

    def _divergences(self, most_groups: int | None, most_names: int | None) -> Iterator[str]:
        for place, tests in self._by(lambda note: note.parting)[:most_groups]:
            yield f"bisect: in {_tests(len(tests))}, {place}"
            yield from _names(tests, most_names)

    def _totals(self, most: int | None) -> Iterator[str]:
        counted = {name: note for name, note in self._differing.items() if note.instructions}
        if not counted:
            return
        instructions = {name: note.instructions or (0, 0) for name, note in counted.items()}
        yield f"instructions, in the {_tests(len(counted))} whose IR differs: {_change(_sum(instructions.values()))}"
        yield from _extremes(instructions)
        operations = {name: _sum(note.operations.values()) for name, note in counted.items() if note.operations}
        if operations:
            yield f"DXIL operations: {_change(_sum(operations.values()))}"
            yield from _extremes(operations)
            kinds = defaultdict(list)
            for name, counts in (each for note in counted.values() for each in note.operations.items()):
                kinds[name].append(counts)
            totals = sorted(((name, _sum(each)) for name, each in kinds.items()), key=lambda each: each[0])
            changed = sorted((each for each in totals if _gain(each[1])), key=lambda each: -abs(_gain(each[1])))
            yield from (f"  {name}: {_change(counts)}" for name, counts in changed[:most])

    def _counts(self, verbose: bool) -> Iterator[str]:
        compared = [note for note in self._notes.values() if not note.why_not]
        verdicts, count = sum(bool(note.verdicts) for note in compared), len(self._differing)
        detail = f": {verdicts:,} in verdict, and {count - verdicts:,} in output alone" if count else ""
        verb = "differs" if count == 1 else "differ"
        yield f"{count:,} of {_tests(len(compared))} {verb}{detail}" if compared else "no test was compared"
        binary = "only in binary output, where versions and hashes cannot be told from code"
        for words, tests in self._by(lambda note: binary if note.binaries and not note.differs else ""):
            yield f"{len(tests):,} more differ {words}"
            yield from _names(tests, None) if verbose else ()
        for kinds, tests in self._by(lambda note: "" if note.binaries else ", ".join(note.ignored)):
            yield f"{len(tests):,} more differ only in what is ignored: {kinds}"
            yield from _names(tests, None) if verbose else ()
        for why, tests in self._by(lambda note: note.why_not):
            yield f"{_tests(len(tests))} not compared: {why}"
            yield from _names(tests, None) if verbose and why != SKIPPED else ()
        if lacking := Counter(name for note in self._notes.values() for name in note.lacking):
            names = ", ".join(name for name, _ in lacking.most_common(None if verbose else _MOST_GROUPS))
            tests = [name for name, note in self._notes.items() if note.lacking]
            yield f"the other compiler has no {names}, so {_tests(len(tests))} used this one's on both sides"
            yield from _names(tests, None) if verbose else ()


def _groups(notes: Mapping[str, Comparison]) -> list[Group]:
    """A test is in a group for each of its changes, so one that all tests have does not hide the others."""
    found: dict[str, dict[str, Edit]] = defaultdict(dict)
    for name, note in notes.items():
        for edit in note.edits:
            found[edit.name][name] = edit
    shared: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for kind, tests in found.items():
        shared[tuple(tests)].append(kind)
    groups = []
    for names, kinds in shared.items():
        example, edit = min(found[kinds[0]].items(), key=lambda each: len(each[1].lines))
        groups.append(Group(list(names), kinds, example, edit))
    return sorted(groups, key=lambda group: (-len(group.tests), group.tests, group.edits))


def _title(group: Group) -> str:
    others = len(group.edits) - 1
    more = {0: "", 1: ", and 1 more change"}.get(others, f", and {others} more changes")
    return f"{_tests(len(group.tests))}: {group.edits[0]}{more}"


def _example(group: Group) -> list[str]:
    return [f"@@ {group.example}, {group.edit.where}", *group.edit.lines]


def _names(tests: list[str], most: int | None) -> list[str]:
    shown = tests[:most]
    return [f"  {name}" for name in (tests if shown == tests else [*shown, f"and {len(tests) - len(shown):,} more"])]


def _extremes(counts: Mapping[str, tuple[int, int]]) -> Iterator[str]:
    for word, sign in (("gained", 1), ("lost", -1)):
        names = sorted(
            (name for name in counts if _gain(counts[name]) * sign > 0), key=lambda name: -sign * _gain(counts[name])
        )
        if names:
            yield f"  {word} most, of {_tests(len(names))}:"
            yield from (f"    {_gain(counts[name]):>+6,}  {name}" for name in names[:_MOST_NAMES])


def _sum(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
    old, new = zip(*pairs, strict=True)
    return sum(old), sum(new)


def _gain(pair: tuple[int, int]) -> int:
    return pair[1] - pair[0]


def _change(pair: tuple[int, int]) -> str:
    share = f", {_gain(pair) / pair[0]:+.2%}" if pair[0] else ""
    return f"{pair[0]:,} -> {pair[1]:,} ({_gain(pair):+,}{share})"


def _tests(count: int) -> str:
    return "1 test" if count == 1 else f"{count:,} tests"
