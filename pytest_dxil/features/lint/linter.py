"""Applies every rule to one test, and joins the results of many."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_dxil.features.lint import check_lines, run_lines, vacuous
from pytest_dxil.features.lint.comments import find_comments, read_source
from pytest_dxil.features.lint.echoes import find_self_matches
from pytest_dxil.features.lint.features import find_unknown_features
from pytest_dxil.features.lint.findings import Finding, Rule, without_silenced
from pytest_dxil.features.lint.selection import Selection, read_selection
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.records import Dialect
from pytest_dxil.run.shell.syntax import ScriptLine
from pytest_dxil.run.suite.harness.lines import read_run_lines
from pytest_dxil.run.suite.run_lines import Outline
from pytest_dxil.transcript import Transcript

Notes = dict[str, Any]
"""One test's findings, and the prefixes that it selects in other files, as JSON."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Linter:
    config_sources: Sequence[str] = ()
    """The Python files that may define features."""
    extra_features: Sequence[str] = ()
    dxc_source: str | None = None

    def script(self, transcript: Transcript, outline: Outline, features: Collection[str], dialect: Dialect) -> Notes:
        test = _Test(transcript, dialect, self.dxc_source)
        test.apply_rules(outline.commands, outline.written)
        test.findings += run_lines.find_runs_after_end(test.path, test.text, outline)
        test.findings += run_lines.find_missing_tool(transcript, outline)
        conditions = [entry for entry in outline.conditions if not test.selects_ending(entry[1])]
        test.findings += find_unknown_features(
            test.path, conditions, features, self.config_sources, self.extra_features
        )
        return test.notes()

    def harness_test(self, transcript: Transcript) -> Notes:
        test = _Test(transcript, "dxc-harness", self.dxc_source)
        lines = read_run_lines(test.data)
        test.apply_rules([ScriptLine(line.line, line.text) for line in lines], [])
        test.findings += run_lines.find_runs_hidden_from_harness(
            test.path, test.comments, {line.line for line in lines}
        )
        return test.notes()


def uncollected_file(path: str, suffixes: Collection[str]) -> Notes | None:
    finding = run_lines.find_uncollected(path, suffixes)
    findings = without_silenced(path, _decode(read_source(path)), [finding]) if finding else []
    return _notes(findings, {}) if findings else None


def join(all_notes: Iterable[Notes]) -> list[Finding]:
    """Return each finding once, by file and line, without those that another test makes void."""
    findings: dict[tuple[str, int, str], Finding] = {}
    selected: set[tuple[str, str]] = set()
    for notes in all_notes:
        selected.update((path, prefix) for path, prefixes in notes["selects"].items() for prefix in prefixes)
        for path, line, rule, message, prefix in notes["findings"]:
            key = (path, line, message if rule == Rule.UNKNOWN_FEATURE else rule)
            findings.setdefault(key, Finding(path, line, Rule(rule), message, prefix))
    return sorted(finding for finding in findings.values() if (finding.path, finding.prefix) not in selected)


class _Test:
    def __init__(self, transcript: Transcript, dialect: Dialect, dxc_source: str | None) -> None:
        self.path = transcript.path
        self.data = read_source(self.path)
        self.text = _decode(self.data)
        self.comments = list(find_comments(self.text))
        self.findings: list[Finding] = []
        self._steps = transcript.steps
        self._dialect = next((step.check.dialect for step in self._steps if step.check), dialect)
        self._dxc_source = dxc_source
        self._selection = Selection()
        self._script = ""

    def apply_rules(self, commands: Sequence[ScriptLine], written: Sequence[str]) -> None:
        selection = self._selection = read_selection(self.path, self.text, commands, written)
        self._script = "\n".join(command.text for command in commands)
        for step in self._steps:
            if step.check and step.check.check_file == self.path:
                selection.prefixes.update(dict.fromkeys(step.check.prefixes))
        mistyped = list(run_lines.find_mistyped_keywords(self.path, self.comments, selection))
        explained = {finding.line for finding in mistyped}
        self.findings += mistyped
        self.findings += (f for f in self._check_file(self.path, self.data, selection) if f.line not in explained)
        self.findings += check_lines.find_keyword_prefixes(self.path, self.comments, selection)
        self.findings += check_lines.find_ambiguous_prefixes(self.path, self.comments, selection)
        self.findings += find_self_matches(self._steps)
        self.findings += vacuous.find_path_matches(self.path, self._steps)
        for path, prefixes in selection.elsewhere.items():
            findings = self._check_file(path, read_source(path), Selection(prefixes))
            # Tests that are not in this run may select the file's other prefixes.
            self.findings += (finding for finding in findings if finding.rule is not Rule.UNSELECTED_PREFIX)

    def selects_ending(self, keyword: str) -> bool:
        return any(prefix.endswith(keyword) for prefix in self._selection.prefixes)

    def notes(self) -> Notes:
        by_file: dict[str, list[Finding]] = {self.path: []}
        for finding in self.findings:
            by_file.setdefault(finding.path if finding.path in self._selection.elsewhere else self.path, []).append(
                finding
            )
        texts = {path: self.text if path == self.path else _decode(read_source(path)) for path in by_file}
        kept = [finding for path, found in by_file.items() for finding in without_silenced(path, texts[path], found)]
        return _notes(kept, {path: list(prefixes) for path, prefixes in self._selection.elsewhere.items()})

    def _check_file(self, path: str, data: bytes, selection: Selection) -> Iterator[Finding]:
        live = list_directives(data, list(selection.prefixes), dialect=self._dialect) if selection.prefixes else []
        taken = {directive.line for directive in live}
        comments = self.comments if path == self.path else find_comments(_decode(data))
        passed_over = [comment for comment in comments if comment.line not in taken]
        yield from check_lines.find_slips(path, passed_over, selection, self._dialect)
        yield from vacuous.find_wildcards(path, live, data)
        if self._dialect != "llvm":
            yield from vacuous.find_undefined_variables(path, live, self._script)
        if calls := [directive for directive in live if b"dx.op." in directive.pattern]:
            from pytest_dxil.features.lint.opcodes import find_wrong_opcodes

            yield from find_wrong_opcodes(path, calls, self.data, self._dxc_source)


def _notes(findings: Sequence[Finding], selects: dict[str, list[str]]) -> Notes:
    rows = [[path, line, rule.value, message, prefix] for path, line, rule, message, prefix in findings]
    return {"findings": rows, "selects": selects}


def _decode(data: bytes) -> str:
    return data.decode(errors="replace")
