"""Works out the edits that would make a failing test pass, and tries them on copies of its files."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path

from pytest_dxil.errors import InputError
from pytest_dxil.features.update import guard, provenance, scripts
from pytest_dxil.features.update.comparison import Comparison, comparisons_in, is_comparison
from pytest_dxil.features.update.document import decode, encode
from pytest_dxil.features.update.draft import Draft, Place, read_if_present
from pytest_dxil.features.update.edit import Surroundings
from pytest_dxil.features.update.mending import Mending
from pytest_dxil.features.update.subject import Subject
from pytest_dxil.features.update.trial import Trials
from pytest_dxil.run.suite.moved import with_moved_paths
from pytest_dxil.transcript import Step, Transcript, Verdict

MAX_ROUNDS = 100
"""Of edits, each followed by a run."""

_CLOCK_LAG = 0.05
"""A file's time may be this many seconds behind `time.time()`."""


def has_passed(transcript: Transcript) -> bool:
    return transcript.verdict in (Verdict.PASS, Verdict.FLAKYPASS)


class Proposal:
    def __init__(
        self,
        subject: Subject,
        trials: Trials,
        pending: dict[str, bytes],
        started: float,
        is_established: Callable[[str], bool],
        *,
        afresh: bool,
    ) -> None:
        """`started` is the time at which the test's first run began."""
        self._subject = subject
        self._trials = trials
        self._pending = pending
        self._started = started
        self._is_established = is_established
        self._afresh = afresh
        self._on_copies = True
        self._last_trial: tuple[Draft, Transcript] | None = None
        self._test = Place(os.path.realpath(subject.path))
        self.first_run = trials.run(subject, pending, keep_going=True)
        steps = self.first_run.steps
        # A script starts in the folder that holds the one of `%t`.
        self._scratch = os.path.join(steps[0].cwd if steps else os.path.dirname(subject.path), "Output")
        folders = (os.path.dirname(subject.path), self._scratch, *subject.roots)
        real = {form for each in folders for form in (each, os.path.realpath(each)) if form.count(os.sep) > 1}
        self._folders = sorted({*real, *map(trials.place_of, real)})

    def best(self, new_name_of: Callable[[str], str | None]) -> Draft:
        """Return a safe draft with which the test passes, or else one with doubts, or raise InputError."""
        if has_passed(self.first_run) and not self._afresh:
            return Draft(self._pending)
        surroundings = Surroundings(self._folders, self._is_established, new_name_of)
        try:
            return self._best(surroundings)
        except InputError:
            if not (self._on_copies and self._last_trial and self._is_copys_fault(*self._last_trial)):
                raise
        self._on_copies = False
        return self._best(surroundings)

    def _is_copys_fault(self, draft: Draft, trial: Transcript) -> bool:
        """Whether a trial failed because its checks tell where the test is, or for want of a file beside the copy."""
        if has_passed(trial):
            return False
        if self._course_of(trial) == self._course_of(self.first_run):
            return any(self._trials.is_named_in(output) for output in self._outputs_of(trial))
        unedited = {path: draft.originals[path] or b"" for path in draft.changes}
        copied = self._trials.run(self._subject, {**self._pending, **unedited}, keep_going=True)
        return self._course_of(copied) != self._course_of(self.first_run)

    def _outputs_of(self, transcript: Transcript) -> list[str]:
        return [decode(output) for each in comparisons_in(transcript) for output in each.outputs(self._is_made)]

    def _course_of(self, transcript: Transcript) -> tuple[list[int], list[str]]:
        statuses = [step.status for step in transcript.steps if not is_comparison(step)]
        return statuses, list(map(self._trials.original_of, self._outputs_of(transcript)))

    def _run(self, draft: Draft) -> Transcript:
        if not draft.changes:
            return self.first_run
        trial = self._trials.run(self._subject, draft.overlay, keep_going=True, on_copies=self._on_copies)
        self._last_trial = draft, trial
        return trial

    def _best(self, surroundings: Surroundings) -> Draft:
        doubtful, refusals = [], []
        # Each may make a draft's first edit, and our own edits do the rest.
        for start in (self._extract_again, self._run_script, self._call_updaters, None):
            draft = Draft(self._pending)
            try:
                if start and not start(draft):
                    continue
                self._complete(draft, surroundings, afresh=self._afresh and not start)
                guard.check_draft(draft, self._is_users, self._folders)
            except InputError as error:
                if start == self._extract_again:
                    raise
                refusals.append(error)
                continue
            if not draft.doubts:
                return draft
            doubtful.append(draft)
        if doubtful:
            return doubtful[0]
        *others, ours = refusals
        also = "".join(f" (and before that: {each.cause})" for each in others if each.cause != ours.cause)
        raise InputError(ours.cause + also, ours.path, ours.line)

    def _complete(self, draft: Draft, surroundings: Surroundings, afresh: bool) -> None:
        mending = Mending(self._subject, draft, surroundings, self._is_users, self._is_made, self._trials.original_of)
        transcript = self._run(draft)
        for _ in range(MAX_ROUNDS):
            if has_passed(transcript) and not afresh:
                return
            if not mending.edit(transcript, afresh=afresh) and has_passed(transcript):
                return
            transcript = self._run(draft)
        raise InputError(f"it still fails after {MAX_ROUNDS} edits")

    def _is_users(self, path: str) -> bool:
        real = Path(os.path.realpath(path))
        is_inside = any(real.is_relative_to(os.path.realpath(root)) for root in self._subject.roots)
        return is_inside and not real.is_relative_to(os.path.realpath(self._scratch))

    def _is_made(self, path: str) -> bool:
        if Path(path).is_relative_to(self._scratch):
            return True
        is_new = os.path.isfile(path) and os.path.getmtime(path) >= self._started - _CLOCK_LAG
        return is_new and os.path.realpath(path) != self._test.path

    @functools.cached_property
    def _comparisons(self) -> list[Comparison]:
        return list(comparisons_in(self.first_run))

    def _check_first_run(self) -> None:
        """For edits whose author we cannot watch, nothing that went wrong may be a crash."""
        if self.first_run.error:
            raise self.first_run.error
        for line in self.first_run.lines:
            for step in line.steps if line.exit_code else ():
                if step.crash:
                    raise InputError(provenance.describe_failure(step), self._subject.path, line.line)
        for comparison in self._comparisons:
            if comparison.step.exit_code:
                guard.check_output(comparison, self._is_made)

    def _extract_again(self, draft: Draft) -> bool:
        if has_passed(self.first_run) or (new := self._subject.extracted_again(draft.read(self._test))) is None:
            return False
        self._check_first_run()
        draft.write(self._test, new)
        return True

    def _run_script(self, draft: Draft) -> bool:
        old = draft.read(self._test)
        if not (script := scripts.script_for(self._subject, old)):
            return False
        self._check_first_run()
        guard.check_file(self._test.path)
        new = scripts.run_script(script, self._subject, old, self.first_run.steps, self._trials)
        if new == old and not has_passed(self.first_run):
            raise InputError(f"{os.path.basename(script)} changes nothing")
        draft.write(self._test, new)
        self._doubt_dropped_checks(draft, old, new)
        return True

    def _doubt_dropped_checks(self, draft: Draft, old: bytes, new: bytes) -> None:
        found = (each.checker(self._is_made) for each in self._comparisons)
        checkers = [each[0] for each in found if each and each[1] == self._test]
        doubts = scripts.dropped_checks(old, new, checkers)
        draft.doubts += [dataclasses.replace(doubt, path=self._test.path) for doubt in doubts]

    def _call_updaters(self, draft: Draft) -> bool:
        failed = next((line for line in self.first_run.lines if line.exit_code and line.steps), None)
        if not (failed and self._subject.has_updaters):
            return False
        self._check_first_run()
        step = next((each for each in reversed(failed.steps) if each.status), failed.steps[-1])
        named = {self._subject.path}.union(*map(Step.named_files, self.first_run.steps))
        files = {path: draft.read(Place(os.path.realpath(path))) for path in named if self._may_edit(path)}
        with self._trials.copies(files) as copies:
            moved = functools.partial(with_moved_paths, moved=copies)
            stdout, stderr = (
                encode(moved(self._trials.original_of(decode(each)))) for each in (step.stdout, step.stderr)
            )
            step = dataclasses.replace(step, argv=tuple(map(moved, step.argv)), stdout=stdout, stderr=stderr)
            commands = [moved(line.text) for line in self.first_run.lines]
            self._subject.call_updaters(step, commands, copies.get(self._subject.path, self._subject.path))
            edited = {path: read_if_present(copy) or b"" for path, copy in copies.items()}
        for path, new in edited.items():
            if new != files[path]:
                place = Place(os.path.realpath(path))
                draft.write(place, new, by_hand_from=files[path])
                draft.by_config.add(place.path)
                if place == self._test:
                    self._doubt_dropped_checks(draft, files[path], new)
        sources = [each for each in failed.steps[:-1] if each.status and provenance.has_failed(each)]
        if draft.changes and sources:
            raise InputError(provenance.describe_failure(sources[0]), self._subject.path, failed.line)
        return bool(draft.changes)

    def _may_edit(self, path: str) -> bool:
        return os.path.isfile(path) and (path == self._subject.path or self._is_users(path))
