"""Works out the edits that would make a failing test pass, by running it against a draft of its files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pytest_dxil.errors import InputError
from pytest_dxil.transcript import Step, Transcript, Verdict
from pytest_dxil.update import goldens as golden
from pytest_dxil.update import safety
from pytest_dxil.update.checker import Checker, read_arguments
from pytest_dxil.update.document import encode
from pytest_dxil.update.draft import Draft, Place, place_of
from pytest_dxil.update.generated.marked import FindGenerator
from pytest_dxil.update.python_checker import PythonChecker
from pytest_dxil.update.rewrite import rewrite

_FILECHECKS = {"filecheck": PythonChecker, "FileCheck": Checker}


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    """A failing test."""

    path: str
    roots: Sequence[str]
    """Only files below these folders are edited."""
    scratch: str
    """The folder of `%t`."""
    run: Callable[[dict[str, bytes]], Transcript]
    """Goes on after a mismatch. It takes contents that stand in for files."""
    find_generator: FindGenerator


@dataclass(frozen=True, slots=True)
class _Comparison:
    line: int
    history: Sequence[Step]
    """The run's steps, up to and with this one."""

    @property
    def step(self) -> Step:
        return self.history[-1]

    def read(self, operand: str) -> bytes | None:
        path = self.step.stdin_path if operand == "-" else operand
        if path:
            return (self.step.compared or {}).get(os.path.normpath(os.path.join(self.step.cwd, path)))
        return self.history[-2].stdout if self.step.piped else b""


def propose(subject: Subject, draft: Draft) -> None:
    """Edit the draft, unless the test passes now. Raise InputError with the reason if there is no safe edit."""
    _Proposal(subject, draft).complete()


