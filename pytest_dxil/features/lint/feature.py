"""Applies every rule to each test, and joins the findings of all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Feature, Settings, Summary, Test
from pytest_dxil.features.lint import check_lines, run_lines, vacuous
from pytest_dxil.features.lint.comments import find_comments, read_source
from pytest_dxil.features.lint.conditions import find_unknown_features
from pytest_dxil.features.lint.findings import Finding, IniSilences, Rule, without_silenced
from pytest_dxil.features.lint.selection import SelectedPrefixes, read_selection
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.records import Dialect
from pytest_dxil.report.text import counted, shown_path, to_text
from pytest_dxil.run.shell.syntax import ScriptLine
from pytest_dxil.run.suite.harness.lines import read_run_lines
from pytest_dxil.run.suite.patches import loaded_configs
from pytest_dxil.transcript import Transcript, Verdict


@dataclass(frozen=True)
class Linted:
    findings: list[Finding]
    selects: dict[str, list[str]] = field(default_factory=dict)
    """The prefixes that the test selects in other files."""


class Lint(Feature[Linted]):
    reads_output = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        try:
            self._silences = IniSilences(settings.get("lit_lint_ignore"), settings.root)
        except InputError as error:
            raise InputError(f"lit_lint_ignore: {error}") from None
        self._configs = loaded_configs()
        self._dxc_source = settings.path("dxc_source")

    def check(self) -> None:
        if self._dxc_source:
            from pytest_dxil.dxil import load

            load(self._dxc_source)

    def inspect(self, test: Test) -> Linted | None:
        return self.observe(test, Transcript(test.path, Verdict.SKIPPED))

    def inspect_file(self, path: str, suffixes: Sequence[str]) -> Linted | None:
        finding = run_lines.find_uncollected(path, suffixes)
        findings = without_silenced(path, _decode(read_source(path)), [finding]) if finding else []
        return None if all(map(self._silences.covers, findings)) else Linted(findings)

    def observe(self, test: Test, transcript: Transcript) -> Linted | None:
        if test.kind == "harness":
            file = _File(transcript, "dxc-harness", self._dxc_source)
            lines = read_run_lines(file.data)
            file.apply_rules([ScriptLine(line.line, line.text) for line in lines], [])
            file.findings += run_lines.find_runs_hidden_from_harness(file.path, file.comments, {n.line for n in lines})
            return file.linted()
        if not (outline := test.outline()):
            return None
        config = test.config
        dialect: Dialect = "dxc" if getattr(config, "filecheck_dialect", None) == "dxc" else "llvm"
        file = _File(transcript, dialect, self._dxc_source)
        file.apply_rules(outline.commands, outline.written)
        file.findings += run_lines.find_runs_after_end(file.path, file.text, outline)
        file.findings += run_lines.find_missing_tool(transcript, outline)
        if not config.test_format.execute_external:
            file.findings += run_lines.find_shell_variables(file.path, outline.commands, config.environment)
        if not file.selection.may_select_any:
            file.findings += run_lines.find_unverified(file.path, file.text, outline.commands)
        conditions = [entry for entry in outline.conditions if not file.selects_ending(entry[1])]
        known = self.settings.get("lit_lint_features")
        file.findings += find_unknown_features(file.path, conditions, config.available_features, self._configs, known)
        return file.linted()

    def summarize(self, notes: Mapping[str, Linted]) -> Summary:
        findings = [finding for finding in _joined(notes.values()) if not self._silences.covers(finding)]
        lines = [f"{shown_path(each.path)}:{each.line}: {each.rule.value}: {each.message}" for each in findings]
        counts = Counter(finding.rule.value for finding in findings)
        by_rule = ", ".join(f"{count} {rule}" for rule, count in counts.most_common())
        found = counted(len(findings), "finding") if findings else "no findings"
        total = f"{found} in {counted(len(notes), 'file')} read"
        lines.append(f"{total}: {by_rule}" if by_rule else total)
        return Summary("lit lint", [to_text(line.encode(errors="replace"), None) for line in lines], bool(findings))


def _joined(notes: Iterable[Linted]) -> list[Finding]:
    """Return each finding once, by file and line, without those that another test makes void."""
    findings: dict[tuple[str, int, str], Finding] = {}
    selected: set[tuple[str, str]] = set()
    for note in notes:
        selected.update((path, prefix) for path, prefixes in note.selects.items() for prefix in prefixes)
        for each in note.findings:
            findings.setdefault(
                (each.path, each.line, each.message if each.rule is Rule.UNKNOWN_FEATURE else each.rule), each
            )
    return sorted(finding for finding in findings.values() if (finding.path, finding.prefix) not in selected)


class _File:
    """One test, and the findings so far."""

    def __init__(self, transcript: Transcript, dialect: Dialect, dxc_source: str | None) -> None:
        self.path = transcript.path
        self.data = read_source(self.path)
        self.text = _decode(self.data)
        self.comments = list(find_comments(self.text))
        self.findings: list[Finding] = []
        self._steps = transcript.steps
        self._dialect = next((step.check.dialect for step in self._steps if step.check), dialect)
        self._dxc_source = dxc_source
        self.selection = SelectedPrefixes()
        self._script = ""

    def apply_rules(self, commands: Sequence[ScriptLine], written: Sequence[str]) -> None:
        selection = self.selection = read_selection(self.path, self.text, commands, written)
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
        self.findings += vacuous.find_self_matches(self._steps)
        self.findings += vacuous.find_path_matches(self.path, self._steps)
        for path, prefixes in selection.elsewhere.items():
            findings = self._check_file(path, read_source(path), SelectedPrefixes(prefixes))
            # Tests that are not in this run may select the file's other prefixes.
            self.findings += (finding for finding in findings if finding.rule is not Rule.UNSELECTED_PREFIX)

    def selects_ending(self, keyword: str) -> bool:
        return any(prefix.endswith(keyword) for prefix in self.selection.prefixes)

    def linted(self) -> Linted:
        elsewhere = self.selection.elsewhere
        kept = without_silenced(self.path, self.text, (each for each in self.findings if each.path not in elsewhere))
        for path in {each.path for each in self.findings}.intersection(elsewhere):
            kept += without_silenced(path, _decode(read_source(path)), (x for x in self.findings if x.path == path))
        return Linted(kept, {path: list(prefixes) for path, prefixes in elsewhere.items()})

    def _check_file(self, path: str, data: bytes, selection: SelectedPrefixes) -> Iterator[Finding]:
        live = list_directives(data, list(selection.prefixes), dialect=self._dialect) if selection.prefixes else []
        taken = {directive.line for directive in live}
        comments = self.comments if path == self.path else find_comments(_decode(data))
        passed_over = [comment for comment in comments if comment.line not in taken]
        yield from check_lines.find_slips(path, passed_over, selection, self._dialect)
        yield from vacuous.find_wildcards(path, live, data)
        if self._dialect != "llvm":
            yield from vacuous.find_undefined_variables(path, live, self._script)
        if calls := [directive for directive in live if b"dx.op." in directive.pattern]:
            yield from vacuous.find_wrong_opcodes(path, calls, self.data, self._dxc_source)


def _decode(data: bytes) -> str:
    return data.decode(errors="replace")


FEATURE = Lint
