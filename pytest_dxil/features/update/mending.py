"""Our own edits of a draft, for one run that fails: of its check files, its goldens and its expected diagnostics."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from pytest_dxil.checks import CheckGenerator
from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Test
from pytest_dxil.features.update import goldens, never_allowed, scripts
from pytest_dxil.features.update.comparisons import Checker, Comparison, has_failed, is_comparison
from pytest_dxil.features.update.draft import Document, Draft, Place, line_before_edit, place_of
from pytest_dxil.features.update.generated.entry import is_generated, regenerate
from pytest_dxil.features.update.generated.generators import BUILT_IN
from pytest_dxil.features.update.generated.marked import FindGenerator, find_marker
from pytest_dxil.features.update.handwritten import verify, verify_reports
from pytest_dxil.features.update.handwritten.repair import refusal_for, repair
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import RunLine, Step, Transcript, Verdict

_TURNS = 2
"""For one check file or golden. The output may name lines of the test, which the first edit has moved."""


class Mending:
    def __init__(self, test: Test, draft: Draft, folders: Sequence[str], is_users: Callable[[str], bool]) -> None:
        """`folders` are those of this machine, which no expectation may name."""
        self._test, self._draft, self._folders, self._is_users = test, draft, folders, is_users
        self._turns: dict[Place, int] = defaultdict(int)
        self._verify_texts: dict[Place, set[verify.Written]] = defaultdict(set)
        self.by_script: set[Place] = set()
        """The files whose generated checks a script of the tree has written, so that our generators do not."""

    def edit(self, run: Transcript, comparisons: Sequence[Comparison], *, afresh: bool) -> bool:
        """Return whether the draft has changed. Raise InputError if the run fails in a way that no edit may mend."""
        if run.error:
            raise run.error
        if run.verdict not in (Verdict.FAIL, Verdict.PASS, Verdict.FLAKYPASS):
            raise InputError(f"when it is run past its first mismatch, its verdict is {run.verdict.value}")
        before = dict(self._draft.changes)
        if failed := _first_other_failure(run):
            self._mend_command(run, comparisons, *failed)
        else:
            self._mend_comparisons(comparisons, afresh)
        return self._draft.changes != before

    def _mend_command(self, run: Transcript, comparisons: Sequence[Comparison], line: RunLine, step: Step) -> None:
        if step.exit_code and not step.crash:
            if report := verify_reports.read_report(step):
                return self._update_diagnostics(report, run, line, step)
            # DXC's harness, and a shell without `pipefail`, check the errors of a command that needs no `not`.
            if is_comparison(line.steps[-1]) and line.steps[-1].exit_code > 0:
                with contextlib.suppress(InputError):
                    return self._mend_comparisons(comparisons, afresh=False)
        if self._draft.changes and step.checks:
            cause = "it still fails with the edit"
        else:
            cause = never_allowed.describe_failure(step) if step.exit_code else f"{step.name} did not fail"
        raise InputError(cause, self._test.path, line.line)

    def _mend_comparisons(self, comparisons: Sequence[Comparison], afresh: bool) -> None:
        by_file: dict[Place, list[Comparison]] = defaultdict(list)
        for comparison in comparisons:
            if comparison.check_file:
                by_file[comparison.check_file].append(comparison)
        self._update_goldens([each for each in comparisons if each.is_diff])
        for place, readers in by_file.items():
            self._update_checks(place, readers, afresh)

    def _update_diagnostics(self, report: verify_reports.Report, run: Transcript, line: RunLine, step: Step) -> None:
        if source := next((each for each in run.sources_of(step) if each.crash), None):
            raise InputError(never_allowed.describe_failure(source), self._test.path, line.line)
        if report.ignored and report.missing:
            report = self._with_ignored_diagnostics(report, line)
        for path, part in report.by_file().items():
            place = place_of(path, run.steps)
            if not (self._is_users(place.path) and os.path.isfile(place.path)):
                cause = f"the diagnostics of {path} have changed, which is made by the test or is outside the suite"
                raise InputError(cause, self._test.path, line.line)
            with self._faults_in(place):
                text, first = self._draft.read(place), self._draft.first_line(place) - 1
                _refuse_to_edit_by_hand(text)
                new = verify.mend(text, part, self._folders, self._verify_texts[place])
                self._draft.write(place, new, by_hand_from=text)
            self._draft.diagnostics[place.path] += [(first + at, said) for at, said in part.lines()]

    def _with_ignored_diagnostics(self, report: verify_reports.Report, line: RunLine) -> verify_reports.Report:
        """Run the line again without the option that hides them. Otherwise a reworded message would seem gone."""
        path = os.path.realpath(self._test.path)
        document = Document(self._draft.read(Place(path)))
        for index in range(line.line - 1, len(document.lines)):
            document.replace(index, verify_reports.IGNORING.sub("", document.lines[index]))
            if not document.lines[index].rstrip().endswith("\\"):
                break
        run = self._test.run(Variant(files={**self._draft.changes, path: document.to_bytes()}, keep_going=True))
        steps = (step for each in run.lines if each.line == line.line for step in each.steps)
        full = next(filter(None, map(verify_reports.read_report, steps)), None)
        if not full or full.ignored:
            cause = "the tool is told to ignore unexpected diagnostics, so a new wording cannot be seen"
            raise InputError(cause, self._test.path, line.line)
        return dataclasses.replace(report, unexpected=full.unexpected)

    def _update_checks(self, place: Place, comparisons: Sequence[Comparison], afresh: bool) -> None:
        text = self._draft.read(place)
        afresh = afresh and is_generated(text) and self._is_users(place.path)
        failing = [each for each in comparisons if afresh or (each.step.exit_code and each.checker.mismatches(text))]
        if not failing:
            return
        self._claim(place, failing[0])
        for comparison in failing:
            never_allowed.check_output(comparison, comparison.outputs)
        checkers = [each.checker for each in comparisons]
        with self._faults_in(place):
            find = None if place in self.by_script else self._find_generator
            generated, new = rewrite(text, checkers, self._folders, find, afresh=afresh)
            self._draft.write(place, new, by_hand_from=generated)

    def _find_generator(self, name: str) -> CheckGenerator | None:
        return self._test.hook("pytest_lit_check_generator", name=name) or BUILT_IN.get(name)

    def _claim(self, place: Place, comparison: Comparison) -> None:
        self._turns[place] += 1
        if not self._is_users(place.path):
            cause = f"{place.path} is made by the test or is outside the suite, so it is left alone"
        elif self._turns[place] > _TURNS:
            cause = "it still fails with the edit, which changes its output"
        else:
            return never_allowed.check_file(place.path)
        raise InputError(cause, self._test.path, comparison.line)

    def _update_goldens(self, comparisons: Sequence[Comparison]) -> None:
        found = []
        for comparison in comparisons:
            try:
                found.append((comparison, goldens.golden_of(comparison, self._draft, self._is_users)))
            except InputError as error:
                if comparison.step.exit_code:
                    raise InputError(error.cause, self._test.path, comparison.line) from None
        for comparison, golden in (each for each in found if each[0].step.exit_code):
            never_allowed.check_output(comparison, [golden.output])
            with self._faults_in(golden.place):
                old = self._draft.read(golden.place)
                if (new := goldens.updated_golden(old, golden.output, golden.options)) == old:
                    continue
                self._claim(golden.place, comparison)
                others = (other for _, other in found if other.place == golden.place and other is not golden)
                if any(goldens.updated_golden(new, other.output, other.options) != new for other in others):
                    raise InputError("two RUN lines compare different outputs with one golden")
                self._draft.write(golden.place, new)
            self._draft.goldens.add(golden.place)
            if source := next(filter(has_failed, comparison.sources), None):
                self._draft.doubts[golden.place.path] = f"a golden's new text comes from {source.name}, which failed"
            elif golden.is_input:
                self._draft.doubts[golden.place.path] = "a section changes that is both the golden and an input"

    @contextlib.contextmanager
    def _faults_in(self, place: Place) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if error.path:
                raise
            line = error.line and error.line + self._draft.first_line(place) - 1
            raise InputError(error.cause, place.path, line) from None


def rewrite(
    text: bytes,
    checkers: Sequence[Checker],
    folders: Sequence[str],
    find_generator: FindGenerator | None,
    *,
    afresh: bool = False,
) -> tuple[bytes, bytes]:
    """Return a check file with its generated checks updated, and then with the hand-written ones too."""
    regenerated = find_generator and regenerate(text, checkers, folders, find_generator, afresh=afresh)
    new = generated = regenerated or text
    is_all_ours = regenerated and find_marker(Document(text).lines)
    for checker in checkers:
        if checker.mismatches(new) and (checker.failed_source or not is_all_ours):
            _refuse_to_edit_by_hand(text)
            try:
                mended = repair(new, checker, folders)
            except InputError as error:
                header = None if regenerated else scripts.header_of(text)
                hint = f" ({header.name} wrote these checks)" if header else ""
                raise InputError(error.cause + hint, line=line_before_edit(text, new, error.line)) from None
            for other in (each for each in checkers if not set(each.prefixes).isdisjoint(checker.prefixes)):
                if other.mismatches(mended) and not other.mismatches(new):
                    lines = " and ".join(map(str, sorted((other.line, checker.line))))
                    raise InputError(f"the RUN lines at {lines} share checks but now differ: give each its own prefix")
            new = mended
    for mismatch in (each for checker in checkers for each in checker.mismatches(new)):
        where = f" at {Document(new).lines[mismatch.line - 1].strip()!r}" if mismatch.line else ""
        raise InputError(f"the new checks would not pass{where}: {refusal_for(mismatch).cause}")
    return generated, new


def _refuse_to_edit_by_hand(text: bytes) -> None:
    if (header := scripts.header_of(text)) and header.forbids_edits:
        raise InputError(header.refusal)


def _first_other_failure(run: Transcript) -> tuple[RunLine, Step] | None:
    """Return the first command that fails a RUN line and is no comparison."""
    failed = ((line, step) for line in run.lines if line.exit_code for step in line.steps if step.status)
    return next((each for each in failed if not (is_comparison(each[1]) and each[1].exit_code > 0)), None)