class _Proposal:
    def __init__(self, subject: Subject, draft: Draft) -> None:
        self._subject = subject
        self._draft = draft
        self._edited_for: dict[Place, int] = {}
        folders = (os.path.dirname(subject.path), subject.scratch, *subject.roots)
        self._folders = [folder for folder in folders if folder.count(os.sep) > 1]

    def complete(self) -> None:
        while True:
            transcript = self._subject.run(self._draft.overlay)
            if transcript.verdict in (Verdict.PASS, Verdict.FLAKYPASS):
                break
            comparisons = list(self._comparisons(transcript))
            edits = (self._update(comparison, comparisons) for comparison in comparisons)
            if not any(edits):
                if not self._draft.changes:
                    raise InputError("it does not fail in a FileCheck or diff command that an edit could satisfy")
                break  # What still fails read the files on disk, not the draft.
        for path, new in self._draft.changes.items():
            old = self._draft.originals[path] or b""
            safety.refuse_errors(old, new)
            if path not in self._draft.goldens:
                safety.refuse_changed_script(old, new)
                safety.refuse_lost_exclusions(old, new)

    def _comparisons(self, transcript: Transcript) -> Iterator[_Comparison]:
        if transcript.error:
            raise transcript.error
        if transcript.verdict != Verdict.FAIL:
            raise InputError(f"when it is run past its first mismatch, its verdict is {transcript.verdict.value}")
        steps = transcript.steps
        done = 0
        for line in transcript.lines:
            for step in line.steps:
                done += 1
                is_comparison = safety.name_of(step) in (*_FILECHECKS, "diff") and "not" not in step.prefix
                if line.exit_code and step.status and not (is_comparison and step.exit_code > 0):
                    cause = safety.describe_failure(step) if step.exit_code else f"{safety.name_of(step)} did not fail"
                    raise InputError(cause, self._subject.path, line.line)
                if is_comparison and (line.exit_code or not step.exit_code):
                    yield _Comparison(line.line, steps[:done])

    def _update(self, comparison: _Comparison, comparisons: Sequence[_Comparison]) -> bool:
        if safety.name_of(comparison.step) == "diff":
            return bool(comparison.step.exit_code) and self._update_golden(comparison)
        found = self._checker(comparison)
        if found is None or (comparison.step.check and not comparison.step.exit_code):
            return False
        checker, place = found
        text = self._draft.read(place)
        if (not comparison.step.exit_code and place.path not in self._draft.changes) or not checker.mismatches(text):
            return False
        self._claim(place, comparison)
        others = (self._checker(other) for other in comparisons if safety.name_of(other.step) in _FILECHECKS)
        checkers = [other[0] for other in others if other and other[1] == place]
        with self._faults_in(place):
            self._draft.write(place, rewrite(text, checkers, self._folders, self._subject.find_generator))
        return True

    def _checker(self, comparison: _Comparison) -> tuple[Checker, Place] | None:
        step = comparison.step
        options, operands = read_arguments(step.argv[1:])
        if not operands:
            return None
        path = step.check.check_file if step.check else os.path.join(step.cwd, operands[0])
        # FileCheck reads no input if the checks have a fault, as they do before any are written.
        output = (step.check and step.check.input) or comparison.read(dict(options).get("input-file") or "-") or b""
        checker = _FILECHECKS[safety.name_of(step)](comparison.line, comparison.history, output)
        return checker, place_of(os.path.normpath(path), comparison.history)

    def _claim(self, place: Place, comparison: _Comparison) -> None:
        """Each place is edited once, which also ends the search."""
        if not self._is_users(place.path):
            cause = f"{place.path} is made by the test or is outside the suite, so it is not edited"
        elif place not in self._edited_for:
            self._edited_for[place] = len(comparison.history)
            return
        elif self._edited_for[place] == len(comparison.history) or safety.name_of(comparison.step) != "diff":
            cause = "its output is not the same from run to run"
        else:
            cause = "two RUN lines compare different outputs with one golden"
        raise InputError(cause, self._subject.path, comparison.line)

    def _is_users(self, path: str) -> bool:
        inside = any(path.startswith(os.path.join(root, "")) for root in self._subject.roots)
        return path == self._subject.path or (inside and not path.startswith(self._subject.scratch + os.sep))

    def _update_golden(self, comparison: _Comparison) -> bool:
        step, subject = comparison.step, self._subject
        options, operands = golden.split_arguments(step.argv)
        paths = [os.path.normpath(os.path.join(step.cwd, operand)) for operand in operands]
        readers = (earlier for earlier in comparison.history if safety.name_of(earlier) not in ("diff", "split-file"))
        used = {subject.path}.union(*map(Step.named_files, readers))
        places = {
            index: place
            for index, path in enumerate(paths)
            if operands[index] != "-" and path not in used
            and self._is_users((place := place_of(path, comparison.history)).path)
        }  # fmt: skip
        if len(paths) != 2 or len(places) != 1 or any(map(os.path.isdir, paths)):
            cause = "diff must compare the output with one golden: a file of the suite that no other command uses"
            raise InputError(cause, subject.path, comparison.line)
        if source := safety.failed_source(comparison.history):
            raise InputError(safety.describe_failure(source), subject.path, comparison.line)
        [(index, place)] = places.items()
        if not (actual := comparison.read(operands[1 - index])):
            raise InputError(safety.EMPTY_OUTPUT, subject.path, comparison.line)
        with self._faults_in(place):
            old = self._draft.read(place)
            new = golden.updated_golden(old, actual, options)
            if new == old and (place.path in self._draft.changes or self._draft.originals[place.path] is not None):
                return False
            if any(encode(folder) in new and encode(folder) not in old for folder in self._folders):
                raise InputError("the output has a path of this machine, so the golden would fail on any other")
            self._claim(place, comparison)
            self._draft.write(place, new)
        if place.section is None:
            self._draft.goldens.add(place.path)
        return True

    @contextlib.contextmanager
    def _faults_in(self, place: Place) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if error.path:
                raise
            line = error.line and error.line + self._draft.first_line(place) - 1
            raise InputError(error.cause, place.path, line) from None
