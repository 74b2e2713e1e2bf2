"""The updater's part in a run: proposes edits for each test that fails, and at the end writes, lists and asks."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Collection, Iterator, Mapping

from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Feature, Settings, Summary, Test
from pytest_dxil.features.update import never_allowed
from pytest_dxil.features.update.checkout import Checkout
from pytest_dxil.features.update.edits import Edit, Note, digest, hunks_between
from pytest_dxil.features.update.needs_review import edits_of
from pytest_dxil.features.update.proposal import Proposal, has_passed, may_have_generated_checks
from pytest_dxil.features.update.review import Group, Review, groups_of
from pytest_dxil.features.update.review_screen import Screen, as_text
from pytest_dxil.features.update.sharing import Readers
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.report.text import counted
from pytest_dxil.transcript import Transcript, Verdict

_LONGEST_QUESTION = 160


class Update(Feature[Note]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._ids = {each for ids in settings.get("lit_accept") for each in ids.split(",")}
        self._writes, self._afresh = not settings.get("lit_update_diff"), settings.get("lit_regenerate")
        self._root = os.path.realpath(settings.root if settings.command == "pytest" else os.curdir)
        self._readers = Readers(settings.tests)

    def _is_accepted(self, edit: Edit) -> bool:
        return "all" in self._ids or not self._ids.isdisjoint((edit.group, edit.id))

    def observe(self, test: Test, transcript: Transcript) -> Note | None:
        try:
            is_stale = self._afresh and has_passed(transcript) and may_have_generated_checks(test, transcript)
            return self._propose(test, transcript) if transcript.verdict.is_failure or is_stale else None
        except InputError as error:
            is_obvious = not error.line and error.path and os.path.realpath(error.path) == os.path.realpath(test.path)
            path = error.path and _relative(error.path, self._root)
            return Note(refusal=error.cause if is_obvious else str(InputError(error.cause, path, error.line)))
        except (LimitExceeded, TimeoutError) as error:
            return Note(refusal=str(error) or "it ran out of time")
        except OSError as error:
            return Note(refusal=f"{error.filename}: {error.strerror}")

    def _propose(self, test: Test, transcript: Transcript) -> Note | None:
        if transcript.verdict != Verdict.FAIL and not has_passed(transcript):
            raise InputError(f"its verdict is {transcript.verdict.value}, which no new expectation would change")
        if not transcript.steps:
            raise transcript.error or InputError("it ran no FileCheck or diff command of its own")
        proposal = Proposal(test, transcript, self.settings.shared_folder(), afresh=self._afresh)
        draft = proposal.draft
        if not draft.changes:
            return None
        originals = {path: draft.originals[path] or b"" for path in draft.changes}
        sharing = self._readers.check(test, proposal.first_run, originals, draft.changes)
        edits = list(edits_of(draft, proposal.comparisons, lambda path: _relative(path, self._root)))
        is_taken = self._writes and all(self._is_accepted(edit) for edit in edits if edit.question)
        if is_taken and has_passed(proposal.last_run) and not sharing.is_contested:
            test.report(proposal.last_run)
        seen = {_relative(path, self._root): digest(old) for path, old in originals.items()}
        return Note(edits, seen, proposal.is_proven, sharing.readers)

    def note_of_file(self, path: str, old: bytes, new: bytes) -> Note:
        """Return the note for an item that makes a whole file itself. Raises InputError if that is not to be edited."""
        never_allowed.check_file(path)
        name = _relative(path, self._root)
        return Note([Edit(name, tuple(hunks_between(old, new)))], {name: digest(old)}, is_proven=True)

    def summarize(self, notes: Mapping[str, Note]) -> Summary:
        self._checkout = checkout = Checkout(self._root, notes, self.settings.rerun, writes=self._writes)
        checkout.take(self._is_accepted)
        groups = groups_of(checkout.waiting())
        refusals = {test: note.refusal for test, note in notes.items() if note.refusal} | checkout.refusals
        lines = [*self._lines_of(checkout.changes, refusals)]
        if not self.settings.get("lit_review"):
            lines += [line for group in groups for line in self._listed(group)]
            if groups:
                lines.append("pytest --lit-review shows each with its output and asks; --lit-accept=ID writes one")
        known = {each for note in notes.values() for edit in note.edits for each in (edit.group, edit.id)}
        lines += [f"--lit-accept: this run has no edit {each}" for each in sorted(self._ids - known - {"all"})]
        title = f"{self._verb} {counted(len(checkout.changes), 'file')}"
        return Summary(title, lines or ["nothing to write"], fails=bool(checkout.refusals))

    @property
    def _verb(self) -> str:
        return "updated" if self._writes else "would update"

    def _shown(self, name: str) -> str:
        return _relative(self._checkout.path_of(name), os.path.realpath(os.curdir))

    def _lines_of(self, files: Collection[str], refusals: Mapping[str, str]) -> Iterator[str]:
        for name in sorted(files):
            yield as_text(f"{self._verb} {self._shown(name)} ({self._checkout.size_of(name)})")
        for test, reason in sorted(refusals.items()):
            yield as_text(f"not updated {test}: {reason}")

    def _listed(self, group: Group) -> Iterator[str]:
        def place(edit: Edit) -> str:
            return f"{self._shown(edit.path)}:{edit.line}"

        places = [*map(place, group.examples()), *(["..."] if len(group.edits) > 3 else [])]
        question = as_text(group.question, _LONGEST_QUESTION)
        yield as_text(f"to review {group.id} {question}, {group.size}: {', '.join(places)}")
        if self.settings.verbose:
            yield from (as_text(f"  {edit.id} {place(edit)}") for edit in group.edits)

    def finish(self, notes: Mapping[str, Note]) -> Collection[str]:
        checkout, terminal = self._checkout, self.settings.terminal
        assert terminal
        if self.settings.get("lit_review") and (groups := groups_of(checkout.waiting())):
            review, changes, refused = Review(groups), dict(checkout.changes), set(checkout.refusals)
            with contextlib.suppress(KeyboardInterrupt):
                Screen(review, checkout.originals.get, self._shown).run(terminal)
            checkout.take(lambda edit: self._is_accepted(edit) or review.answers.get(edit.id) == "accept")
            terminal.section(review.tally)
            files = [name for name, content in checkout.changes.items() if content != changes.get(name)]
            left = groups_of(each for each in checkout.waiting() if review.answers.get(each[1].id) != "reject")
            refusals = {test: why for test, why in checkout.refusals.items() if test not in refused}
            for line in (*self._lines_of(files, refusals), *(line for group in left for line in self._listed(group))):
                terminal.line(line)
        if not self._writes:
            with terminal.taken():
                sys.stdout.flush()
                sys.stdout.buffer.writelines(checkout.patch_of(name, self._shown(name)) for name in checkout.changes)
                sys.stdout.buffer.flush()
        return () if checkout.refusals else checkout.passing


def _relative(path: str, folder: str) -> str:
    path = os.path.realpath(path)
    is_reachable = os.path.splitdrive(folder)[0] == os.path.splitdrive(path)[0]
    return (os.path.relpath(path, folder) if is_reachable else path).replace(os.sep, "/")


FEATURE = Update
