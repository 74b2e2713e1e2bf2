"""`--lit-mutate`."""

from __future__ import annotations

from typing import get_args

import pytest

from pytest_dxil.checks.mutants import Kind
from pytest_dxil.features.lint.mutation import Strength, Survivor, gravest, measure
from pytest_dxil.plugin.run.feature import Feature, notes_of
from pytest_dxil.plugin.run.items import LitItem
from pytest_dxil.report.text import shown_path, to_text
from pytest_dxil.transcript import Transcript, Verdict

_SHOWN_FINDINGS = 25


class Mutate(Feature):
    reads_output = True

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._reports_here = not hasattr(config, "workerinput")
        self._strength = Strength()
        self._tests = 0

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        has_passed = transcript.verdict in (Verdict.PASS, Verdict.FLAKYPASS)
        if has_passed and (strength := measure(transcript.path, transcript.steps)).tried:
            item.notes["mutants"] = strength.to_json()
        return transcript

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._reports_here and (notes := notes_of(report).get("mutants")):
            self._strength.add_json(notes)
            self._tests += 1

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._reports_here:
            terminalreporter.section("lit mutants")
            for line in self._findings() + self._score():
                terminalreporter.line(to_text(line.encode(errors="replace"), None))

    def _findings(self) -> list[str]:
        survivors = self._strength.survivors.values()
        shown = gravest(survivors, len(survivors) if self.config.get_verbosity() > 0 else _SHOWN_FINDINGS)
        lines = [f"{shown_path(each.path)}:{each.line}: {each.kind}: {_described(each)}" for each in shown]
        if more := len(survivors) - len(shown):
            lines.append(f"and {_counted(more, 'more CHECK line')}, which -v shows")
        return lines

    def _score(self) -> list[str]:
        tried, missed = self._strength.tried, self._strength.missed
        if not tried:
            return ["no score: no passing test matched a line with FileCheck"]
        caught = tried.total() - missed.total()
        kinds = (kind for kind in get_args(Kind) if tried[kind])
        by_kind = (f"{kind} {tried[kind] - missed[kind]:,} of {tried[kind]:,}" for kind in kinds)
        lines = [
            f"caught: {', '.join(by_kind)}",
            f"score {1000 * caught // tried.total() / 10:g}%: {caught:,} of {_counted(tried.total(), 'mutant')} "
            f"caught in {_counted(self._tests, 'test')}",
        ]
        if cut := self._strength.cut_short:
            lines.insert(0, f"{_counted(cut, 'FileCheck command')} took too much work to be tried to the end")
        return lines


def _described(survivor: Survivor) -> str:
    if survivor.kind == "line":
        return f"passes without `{survivor.right}`"
    beyond = ", as it does not match that part" * survivor.is_outside
    return f"passes on `{survivor.wrong}` in place of `{survivor.right}`{beyond}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


FEATURE = Mutate
