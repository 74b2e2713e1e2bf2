"""Measures how strong each passing test is, by damaging the lines of output that it matched, and sums up the score."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from rapidfuzz.distance import Postfix, Prefix

from pytest_dxil.checks.ir import type_names
from pytest_dxil.checks.mutants import Kind, Mutant, mutants_of
from pytest_dxil.features.feature import Feature, Summary, Test
from pytest_dxil.features.lint.comments import read_source
from pytest_dxil.features.lint.vacuous import passed_checks
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.records import CheckRun
from pytest_dxil.filecheck.replay import Claim, Replay
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.report.text import counted, one_line, shown_path
from pytest_dxil.transcript import Step, Transcript, Verdict

MAX_LINE_BYTES = 2000
"""A longer line is only dropped."""
MAX_SEARCHES = 20_000
"""Of directives in mutants, for one FileCheck command. Its later lines are then left out."""

_KINDS: tuple[Kind, ...] = get_args(Kind)
_WORD = re.compile(rb"\w")
_SHOWN = 160
_SHOWN_FINDINGS = 25


class Survivor(NamedTuple):
    """A mutant that passed. They sort with the gravest first."""

    is_outside: bool
    """The damage is in a part of the line that no directive matched, so the author may not care about it."""
    rank: int
    path: str
    line: int
    right: str
    wrong: str

    @property
    def kind(self) -> Kind:
        return _KINDS[self.rank]


@dataclass
class Strength:
    """The mutants of one test."""

    tried: dict[str, int] = field(default_factory=dict)
    missed: dict[str, int] = field(default_factory=dict)
    survivors: list[Survivor] = field(default_factory=list)
    """The gravest for each directive."""
    cut_short: int = 0
    """How many FileCheck commands reached a limit."""


def measure(test: str, steps: Sequence[Step]) -> Strength:
    strength = Strength()
    readers: dict[bytes, list[CheckRun]] = {}
    for check in passed_checks(steps):
        same = readers.setdefault(check.input, [])
        if not any((other.options, other.check_text) == (check.options, check.check_text) for other in same):
            same.append(check)
    for checks in readers.values():
        seen: set[int] = set()
        for check in checks:
            try:
                _measure(test, check, [other for other in checks if other is not check], seen, strength)
            except LimitExceeded:
                strength.cut_short += 1
    strength.survivors = _one_for_each_directive(strength.survivors)
    return strength


def _one_for_each_directive(survivors: Iterable[Survivor]) -> list[Survivor]:
    """Keep the gravest."""
    return list({(each.path, each.line): each for each in sorted(survivors, reverse=True)}.values())


def gravest(survivors: Iterable[Survivor], most: int) -> list[Survivor]:
    """Return up to `most`. Each file, each text of a line and each kind gets a turn before any gets a second."""
    earlier: Counter[str] = Counter()
    kinds: Counter[tuple[bool, int, int]] = Counter()

    def turn(survivor: Survivor) -> tuple[bool, int, int]:
        earlier.update((survivor.path, survivor.right))
        repeats = max(earlier[survivor.path], earlier[survivor.right])
        kinds[kind := (survivor.is_outside, repeats, survivor.rank)] += 1
        return survivor.is_outside, repeats, kinds[kind]

    return sorted(sorted(sorted(survivors), key=turn)[:most])


def _measure(test: str, check: CheckRun, others: Sequence[CheckRun], seen: set[int], strength: Strength) -> None:
    """Try the mutants of one FileCheck command. The `others` read the same output, so they may catch one too."""
    replay = Replay(check.options, check.check_text, check.input)
    path, offset = _origin(check, test)
    types = type_names(_decode(check.input)) if b" = type " in check.input else set()
    for number, line, claims in replay.matched_lines():
        if replay.searches > MAX_SEARCHES:
            raise LimitExceeded
        if number in seen or not _WORD.search(line):
            continue
        seen.add(number)
        text = _decode(line)
        for mutant in mutants_of(text, types) if len(line) <= MAX_LINE_BYTES else [Mutant("line", None)]:
            wrong = None if mutant.text is None else mutant.text.encode(errors="surrogateescape")
            strength.tried[mutant.kind] = strength.tried.get(mutant.kind, 0) + 1
            if replay.accepts(wrong) and all(_pass(others, number, wrong, replay)):
                strength.missed[mutant.kind] = strength.missed.get(mutant.kind, 0) + 1
                claim = claims[0] if wrong is None else _claim_of_damage(line, wrong, claims)
                rank, place = _KINDS.index(mutant.kind), (claim or claims[-1]).line + offset
                strength.survivors.append(Survivor(not claim, rank, path, place, _shown(line), _shown(wrong or b"")))


def _origin(check: CheckRun, test: str) -> tuple[str, int]:
    """Checks that `split-file` took from the test are reported there. Return the file, and what to add to a line."""
    text = check.check_text.lstrip(b"\r\n")
    if check.check_file == test or (at := (source := read_source(test)).find(text)) < 0:
        return check.check_file, 0
    return test, source.count(b"\n", 0, at) - check.check_text.count(b"\n", 0, len(check.check_text) - len(text))


def _pass(checks: Sequence[CheckRun], number: int, wrong: bytes | None, replay: Replay) -> Iterator[bool]:
    for check in checks:
        lines = check.input.split(b"\n", number)
        lines[number - 1 : number] = [] if wrong is None else [wrong]
        replay.searches += check.check_text.count(b"\n")
        yield not driver.recheck(check.options, check.check_text, b"\n".join(lines)).exit_code


def _claim_of_damage(right: bytes, wrong: bytes, claims: Sequence[Claim]) -> Claim | None:
    start = Prefix.similarity(right, wrong)
    end = len(right) - Postfix.similarity(right[start:], wrong[start:])
    return next((claim for claim in claims if claim.start <= max(end - 1, start) and start < claim.end), None)


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _shown(line: bytes) -> str:
    text = " ".join(line[: 4 * _SHOWN].decode(errors="backslashreplace").split())
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."


class Mutate(Feature[Strength]):
    reads_output = True

    def observe(self, test: Test, transcript: Transcript) -> Strength | None:
        has_passed = transcript.verdict in (Verdict.PASS, Verdict.FLAKYPASS)
        return found if has_passed and (found := measure(transcript.path, transcript.steps)).tried else None

    def summarize(self, notes: Mapping[str, Strength]) -> Summary:
        survivors = _one_for_each_directive(each for note in notes.values() for each in note.survivors)
        lines = self._findings(survivors) + self._score(notes.values())
        return Summary("lit mutants", [one_line(line, None) for line in lines])

    def _findings(self, survivors: Sequence[Survivor]) -> list[str]:
        shown = gravest(survivors, len(survivors) if self.settings.verbose else _SHOWN_FINDINGS)
        lines = [f"{shown_path(each.path)}:{each.line}: {each.kind}: {_described(each)}" for each in shown]
        if more := len(survivors) - len(shown):
            lines.append(f"and {counted(more, 'more CHECK line')}, which -v shows")
        return lines

    def _score(self, notes: Collection[Strength]) -> list[str]:
        tried = sum((Counter(note.tried) for note in notes), Counter[str]())
        missed = sum((Counter(note.missed) for note in notes), Counter[str]())
        if not tried:
            return ["no score: no passing test matched a line with FileCheck"]
        caught = tried.total() - missed.total()
        kinds = (kind for kind in _KINDS if tried[kind])
        by_kind = (f"{kind} {tried[kind] - missed[kind]:,} of {tried[kind]:,}" for kind in kinds)
        lines = [
            f"caught: {', '.join(by_kind)}",
            f"score {1000 * caught // tried.total() / 10:g}%: {caught:,} of {counted(tried.total(), 'mutant')} "
            f"caught in {counted(len(notes), 'test')}",
        ]
        if cut := sum(note.cut_short for note in notes):
            lines.insert(0, f"{counted(cut, 'FileCheck command')} took too much work to be tried to the end")
        return lines


def _described(survivor: Survivor) -> str:
    if survivor.kind == "line":
        return f"passes without `{survivor.right}`"
    beyond = ", as it does not match that part" if survivor.is_outside else ""
    return f"passes on `{survivor.wrong}` in place of `{survivor.right}`{beyond}"


FEATURE = Mutate
