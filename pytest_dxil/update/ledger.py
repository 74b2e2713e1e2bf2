"""What the processes of one pytest run share, so that two tests never edit a file against each other."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator

import filelock

from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically
from pytest_dxil.update.draft import Draft, read_if_present


class Ledger:
    """Holds each changed file as it was when the run began, and as the latest edit leaves it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.lock = filelock.FileLock(os.path.join(folder, "update.lock"))
        """Held from the last look at a file until its edit is recorded or taken back."""

    def turn(self, test: str) -> filelock.BaseFileLock:
        """Return the lock of a test's temporary files. A worker may run a test that another is running."""
        return filelock.FileLock(self._entry(test, "lock"))

    def mark_tried(self, path: str) -> None:
        write_atomically(self._entry(path, "tried"), b"")

    def any_tried(self, paths: Iterable[str]) -> bool:
        return any(os.path.exists(self._entry(path, "tried")) for path in paths)

    def _entry(self, path: str, kind: str) -> str:
        return os.path.join(self._folder, f"{hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()}.{kind}")

    def record(self, path: str, old: bytes | None, new: bytes) -> tuple[int, bytes | None]:
        """Return how many edits the file has had in this run, and what it held before the first."""
        with open(self._entry(path, "edits"), "ab") as tally:
            tally.write(b".")
            edits = tally.tell()
        if edits == 1 and old is not None:
            write_atomically(self._entry(path, "first"), old)
        write_atomically(self._entry(path, "latest"), new)
        return edits, read_if_present(self._entry(path, "first"))

    def latest(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Return those of the files that this run has edited."""
        contents = {path: read_if_present(self._entry(path, "latest")) for path in paths}
        return {path: content for path, content in contents.items() if content is not None}


@contextlib.contextmanager
def on_trial(draft: Draft, *, writes: bool) -> Iterator[Callable[[], object]]:
    """Write the draft, and put the old files back on leaving unless the function that is yielded was called."""
    with contextlib.ExitStack() as undo:
        for path, content in draft.changes.items() if writes else ():
            original = draft.originals[path]
            if read_if_present(path) != original:
                raise InputError("something else changed it during the update", path)
            times = None if original is None else os.stat(path)
            write_atomically(path, content)
            undo.callback(_restore, path, original, times)
        yield undo.pop_all


def _restore(path: str, content: bytes | None, times: os.stat_result | None) -> None:
    if content is None or times is None:
        os.unlink(path)
    else:
        write_atomically(path, content)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
