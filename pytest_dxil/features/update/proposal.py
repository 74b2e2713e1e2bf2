"""Works out the edits that would make a test pass, and tries them on copies of its files. It writes nothing."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path

from pytest_dxil import user_files
from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Test
from pytest_dxil.features.update import needs_review, never_allowed, scripts
from pytest_dxil.features.update.comparisons import Comparison, comparisons_in, has_failed, is_comparison
from pytest_dxil.features.update.draft import Draft, Place, decode, encode
from pytest_dxil.features.update.generated.entry import is_generated
from pytest_dxil.features.update.mending import Mending
from pytest_dxil.files import Snapshot
from pytest_dxil.run.copies import Copies, paths_in, with_moved_paths
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Step, Transcript, Verdict

MAX_ROUNDS = 100
"""Of edits, each followed by a run."""


def has_passed(run: Transcript) -> bool:
    return run.verdict in (Verdict.PASS, Verdict.FLAKYPASS)


def may_have_generated_checks(test: Test, run: Transcript) -> bool:
    """Tell from its files alone, which spares `--lit-regenerate` a second run of each hand-written test."""
    paths = {test.path, *(each.check_file.path for each in comparisons_in(run) if each.check_file)}
    texts = (user_files.read(path) or b"" for path in paths)
    return any(is_generated(text) or scripts.header_of(text) for text in texts)


class Proposal:
    """Raises InputError with the reason if no edit is allowed."""

    def __init__(self, test: Test, reported: Transcript, scratch: str, *, afresh: bool) -> None:
        """`reported` is the test's normal run. With `afresh`, generated checks are written again though they pass."""
        self._test, self._scratch = test, scratch
        self._place = Place(os.path.realpath(test.path))
        self.draft = Draft()
        self.draft.read(self._place)  # Before the run, so that a save during it shows.
        named = Snapshot(set[str]().union(*map(Step.named_files, reported.steps)))
        self.first_run = self.last_run = self._run({})
        self._changed = named.changed() - {test.path, self._place.path}
        self._first_comparisons = self.comparisons = list(comparisons_in(self.first_run, self._changed))
        # A script starts in the folder that holds the one of `%t`.
        self._temporary = os.path.join(reported.steps[0].cwd, "Output")
        folders = (os.path.dirname(test.path), self._temporary, scratch, *test.roots)
        self._folders = sorted({form for x in folders for form in (x, os.path.realpath(x)) if form.count(os.sep) > 1})
        if has_passed(self.first_run) and not has_passed(reported):
            raise InputError("it passes when it is run again, so its output is not the same from run to run")
        places = {self._place, *(each.check_file for each in self._first_comparisons if each.check_file)}
        goldens = (
            content
            for each in self._first_comparisons
            for path, content in (each.step.compared or {}).items()
            if each.is_diff and not each.was_written(path)
        )
        expectations = [*map(self.draft.read, places), *goldens]
        self._unknown = never_allowed.unknown_option(self.first_run, self._first_comparisons, expectations)
        self._complete(afresh)
        never_allowed.check_draft(self.draft, self._is_users, self._folders)

    @property
    def is_proven(self) -> bool:
        """Whether the test has passed on copies, with the outputs that it has in place and no way round the copies."""
        if not has_passed(self.last_run) or _outputs(self.comparisons) != _outputs(self._first_comparisons):
            return False
        words = paths_in(line.text for line in self.first_run.lines)
        folders = {Path(os.path.realpath(word)) for word in words if os.path.isabs(word)}
        paths = list(map(Path, self.draft.changes))
        return not any(path.name in words or not folders.isdisjoint(path.parents) for path in paths)

    def _run(self, files: dict[str, bytes]) -> Transcript:
        return self._test.run(Variant(files=files, keep_going=True, record=True))

    def _complete(self, afresh: bool) -> None:
        mending = Mending(self._test, self.draft, self._folders, self._is_users)
        is_scripted = self._run_script(mending)
        if self._unknown:
            line, complaint = self._unknown
            if not (is_scripted and self.draft.changes):
                cause = f"the RUN line is at fault, so nothing is proposed: {complaint}"
                raise InputError(cause, self._test.path, line)
            self.draft.doubts[self._place.path] = (
                f"its script wrote new checks, but a RUN line is at fault: {complaint}"
            )
        if is_scripted or self._extract_again() or self._call_updaters():
            afresh = False
        if not self.draft.changes and not mending.edit(self.first_run, self._first_comparisons, afresh=afresh):
            if has_passed(self.first_run):
                return
            raise InputError("it does not fail in a FileCheck or diff command that an edit could satisfy")
        first_edit = dict(self.draft.changes)
        try:
            for _ in range(MAX_ROUNDS):
                self.last_run = self._run(dict(self.draft.changes))
                self.comparisons = list(comparisons_in(self.last_run, self._changed))
                if has_passed(self.last_run) or not mending.edit(self.last_run, self.comparisons, afresh=False):
                    break
            if not has_passed(self.last_run):
                raise InputError("it still fails with the edit", self._test.path, self.last_run.lines[-1].line)
        except InputError:
            if not self._tells_copies_apart(first_edit):
                raise
            self.draft.changes, self.last_run, self.comparisons = first_edit, self.first_run, self._first_comparisons

    def _tells_copies_apart(self, edited: dict[str, bytes]) -> bool:
        """Whether the edit failed only for being a copy. Then it can be tried only in place."""
        if _course(self._run({})) != _course(self.first_run):
            raise InputError("its output is not the same from run to run") from None
        if _course(self.last_run) == _course(self.first_run):  # Its checks may name the place where the test is.
            failed = [each for each in self.comparisons if each.step.exit_code]
            is_mismatch = (not x.check_file or x.checker.mismatches(self.draft.read(x.check_file)) for x in failed)
            return bool(failed) and self.draft.changes == edited and not any(is_mismatch)
        unedited = {path: self.draft.originals[path] or b"" for path in edited}
        return _course(self._run(unedited)) != _course(self.first_run)

    def _is_users(self, path: str) -> bool:
        real = Path(os.path.realpath(path))
        is_inside = any(real.is_relative_to(os.path.realpath(root)) for root in self._test.roots)
        return is_inside and not real.is_relative_to(os.path.realpath(self._temporary)) and path not in self._changed

    def _check_first_run(self) -> None:
        """Refuse a run with a crash or a blank output, before an edit whose author we cannot watch."""
        if self.first_run.error:
            raise self.first_run.error
        for line in self.first_run.lines:
            for step in line.steps if line.exit_code else ():
                if step.crash:
                    raise InputError(never_allowed.describe_failure(step), self._test.path, line.line)
        for comparison in self._first_comparisons:
            if comparison.step.exit_code:
                never_allowed.check_output(comparison, comparison.outputs)

    def _extract_again(self) -> bool:
        old = self.draft.read(self._place)
        if has_passed(self.first_run) or not user_files.is_unedited(old, "dxil-extract"):
            return False
        self._check_first_run()
        self.draft.write(self._place, self._test.extracted_again(old))
        return True

    def _run_script(self, mending: Mending) -> bool:
        old = self.draft.read(self._place)
        failed = [each for each in self._first_comparisons if each.step.exit_code]
        if not (header := scripts.header_of(old)) or (failed and all(each.is_diff for each in failed)):
            return False
        try:
            command = scripts.command_for(header, self._test)
        except InputError:
            if has_passed(self.first_run) or is_generated(old):
                return False
            raise
        if not command:
            return False
        if self._unknown and any(has_failed(step) for step in self.first_run.steps):
            return False
        self._check_first_run()
        never_allowed.check_file(self._place.path)
        new = scripts.run_script(command, header.name, self._test, old, self.first_run.steps, self._scratch)
        self._take(self._place, old, new)
        mending.by_script.add(self._place)
        return True

    def _take(self, place: Place, old: bytes, new: bytes) -> None:
        self.draft.write(place, new)
        checkers = [each.checker for each in self._first_comparisons if each.check_file == place]
        if lost := needs_review.lost_checks(old, new, checkers):
            self.draft.doubts[place.path] = lost

    def _call_updaters(self) -> bool:
        failed = next((line for line in self.first_run.lines if line.exit_code and line.steps), None)
        if not (failed and (call := self._test.updaters())):
            return False
        self._check_first_run()
        step = next((each for each in reversed(failed.steps) if each.status), failed.steps[-1])
        named = {self._test.path}.union(*map(Step.named_files, self.first_run.steps))
        places = {
            path: Place(os.path.realpath(path)) for path in named if os.path.isfile(path) and self._is_users(path)
        }
        files = {path: self.draft.read(place) for path, place in places.items()}
        with Copies(files, self._scratch) as copies:
            paths = {path: copies.of(path) for path in {*files, self._test.path}}
            moved: Callable[[str], str] = functools.partial(with_moved_paths, moved=paths)
            stdout, stderr = (encode(moved(decode(each))) for each in (step.stdout, step.stderr))
            step = dataclasses.replace(step, argv=tuple(map(moved, step.argv)), stdout=stdout, stderr=stderr)
            call(step, [moved(line.text) for line in self.first_run.lines], paths[self._test.path])
            for path, old in files.items():
                if (new := user_files.read(paths[path]) or b"") != old:
                    self._take(places[path], old, new)
                    self.draft.by_config.add(places[path].path)
        sources = [each for each in failed.steps[:-1] if each.status and has_failed(each)]
        if self.draft.changes and sources:
            raise InputError(never_allowed.describe_failure(sources[0]), self._test.path, failed.line)
        return bool(self.draft.changes)


def _outputs(comparisons: list[Comparison]) -> list[bytes]:
    return [output for each in comparisons for output in each.outputs]


def _course(run: Transcript) -> tuple[list[int], list[bytes]]:
    return [step.status for step in run.steps if not is_comparison(step)], _outputs(list(comparisons_in(run)))
