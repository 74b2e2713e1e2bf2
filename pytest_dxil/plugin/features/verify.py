"""`--lit-verify`: runs each test again with the real executables, and fails it on any difference."""

from __future__ import annotations

import os

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.plugin.run.feature import Feature, notes_of
from pytest_dxil.plugin.run.items import LitItem, ScriptItem
from pytest_dxil.report.comparison import Observations, differing, observe, show_difference
from pytest_dxil.run.suite.percent_t import owned_by
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Transcript, Verdict

_REPEATS = 3
"""More runs of the real executables, to see whether they differ from themselves."""
_MOST_SHOWN = 2


class Verify(Feature):
    records = True

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._results: dict[str, list[str]] = {"same": [], "varies": [], "differs": []}

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        if not (isinstance(item, ScriptItem) and transcript.lines):
            return transcript
        ours, real = _observe(item, transcript), _observe(item, item.run(Variant(spawn_all=True, record=True)))
        names = differing(ours, real)
        item.notes["verify"] = "varies" if names else "same"
        for _ in range(_REPEATS):
            if names:
                varying = differing(real, _observe(item, item.run(Variant(spawn_all=True, record=True))))
                names = [name for name in names if name not in varying]
        if not names:
            return transcript
        item.notes["verify"] = "differs"
        shown = [line for name in names[:_MOST_SHOWN] for line in show_difference(name, ours.get(name), real.get(name))]
        error = InputError("\n".join(["the shortcuts and the real executables disagree", *shown]), transcript.path)
        return Transcript(transcript.path, Verdict.UNRESOLVED, error=error)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := notes_of(report).get("verify"):
            self._results[result].append(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        same, varies, differs = self._results.values()
        terminalreporter.section("shortcuts against the real executables")
        for name in sorted(varies):
            terminalreporter.line(f"varies by itself: {name}")
        for name in sorted(differs):
            terminalreporter.line(f"differs: {name}", red=True)
        terminalreporter.line(f"{len(same)} the same, {len(differs)} differ, {len(varies)} vary from run to run")


def _observe(item: ScriptItem, transcript: Transcript) -> Observations:
    folder = item.folder
    output = os.path.join(folder.exec_path, "Output")
    written = [os.path.join(output, name) for name in owned_by(output, folder.source_path, item.name)]
    # A script that goes to bash is one step.
    return observe(transcript, written, by_step=not folder.config.test_format.execute_external)


FEATURE = Verify
