"""Writes the accepted edits into the user's checkout, in the controller, and takes back those that fail there."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from pytest_dxil import diff, user_files
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.draft import decode, encode
from pytest_dxil.features.update.edits import Edit, Hunk, Note, applied, digest, hunks_between, lines_of
from pytest_dxil.transcript import Transcript


class Checkout:
    """Each file is always its text from before the run, with the hunks of all the tests whose edits are taken."""

    def __init__(
        self, root: str, notes: Mapping[str, Note], rerun: Callable[[str], Transcript | None], *, writes: bool
    ) -> None:
        """`rerun` runs a test by its name, if this run has it."""
        self._root, self._rerun, self._writes = root, rerun, writes
        self._notes = {test: note for test, note in sorted(notes.items()) if note.edits}
        self.originals: dict[str, bytes | None] = {}
        self.changes: dict[str, bytes] = {}
        self.refusals: dict[str, str] = {}
        """For each test whose edits cannot be written, why."""
        self.passing: set[str] = set()
        """The tests that pass with what is written."""
        self._taken: dict[str, list[Edit]] = {}
        self._verdicts: dict[tuple[str, ...], bool] = {}
        self._is_interrupted = False
        for test, note in self._notes.items():
            try:
                for name, seen in note.seen.items():
                    if digest(self.originals.setdefault(name, user_files.read(self.path_of(name)))) != seen:
                        raise InputError("it was changed during the run, so it is left as it is now", name)
            except InputError as error:
                self.refusals[test] = str(error)

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self._root, name))

    def waiting(self) -> Iterator[tuple[str, Edit]]:
        """Yield each test's edits that nobody has accepted."""
        for test, note in self._notes.items():
            taken = {edit.id for edit in self._taken.get(test, ())}
            if test not in self.refusals:
                yield from ((test, edit) for edit in note.edits if edit.question and edit.id not in taken)

    def take(self, is_accepted: Callable[[Edit], bool]) -> None:
        """Write the accepted edits. Those of a test that need no review go only with all of those that do."""
        for test, note in self._notes.items():
            questions = [edit for edit in note.edits if edit.question]
            accepted = list(filter(is_accepted, questions))
            if test not in self.refusals and (edits := note.edits if len(accepted) == len(questions) else accepted):
                self._taken[test] = edits
        while refusals := self._overlaps() or self._write() or self._failures():
            self.refusals |= refusals
            for test in refusals:
                del self._taken[test]

    def _overlaps(self) -> dict[str, str]:
        owners: dict[tuple[str, int], tuple[Hunk, str]] = {}
        hunks = (
            (test, edit.path, hunk) for test, edits in self._taken.items() for edit in edits for hunk in edit.hunks
        )
        for test, name, hunk in hunks:
            # Even numbers stand for lines, and odd ones for the gaps between them.
            for place in range(2 * hunk.start, 2 * hunk.stop - 1) or [2 * hunk.start - 1]:
                other, owner = owners.setdefault((name, place), (hunk, test))
                if other != hunk:
                    return {test: f"{name}: {owner} needs other text on line {hunk.start + 1}"}
        return {}

    def _contents(self, edits: Sequence[Edit]) -> dict[str, bytes]:
        hunks: dict[str, list[Hunk]] = defaultdict(list)
        for edit in edits:
            hunks[edit.path] += edit.hunks
        return {name: applied(self.originals[name], each) for name, each in hunks.items()}

    def _write(self) -> dict[str, str]:
        wanted = self._contents([edit for edits in self._taken.values() for edit in edits])
        refusals: dict[str, str] = {}
        for name in sorted({*wanted, *self.changes}):
            try:
                if self._writes and wanted.get(name) != self.changes.get(name):
                    self._replace(name, wanted.get(name, self.originals[name]))
            except InputError as error:
                tests = [test for test, edits in self._taken.items() if any(edit.path == name for edit in edits)]
                refusals |= dict.fromkeys(tests, f"{name}: {error.cause}")
                if name in self.changes and not tests:
                    self.refusals[name] = f"the edit could not be taken back, so look at it: {error.cause}"
            else:
                self.changes.pop(name, None)
                self.changes |= {name: wanted[name]} if name in wanted else {}
        return refusals

    def _replace(self, name: str, content: bytes | None) -> None:
        path, seen = self.path_of(name), self.changes.get(name, self.originals[name])
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            user_files.replace(path, content or b"", seen=seen)
            if content is None:
                os.unlink(path)
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}") from None

    def _failures(self) -> dict[str, str]:
        """Run the tests in place that no worker has proven. One with only a part of its edits may go on failing."""
        self.passing, refusals = set(), {}
        for test, edits in self._taken.items() if self._writes else ():
            note = self._notes[test]
            is_whole = edits is note.edits
            is_as_tried = is_whole and self._contents(edits).items() <= self.changes.items()
            if (is_as_tried and note.is_proven) or self._passes(test, note, default=False):
                self.passing.add(test)
            elif self._is_interrupted:
                refusals[test] = "its run with the edit in place was interrupted, so that was taken back"
            elif is_whole:
                refusals[test] = "it still fails with the edit in place, so that was taken back"
            readers = [] if is_as_tried and note.is_proven else note.readers
            if broken := next((each for each in readers if not self._passes(each, note, default=True)), None):
                refusals.setdefault(test, f"the edit made {broken} fail, which reads the file, so it was taken back")
        return refusals

    def _passes(self, test: str, note: Note, default: bool) -> bool:
        key = (test, *(digest(self.changes.get(name)) for name in note.seen))
        if key not in self._verdicts and not self._is_interrupted:
            try:
                run = self._rerun(test)
                self._verdicts[key] = not run.verdict.is_failure if run else default
            except KeyboardInterrupt:
                self._is_interrupted = True
        return self._verdicts.get(key, False)

    def size_of(self, name: str) -> str:
        hunks = hunks_between(self.originals[name], self.changes[name])
        return f"+{sum(len(hunk.new) for hunk in hunks)} -{sum(len(hunk.old) for hunk in hunks)}"

    def patch_of(self, name: str, shown: str) -> bytes:
        """Return the bytes that `git apply` and `patch -p1` take, in the folder from which the file is `shown`."""
        old = self.originals[name]
        path = shown + ("\t" if " " in shown else "")  # The tab ends the name.
        lines = [f"--- {'/dev/null' if old is None else f'a/{path}'}\n", f"+++ b/{path}\n"]
        before, after = (list(map(decode, lines_of(data))) for data in (old, self.changes[name]))
        for line in diff.unified(before, after):
            ending = "\n" if line.startswith("@@") else "\n\\ No newline at end of file\n"
            lines.append(line if line.endswith("\n") else line + ending)
        return encode("".join(lines))
