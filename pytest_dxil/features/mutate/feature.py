"""Measures each passing test, and sums up the score."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from pytest_dxil.checks.mutants import Kind
from pytest_dxil.features.feature import Feature, Summary, Test
from pytest_dxil.features.mutate.strength import Strength, Survivor, gravest, measure
from pytest_dxil.report.text import counted, one_line, shown_path
from pytest_dxil.transcript import Transcript, Verdict

_SHOWN_FINDINGS = 25


@dataclass(frozen=True)
class Mutants:
    tried: dict[str, int]
    missed: dict[str, int]
    survivors: list[Survivor]
    cut_short: int


class Mutate(Feature[Mutants]):
    reads_output = True

    def observe(self, test: Test, transcript: Transcript) -> Mutants | None:
        has_passed = transcript.verdict in (Verdict.PASS, Verdict.FLAKYPASS)
        if not (has_passed and (found := measure(transcript.path, transcript.steps)).tried):
            return None
        return Mutants(dict(found.tried), dict(found.missed), list(found.survivors.values()), found.cut_short)

    def summarize(self, notes: Mapping[str, Mutants]) -> Summary:
        strength = Strength(cut_short=sum(note.cut_short for note in notes.values()))
        for note in notes.values():
            strength.tried.update(note.tried)
            strength.missed.update(note.missed)
            for survivor in note.survivors:
                strength.add(survivor)
        lines = self._findings(strength) + self._score(strength, len(notes))
        return Summary("lit mutants", [one_line(line, None) for line in lines])

    def _findings(self, strength: Strength) -> list[str]:
        survivors = strength.survivors.values()
        shown = gravest(survivors, len(survivors) if self.settings.verbose else _SHOWN_FINDINGS)
        lines = [f"{shown_path(each.path)}:{each.line}: {each.kind}: {_described(each)}" for each in shown]
        if more := len(survivors) - len(shown):
            lines.append(f"and {counted(more, 'more CHECK line')}, which -v shows")
        return lines

    def _score(self, strength: Strength, tests: int) -> list[str]:
        tried, missed = strength.tried, strength.missed
        if not tried:
            return ["no score: no passing test matched a line with FileCheck"]
        caught = tried.total() - missed.total()
        kinds = (kind for kind in get_args(Kind) if tried[kind])
        by_kind = (f"{kind} {tried[kind] - missed[kind]:,} of {tried[kind]:,}" for kind in kinds)
        lines = [
            f"caught: {', '.join(by_kind)}",
            f"score {1000 * caught // tried.total() / 10:g}%: {caught:,} of {counted(tried.total(), 'mutant')} "
            f"caught in {counted(tests, 'test')}",
        ]
        if cut := strength.cut_short:
            lines.insert(0, f"{counted(cut, 'FileCheck command')} took too much work to be tried to the end")
        return lines


def _described(survivor: Survivor) -> str:
    if survivor.kind == "line":
        return f"passes without `{survivor.right}`"
    beyond = ", as it does not match that part" if survivor.is_outside else ""
    return f"passes on `{survivor.wrong}` in place of `{survivor.right}`{beyond}"


FEATURE = Mutate
