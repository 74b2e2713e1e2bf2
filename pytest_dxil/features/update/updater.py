"""Takes a failing test from proposals, through the guard, to its files."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_dxil.errors import InputError
from pytest_dxil.features.update.comparison import comparisons_in, is_comparison
from pytest_dxil.features.update.draft import Draft, read_if_present
from pytest_dxil.features.update.generated.entry import is_generated
from pytest_dxil.features.update.judgement import Judgement
from pytest_dxil.features.update.learning import Learner, Testimony
from pytest_dxil.features.update.ledger import Ledger, written
from pytest_dxil.features.update.proposal import Proposal, has_passed
from pytest_dxil.features.update.provenance import is_in_output_folder
from pytest_dxil.features.update.scripts import script_for
from pytest_dxil.features.update.sharing import Readers
from pytest_dxil.features.update.subject import Subject
from pytest_dxil.features.update.trial import Trials
from pytest_dxil.transcript import Step, Transcript, Verdict

_WORDS_ASKED = 6
"""Of those that one test misses, to learn whether they were renamed."""


@dataclass(frozen=True, slots=True)
class Updated:
    rerun: Transcript | None
    """The run that passed on the user's files. None if nothing was written."""


@dataclass(frozen=True, kw_only=True)
class Updater:
    ledger: Ledger
    scratch: str
    tests: Sequence[Subject]
    """All that were collected."""
    writes: bool
    afresh: bool
    """Generated checks are written again though they pass."""
    accepts: Callable[[Judgement], bool]

    def update(
        self, subject: Subject, transcript: Transcript, started: float, note: Callable[[Draft], None]
    ) -> Updated | Judgement:
        """Raise InputError with the reason if no edit is allowed. `note` is told of a draft that was taken."""
        if transcript.verdict != Verdict.FAIL and not has_passed(transcript):
            raise InputError(f"its verdict is {transcript.verdict.value}, which no new expectation would change")
        if not transcript.steps:
            raise transcript.error or InputError("it ran no FileCheck or diff command of its own")
        named = {subject.path}.union(*map(Step.named_files, transcript.steps))
        if has_passed(transcript) and not _may_have_generated_checks(subject, transcript):
            return Updated(None)
        draft = None
        if not self.ledger.any_tried(named):
            try:
                draft = self._propose(subject, {}, started)
                named.update(draft.originals)
            except InputError:
                if not self.ledger.any_tried(named):
                    raise
        with contextlib.ExitStack() as turn:
            turn.enter_context(self.ledger.lock)
            # Another test may have edited the files, and then what we saw of them is out of date.
            if draft is None or self.ledger.any_tried(named):
                draft = self._propose(subject, {} if self.writes else self.ledger.latest(named), started)
            elif not draft.changes and not has_passed(transcript):
                raise InputError("it passes when it is run again, so its output is not the same from run to run")
            if not draft.changes and has_passed(transcript):
                return Updated(None)
            relying = self._tests_that_rely_on(subject, draft)
            if draft.doubts and not self.accepts(judgement := Judgement.of(subject.name, draft)):
                return judgement
            for path in draft.changes:
                self.ledger.mark_tried(path, draft.originals[path])
            is_private = all(set(self._collected.of(path)) == {subject} for path in draft.changes)
            release = turn.close if is_private else lambda: None
            rerun = self._write(subject, draft, relying, release) if self.writes else None
            note(draft)
            return Updated(rerun)

    @functools.cached_property
    def _trials(self) -> Trials:
        return Trials(self.ledger, self.scratch)

    @functools.cached_property
    def _learner(self) -> Learner:
        return Learner(self.ledger, self.tests, self._testimony)

    def _proposal(self, subject: Subject, pending: dict[str, bytes], started: float) -> Proposal:
        is_established = functools.cache(functools.partial(self._learner.is_established, subject))
        return Proposal(subject, self._trials, pending, started, is_established, afresh=self.afresh)

    def _propose(self, subject: Subject, pending: dict[str, bytes], started: float) -> Draft:
        proposal = self._proposal(subject, pending, started)
        missed: dict[str, None] = {}
        try:
            first: Draft | InputError = proposal.best(missed.setdefault)
        except InputError as error:
            first = error
        if isinstance(first, InputError) or first.doubts:
            names = {word: self._learner.new_name_of(word, subject) for word in list(missed)[:_WORDS_ASKED]}
            if any(names.values()):
                with contextlib.suppress(InputError):
                    return proposal.best(names.get)
        if isinstance(first, InputError):
            raise first
        return first

    def _testimony(self, witness: Subject) -> Testimony:
        """A witness that this run has updated already is asked about its old text."""
        path = os.path.realpath(witness.path)
        pending = {path: self.ledger.before_the_run(path)}
        proposal = self._proposal(witness, pending, time.time())
        comparisons = comparisons_in(proposal.first_run)
        output = b"\n".join(each for found in comparisons for each in found.outputs(is_in_output_folder))
        with contextlib.suppress(InputError):
            return Testimony(proposal.best(lambda word: None).renames, output)
        return Testimony(set(), output)

    @functools.cached_property
    def _collected(self) -> Readers:
        return Readers(self.tests)

    @functools.cached_property
    def _uncollected(self) -> dict[str, Readers]:
        """By the folder of their suite."""
        return {}

    def _tests_that_rely_on(self, subject: Subject, draft: Draft) -> list[Subject]:
        """Return the other tests that read the files and pass. Refuse a draft that would fail one."""
        readers = []
        for path in draft.changes:
            readers += self._collected.of(path)
            if path != os.path.realpath(subject.path):
                if subject.roots[0] not in self._uncollected:
                    self._uncollected[subject.roots[0]] = Readers(self._not_collected(subject))
                readers += self._uncollected[subject.roots[0]].of(path)
        others = (each for each in dict.fromkeys(readers) if each is not subject)
        relying = [each for each in others if not self._trials.run(each, draft.pending).verdict.is_failure]
        self._refuse_to_break(relying, draft.overlay)
        return relying

    def _not_collected(self, subject: Subject) -> list[Subject]:
        collected = {test.path for test in self.tests}
        return [test for test in subject.tests_of_suite() if test.path not in collected]

    def _refuse_to_break(self, tests: Sequence[Subject], files: dict[str, bytes]) -> None:
        for test in tests:
            if self._trials.run(test, files).verdict.is_failure:
                raise InputError(f"the edit would make {test.name} fail, which reads the same file")

    def _write(
        self, subject: Subject, draft: Draft, relying: Sequence[Subject], release: Callable[[], None]
    ) -> Transcript:
        """The draft has passed on copies. A verdict is reported only for the files themselves."""
        with written(draft.changes, draft.originals) as keep:
            release()  # Other workers need not wait for a run whose files none of their tests reads.
            rerun = self._trials.run(subject, {})
            if not has_passed(rerun):
                line = rerun.lines[-1].line if rerun.lines else None
                raise InputError("it still fails with the edit, so that was taken back", subject.path, line)
            self._refuse_to_break(relying, {})
            keep()
        return rerun


def _may_have_generated_checks(subject: Subject, transcript: Transcript) -> bool:
    """Spares `--lit-regenerate` a second run of each hand-written test."""
    checks = (step for step in transcript.steps if is_comparison(step) and step.name != "diff")
    paths = {subject.path, *(path for step in checks for path in step.named_files() if os.path.isfile(path))}
    texts = (read_if_present(path) or b"" for path in paths)
    return any(is_generated(text) or script_for(subject, text) for text in texts)
