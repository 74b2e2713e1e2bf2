"""`--lit-compare` and `--lit-compare-html`: runs each test with another compiler too, and reports what differs."""

from __future__ import annotations

import os
import time
from typing import Any

import pytest

from pytest_dxil.dxc.locate import DEMO
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.note import Note
from pytest_dxil.features.compare.other import Other
from pytest_dxil.features.shard.stored import write_report
from pytest_dxil.plugin.features.compare_runs import Rival
from pytest_dxil.plugin.run.feature import Feature, notes_of
from pytest_dxil.plugin.run.items import LitItem
from pytest_dxil.transcript import Transcript


class Compare(Feature):
    reads_output = True

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        given: str | None = config.option.lit_compare
        if not given:
            raise pytest.UsageError("--lit-compare-html needs --lit-compare, with a folder of tools or a DXC library")
        path = os.path.abspath(config.invocation_params.dir / os.path.expanduser(given))
        try:
            self._rival = Rival(config, Other(given if given == DEMO else path), given)
        except InputError as error:
            raise pytest.UsageError(f"--lit-compare: {error}") from None
        config.add_cleanup(self._rival.close)
        self._reports_here = not hasattr(config, "workerinput") and not config.getoption("collectonly")
        self._start = 0.0
        self._notes: dict[str, Any] = {}
        self._lines: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._reports_here and (error := self._rival.library_error()):  # It must not cost the user a whole run.
            raise pytest.UsageError(f"--lit-compare: {error}")

    def before_run(self, item: LitItem) -> None:
        self._start = time.monotonic()

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        item.notes["comparison"] = self._rival.compare(item, transcript, time.monotonic() - self._start).to_json()
        return transcript

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._reports_here and (note := notes_of(report).get("comparison")):
            self._notes[report.nodeid] = note

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._reports_here:
            return
        from pytest_dxil.features.compare.summary import Summary

        summary = Summary({name: Note.from_json(note) for name, note in self._notes.items()})
        self._lines = summary.lines(verbose=self.config.get_verbosity() > 0)
        if name := self.config.option.lit_compare_html:
            path = str(self.config.invocation_params.dir / name)
            try:
                write_report(path, summary.html().encode(errors="replace"))
                self._lines.append(f"wrote {path}")
            except InputError as error:
                self._lines.append(f"error: {error}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section(f"compared with {self.config.option.lit_compare}")
            for line in self._lines:
                terminalreporter.line(line, red=line.startswith("    -"), green=line.startswith("    +"))


FEATURE = Compare
