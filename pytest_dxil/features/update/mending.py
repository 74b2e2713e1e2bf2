"""Our own edits of a draft: one for each run that fails, of a check file, a golden or a test's diagnostics."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from pytest_dxil.errors import InputError
from pytest_dxil.features.update import goldens, guard, provenance
from pytest_dxil.features.update.comparison import Comparison, comparisons_in, is_comparison
from pytest_dxil.features.update.diagnostics import verify, verify_reports
from pytest_dxil.features.update.document import line_before_edit
from pytest_dxil.features.update.draft import Draft, Place, place_of
from pytest_dxil.features.update.edit import Doubt, Edit, Surroundings
from pytest_dxil.features.update.generated.entry import is_generated
from pytest_dxil.features.update.rewrite import rewrite
from pytest_dxil.features.update.subject import Subject
from pytest_dxil.transcript import RunLine, Step, Transcript, Verdict


class Mending:
    def __init__(
        self,
        subject: Subject,
        draft: Draft,
        surroundings: Surroundings,
        is_users: Callable[[str], bool],
        is_made: provenance.IsMade,
        original_of: Callable[[str], str],
    ) -> None:
        """`original_of` takes the path of a copy, as a tool reports it."""
        self._subject = subject
        self._draft = draft
        self._surroundings = surroundings
        self._is_users = is_users
        self._is_made = is_made
        self._original_of = original_of
        self._edited_for: dict[Place, int] = {}
        self._regenerated: set[Place] = set()
        self._has_moved_lines = False
        self._verify_texts: dict[Place, set[verify.Written]] = defaultdict(set)

    def edit(self, transcript: Transcript, *, afresh: bool) -> bool:
        """Return False if the run passes and needs no edit. Raise InputError if it fails and there is none."""
        if transcript.error:
            raise transcript.error
        if transcript.verdict not in (Verdict.FAIL, Verdict.PASS, Verdict.FLAKYPASS):
            raise InputError(f"when it is run past its first mismatch, its verdict is {transcript.verdict.value}")
        if not (failed := _first_other_failure(transcript)):
            return self._mend_comparisons(transcript, afresh)
        line, history = failed
        step = history[-1]
        if step.exit_code and not step.crash:
            if self._update_diagnostics(history, line.line):
                return True
            # DXC's harness, and a shell without `pipefail`, check the errors of a command that needs no `not`.
            if is_comparison(line.steps[-1]) and line.steps[-1].exit_code > 0:
                with contextlib.suppress(InputError):
                    return self._mend_comparisons(transcript, afresh=False)
        if self._draft.changes and step.name in ("grep", "cmp", "test"):
            cause = "it still fails with the edit"
        else:
            cause = provenance.describe_failure(step) if step.exit_code else f"{step.name} did not fail"
        raise InputError(cause, self._subject.path, line.line)

    def _mend_comparisons(self, transcript: Transcript, afresh: bool) -> bool:
        comparisons = list(comparisons_in(transcript))
        if afresh and any(self._update_checks(each, comparisons, afresh=True) for each in comparisons):
            return True
        if transcript.verdict != Verdict.FAIL:
            return False
        for comparison in (each for each in comparisons if each.step.exit_code):
            if self._update_golden(comparison) if comparison.is_diff else self._update_checks(comparison, comparisons):
                return True
        if self._draft.changes:
            raise InputError("it still fails with the edit", self._subject.path, transcript.lines[-1].line)
        raise InputError("it does not fail in a FileCheck or diff command that an edit could satisfy")

    def _update_diagnostics(self, history: Sequence[Step], line: int) -> bool:
        report = verify_reports.read_report(history[-1], self._original_of)
        if report is None:
            return False
        if source := provenance.source_among(history, lambda step: step.crash, self._is_made):
            raise InputError(provenance.describe_failure(source), self._subject.path, line)
        for path, part in report.by_file().items():
            place = place_of(path, history)
            if not (self._is_users(place.path) and os.path.isfile(place.path)):
                cause = f"the diagnostics of {path} have changed, which is made by the test or is outside the suite"
                raise InputError(cause, self._subject.path, line)
            with self._faults_in(place):
                text = self._draft.read(place)
                self._take(place, text, verify.mend(text, part, self._surroundings.folders, self._verify_texts[place]))
        return True

    def _update_checks(self, comparison: Comparison, comparisons: Sequence[Comparison], afresh: bool = False) -> bool:
        if not (found := comparison.checker(self._is_made)):
            return False
        place = found[1]
        text = self._draft.read(place)
        afresh = afresh and is_generated(text) and place not in self._regenerated and self._is_users(place.path)
        if not (afresh or (comparison.step.exit_code and found[0].mismatches(text))):
            return False
        self._claim(place, comparison)
        checkers = []
        for other in comparisons:
            if (found := other.checker(self._is_made)) and found[1] == place:
                checkers.append(found[0])
                if afresh or found[0].mismatches(text):
                    guard.check_output(other, self._is_made)
        with self._faults_in(place):
            edit = rewrite(text, checkers, self._surroundings, self._subject.find_generator, afresh=afresh)
            self._take(place, text, edit)
        if afresh:
            self._regenerated.add(place)
        if edit.text.count(b"\n") != text.count(b"\n") and not self._has_moved_lines:
            # The output may name lines of the test, which have moved: it has one more turn.
            self._has_moved_lines = True
            del self._edited_for[place]
        return edit.text != text

    def _take(self, place: Place, text: bytes, edit: Edit) -> None:
        draft = self._draft
        before, first = draft.changes.get(place.path), draft.first_line(place)
        for doubt in edit.doubts:
            line = doubt.line and doubt.line + first - 1
            line = line_before_edit(draft.originals[place.path] or b"", before, line) if before else line
            draft.doubts.append(dataclasses.replace(doubt, path=place.path, line=line))
        draft.renames |= edit.renames
        draft.write(place, edit.text, by_hand_from=edit.generated or text)

    def _claim(self, place: Place, comparison: Comparison) -> None:
        """Each place is edited once, which also ends the search."""
        if not self._is_users(place.path):
            cause = f"{place.path} is made by the test or is outside the suite, so it is left alone"
        elif place not in self._edited_for:
            guard.check_file(place.path)
            self._edited_for[place] = len(comparison.history)
            return
        elif self._edited_for[place] == len(comparison.history) or not comparison.is_diff:
            cause = "it still fails with the edit: its output is not the same from run to run"
        else:
            cause = "two RUN lines compare different outputs with one golden"
        raise InputError(cause, self._subject.path, comparison.line)

    def _update_golden(self, comparison: Comparison) -> bool:
        options, operands = goldens.split_arguments(comparison.step.argv)
        index, place = self._golden_among(operands, comparison)
        guard.check_output(comparison, self._is_made)
        if (actual := comparison.read(operands[1 - index])) is None:
            raise InputError(f"the test did not write {operands[1 - index]}", self._subject.path, comparison.line)
        with self._faults_in(place):
            old = self._draft.read(place)
            new = goldens.updated_golden(old, actual, options)
            if new == old:
                return False
            self._claim(place, comparison)
            self._draft.write(place, new)
        if source := provenance.source_among(comparison.history, provenance.has_failed, self._is_made):
            why = f"the new text comes from a command that failed: {' '.join(source.argv)[:80]}"
            self._draft.doubts.append(Doubt(why, path=place.path))
        if place.section is None:
            self._draft.goldens.add(place.path)
        return True

    def _golden_among(self, operands: Sequence[str], comparison: Comparison) -> tuple[int, Place]:
        readers = (each for each in comparison.history if each.name not in ("diff", "split-file"))
        used = {self._subject.path}.union(*map(Step.named_files, readers))
        paths = list(map(comparison.path_of, operands))
        unused = {
            index: place_of(path, comparison.history)
            for index, path in enumerate(paths)
            if operands[index] != "-" and path not in used
        }
        ours = [(index, place) for index, place in unused.items() if self._is_users(place.path)]
        if len(paths) == 2 and len(ours) == 1 and not any(map(os.path.isdir, paths)):
            return ours[0]
        cause = "diff must compare the output with one golden: a file of the suite that no other command uses"
        if outside := [place.path for index, place in unused.items() if not (ours or self._is_made(paths[index]))]:
            cause = f"{outside[0]} is outside the suite, so it is left alone"
        raise InputError(cause, self._subject.path, comparison.line)

    @contextlib.contextmanager
    def _faults_in(self, place: Place) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if error.path:
                raise
            line = error.line and error.line + self._draft.first_line(place) - 1
            raise InputError(error.cause, place.path, line) from None


def _first_other_failure(transcript: Transcript) -> tuple[RunLine, Sequence[Step]] | None:
    """Return the first failing RUN line in which more than a comparison fails, and the run's steps up to that."""
    done = 0
    for line in transcript.lines:
        for step in line.steps:
            done += 1
            if line.exit_code and step.status and not (is_comparison(step) and step.exit_code > 0):
                return line, transcript.steps[:done]
    return None
