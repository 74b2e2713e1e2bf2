"""What the processes of one pytest run share, so that two tests never edit a file against each other."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator

import filelock

from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically
from pytest_dxil.update.document import decode, encode
from pytest_dxil.update.draft import Draft, read_if_present


class Ledger:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.lock = filelock.FileLock(os.path.join(folder, "lock"))
        """Held while a file has an edit that may yet be taken back."""

    def _entry(self, kind: str, path: str) -> str:
        return os.path.join(self._folder, f"{kind}-{hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()}")

    def rely_on(self, golden: str, content: bytes, test: str) -> None:
        """Record that a test passes with this content."""
        write_atomically(self._entry("golden", golden), hashlib.sha256(content).digest() + encode(test))

    def refuse_rivalry(self, golden: str, content: bytes, test: str) -> None:
        entry = read_if_present(self._entry("golden", golden))
        if entry and decode(entry[32:]) != test and entry[:32] != hashlib.sha256(content).digest():
            raise InputError(f"{decode(entry[32:])} needs this golden with other content", golden)

    def mark_changed(self, path: str) -> None:
        write_atomically(self._entry("changed", path), b"")

    def was_changed(self, path: str) -> bool:
        return os.path.exists(self._entry("changed", path))


@contextlib.contextmanager
def on_trial(draft: Draft) -> Iterator[Callable[[], object]]:
    """Write the draft, and put the old files back on leaving unless the function that is yielded was called."""
    with contextlib.ExitStack() as undo:
        for path, content in draft.changes.items():
            original = draft.originals[path]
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
