"""What the processes of one pytest run share, so that two tests never edit a file against each other."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping

import filelock

from pytest_dxil.errors import InputError
from pytest_dxil.features.update.draft import read_if_present
from pytest_dxil.files import write_atomically


class Ledger:
    """Holds each changed file as it was when the run began, and as the latest edit leaves it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.lock = filelock.FileLock(os.path.join(folder, "update.lock"))
        """Held from the last look at a file until its edit is recorded or taken back."""

    def turn(self, test: str) -> filelock.BaseFileLock:
        """Return the lock of a test's temporary files. A worker may run a test that another is running."""
        return filelock.FileLock(self._entry(test, "lock"))

    def mark_tried(self, path: str, old: bytes | None) -> None:
        """Call this before the file is written."""
        if not self.any_tried([path]) and old is not None:
            write_atomically(self._entry(path, "first"), old)
        write_atomically(self._entry(path, "tried"), b"")

    def any_tried(self, paths: Iterable[str]) -> bool:
        return any(os.path.exists(self._entry(path, "tried")) for path in paths)

    def before_the_run(self, path: str) -> bytes:
        now = read_if_present(path) if os.path.isfile(path) else None  # Read first: an edit may come in between.
        return read_if_present(self._entry(path, "first")) or now or b""

    def _entry(self, path: str, kind: str) -> str:
        return self._file(os.path.realpath(path), kind)

    def _file(self, key: str, kind: str) -> str:
        return os.path.join(self._folder, f"{hashlib.sha256(os.fsencode(key)).hexdigest()}.{kind}")

    def record(self, path: str, new: bytes) -> tuple[int, bytes | None]:
        """Return how many edits the file has had in this run, and what it held before the first."""
        with open(self._entry(path, "edits"), "ab") as tally:
            tally.write(b".")
            edits = tally.tell()
        write_atomically(self._entry(path, "latest"), new)
        return edits, read_if_present(self._entry(path, "first"))

    def latest(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Return those of the files that this run has edited, by their real paths."""
        contents = {os.path.realpath(path): read_if_present(self._entry(path, "latest")) for path in paths}
        return {path: content for path, content in contents.items() if content is not None}

    def new_name_of(self, word: str) -> str | None:
        """Return what was learned of a word: its new name, "" if it has none, or None if nobody has asked."""
        learned = read_if_present(self._file(word, "name"))
        return None if learned is None else learned.decode()

    def learn(self, word: str, new_name: str) -> None:
        write_atomically(self._file(word, "name"), new_name.encode())


@contextlib.contextmanager
def written(changes: Mapping[str, bytes], originals: Mapping[str, bytes | None]) -> Iterator[Callable[[], object]]:
    """Write the files, and put the old ones back on leaving unless the function that is yielded was called."""
    with contextlib.ExitStack() as undo:
        for path, content in changes.items():
            original = originals[path]
            if read_if_present(path) != original:
                raise InputError("it was changed during the run, so it is left as it is now", path)
            times = None if original is None else os.stat(path)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            write_atomically(path, content)
            undo.callback(_restore, path, content, original, times)
        yield undo.pop_all


def _restore(path: str, ours: bytes, original: bytes | None, times: os.stat_result | None) -> None:
    if read_if_present(path) != ours:
        raise InputError("it was saved just after the edit, so the edit could not be taken back: look at it", path)
    if original is None or times is None:
        os.unlink(path)
    else:
        write_atomically(path, original)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
