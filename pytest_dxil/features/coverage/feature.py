"""Notes what each test reached. That needs no database, so a worker never loads one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from pytest_dxil.dxil import load
from pytest_dxil.dxil.calls import distinct_calls
from pytest_dxil.features.coverage.totals import Reached, Totals
from pytest_dxil.features.feature import Feature, Summary, Test
from pytest_dxil.transcript import Step, Transcript

MAX_ITEMS = 2000
_MAX_MESSAGE_BYTES = 1000
_OPTIMIZERS = ("opt", "dxopt")
_VALIDATOR_SPOKE = re.compile(rb"alidation (?:errors|failed)")
# Not in a comment or in metadata, which may quote the test's own CHECK lines.
_ERROR = re.compile(rb"^(?![ \t]*(?:[!;]|//))[^\n]{0,2000}?\berror: ([^\r\n]+)", re.MULTILINE)


class Coverage(Feature[Reached]):
    reads_output = True

    def check(self) -> None:
        load(self.settings.path("dxc_source"))

    def observe(self, test: Test, transcript: Transcript) -> Reached:
        steps = transcript.steps
        # A set, since FileCheck's input is mostly the output of the step before it.
        outputs = {text for step in steps for text in _outputs(step) if text}
        calls = {call for text in outputs for call in distinct_calls(text)}
        passes = {name for step in steps if _program(step) in _OPTIMIZERS for name in _pass_names(step)}
        errors = {error for text in outputs if _VALIDATOR_SPOKE.search(text) for error in _ERROR.findall(text)}
        messages = {error[:_MAX_MESSAGE_BYTES].decode(errors="replace") for error in errors}
        return Reached(test.name, sorted(calls)[:MAX_ITEMS], sorted(passes)[:MAX_ITEMS], sorted(messages)[:MAX_ITEMS])

    def summarize(self, notes: Mapping[str, Reached]) -> Summary:
        totals = Totals(load(self.settings.path("dxc_source")), list(notes.values()))
        page = self.settings.path("dxil_coverage_html")
        return Summary(
            "DXIL coverage", totals.lines(self.settings.verbose), pages={page: totals.html()} if page else {}
        )


def _program(step: Step) -> str:
    return step.name.lower().removeprefix("%")


def _outputs(step: Step) -> tuple[bytes, ...]:
    if step.check:
        return (step.check.input,)
    return () if step.is_filecheck else (step.stdout, step.stderr)  # Its errors quote the CHECK lines.


def _pass_names(step: Step) -> Iterator[str]:
    words = list(step.argv[1:])
    if "-pf" in words[:-1]:
        words += _pass_file(os.path.join(step.cwd, words[words.index("-pf") + 1]))
    return (word.lstrip("-").partition(",")[0] for word in words if word.startswith("-"))


def _pass_file(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return [line.strip() for line in file]
    except OSError:  # The test has removed it, or failed for want of it.
        return []


FEATURE = Coverage
