"""`--lit-lint`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.features.lint import linter
from pytest_dxil.features.lint.findings import Finding, IniSilences
from pytest_dxil.filecheck.records import Dialect
from pytest_dxil.plugin import options
from pytest_dxil.plugin.collect.directories import HarnessDirectory, SuiteDirectory
from pytest_dxil.plugin.run.feature import Feature, notes_of
from pytest_dxil.plugin.run.items import HarnessItem, LitItem, ScriptItem
from pytest_dxil.report.text import shown_path, to_text
from pytest_dxil.run.suite.patches import loaded_configs
from pytest_dxil.transcript import Transcript, Verdict


class UncollectedItem(pytest.Item):
    """Carries the finding for a file that is no test, since under xdist only the workers see files."""

    def __init__(self, *, notes: linter.Notes, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.notes = {"lint": notes}

    def runtest(self) -> None:
        pytest.skip("it has RUN lines, but its suffix is not collected")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"lint of {self.path.name}"


class Lint(Feature):
    reads_output = True

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        try:
            self._silences = IniSilences(config.getini("lit_lint_ignore"), str(options.ini_folder(config)))
        except InputError as error:
            raise pytest.UsageError(f"lit_lint_ignore: {error}") from None
        self._linter = linter.Linter(
            config_sources=loaded_configs(),
            extra_features=config.getini("lit_lint_features"),
            dxc_source=options.path_setting(config, "dxc_source"),
        )
        self._reports_here = not hasattr(config, "workerinput")
        self._notes: list[linter.Notes] = []
        self._findings: list[Finding] = []
        self._linted: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._reports_here and self._linter.dxc_source:
            from pytest_dxil.dxil import load

            try:
                load(self._linter.dxc_source)
            except InputError as error:
                raise pytest.UsageError(str(error)) from None

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        if notes := self._lint(item, transcript):
            item.notes["lint"] = notes
        return transcript

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Without a run, the rules that read only the files still apply."""
        for item in session.items if self.config.getoption("collectonly") else ():
            if isinstance(item, LitItem):
                self._take(item.nodeid, self._lint(item, Transcript(str(item.path), Verdict.SKIPPED)))
            elif isinstance(item, UncollectedItem):
                self._take(item.nodeid, item.notes["lint"])

    def _lint(self, item: LitItem, transcript: Transcript) -> linter.Notes | None:
        if isinstance(item, HarnessItem):
            return self._linter.harness_test(transcript)
        if not (isinstance(item, ScriptItem) and item.listed is None and (outline := item.outline())):
            return None
        config = item.folder.config
        dialect: Dialect = "dxc" if getattr(config, "filecheck_dialect", None) == "dxc" else "llvm"
        return self._linter.script(transcript, outline, config.available_features, dialect)

    def extra_items(self, parent: pytest.Collector, path: str) -> list[pytest.Item]:
        suffixes = self._suffixes_in(parent.parent, path)
        if not suffixes or path.endswith(tuple(suffixes)):
            return []
        notes = linter.uncollected_file(path, suffixes)
        if not notes or all(map(self._silences.covers, linter.join([notes]))):
            return []
        return [UncollectedItem.from_parent(parent, name="lint", notes=notes)]

    def _suffixes_in(self, directory: Any, path: str) -> list[str]:
        """Return none where something other than its suffix decides whether a file is a test."""
        if isinstance(directory, HarnessDirectory):
            return [".hlsl", ".ll"] if not path.lower().endswith((".hlsl", ".ll")) else []
        if isinstance(directory, SuiteDirectory):
            folder = directory.home.folder
            is_plain = folder and folder.has_scripts and folder.lists_by_suffix and not folder.config.standalone_tests
            return list(folder.config.suffixes) if folder and is_plain else []
        is_excluded = not {"Output", *self.config.getini("lit_excludes")}.isdisjoint(Path(path).parts)
        return [] if is_excluded else self.config.getini("lit_suffixes")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._reports_here:
            self._take(report.nodeid, notes_of(report).get("lint"))

    def _take(self, test: str, notes: linter.Notes | None) -> None:
        if notes is not None:
            self._linted.add(test)
            if any(notes.values()):
                self._notes.append(notes)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._findings = [finding for finding in linter.join(self._notes) if not self._silences.covers(finding)]
        if self._findings and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._reports_here:
            return
        terminalreporter.section("lit lint", red=bool(self._findings))
        for path, line, rule, message, _ in self._findings:
            text = f"{shown_path(path)}:{line}: {rule.value}: {message}"
            terminalreporter.line(to_text(text.encode(errors="replace"), None))
        counts = Counter(finding.rule.value for finding in self._findings)
        by_rule = ", ".join(f"{count} {rule}" for rule, count in counts.most_common())
        total, files = len(self._findings), len(self._linted)
        summary = f"{total or 'no'} finding{'s' * (total != 1)} in {files} file{'s' * (files != 1)} read"
        terminalreporter.line(f"{summary}: {by_rule}" if by_rule else summary)


FEATURE = Lint
