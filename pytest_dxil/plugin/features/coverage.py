"""`--dxil-coverage` and `--dxil-coverage-html`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.dxil import load
from pytest_dxil.errors import InputError
from pytest_dxil.features.coverage import notes, summarize
from pytest_dxil.files import write_atomically
from pytest_dxil.plugin.options import path_setting
from pytest_dxil.plugin.run.feature import Feature, notes_of

if TYPE_CHECKING:
    from pytest_dxil.plugin.run.items import LitItem
    from pytest_dxil.transcript import Transcript


class Coverage(Feature):
    reads_output = True

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._reports_here = not hasattr(config, "workerinput") and not config.getoption("collectonly")
        self._dxc_source = path_setting(config, "dxc_source")
        self._notes: dict[str, Any] = {}
        self._lines: list[str] = []

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        item.notes["coverage"] = notes.take(item.nodeid, transcript)
        return transcript

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._reports_here:
            try:
                load(self._dxc_source)  # A bad checkout must not cost the user a whole run.
            except InputError as error:
                raise pytest.UsageError(str(error)) from None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._reports_here and (note := notes_of(report).get("coverage")):
            self._notes[report.nodeid] = note

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._reports_here:
            return
        summary = summarize(self._notes.values(), self._dxc_source)
        self._lines = summary.lines(verbose=self.config.get_verbosity() > 0)
        if name := self.config.getoption("dxil_coverage_html"):
            path = self.config.invocation_params.dir / name
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, summary.html().encode(errors="replace"))
                self._lines.append(f"wrote {path}")
            except OSError as error:
                self._lines.append(f"error: {path}: cannot write it: {error.strerror}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section("DXIL coverage")
            for line in self._lines:
                terminalreporter.line(line)


FEATURE = Coverage
