"""The temporary files of a test, `%t`. What an earlier run left there is removed, or it could make the test pass."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext

from pytest_dxil.limits import MAX_OUTPUT_BYTES
from pytest_dxil.run.suite.locks import lock_test


class Leftovers:
    """Lists each `Output` folder once, so that the cost for a test does not grow with its folder."""

    def __init__(self) -> None:
        self._by_owner: dict[str, dict[str, list[str]]] = {}
        self._started: set[tuple[str, str]] = set()

    def removed(self, output: str, source: str, name: str, is_used: bool = True) -> AbstractContextManager[None]:
        """Put this around the test. While another run is in the same test, its files are left alone, as under lit."""
        if not is_used:
            return nullcontext()
        return lock_test(output, name, if_alone=lambda: self._remove(output, source, name))

    def _remove(self, output: str, source: str, name: str) -> None:
        if (output, name) in self._started:
            entries = owned_by(output, source, name)
        else:
            self._started.add((output, name))
            if output not in self._by_owner:
                self._by_owner[output] = _index(output, source)
            entries = self._by_owner[output].pop(name, [])
        for entry in entries:
            remove(os.path.join(output, entry))


def owned_by(output: str, source: str, name: str) -> list[str]:
    """Return the entries of the folder `output` that belong to the test `name` of the folder `source`."""
    return [entry for entry in _list(output) if entry.startswith(f"{name}.tmp") and _owner(entry, source) == name]


def contents(paths: Iterable[str]) -> dict[str, bytes]:
    """Return the files at and below these paths, as far as they fit into the limit on output."""
    files: dict[str, bytes] = {}
    room = MAX_OUTPUT_BYTES
    for path in sorted(paths):
        below = sorted(os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        for file in filter(os.path.isfile, below or [path]):
            with contextlib.suppress(OSError), open(file, "rb") as stream:
                if (size := os.fstat(stream.fileno()).st_size) <= room:
                    files[os.path.normpath(file)], room = stream.read(), room - size
    return files


@contextlib.contextmanager
def set_aside(output: str, source: str, name: str) -> Iterator[None]:
    """Keep a test's `%t`, which the user will look at, while another run uses the same paths."""
    entries = owned_by(output, source, name)
    aside = tempfile.mkdtemp(prefix=".aside-", dir=output) if entries else ""
    try:
        for entry in entries:
            os.rename(os.path.join(output, entry), os.path.join(aside, entry))
        try:
            yield
        finally:
            for entry in owned_by(output, source, name):
                remove(os.path.join(output, entry))
    finally:
        if aside:
            for entry in os.listdir(aside):
                os.rename(os.path.join(aside, entry), os.path.join(output, entry))
            os.rmdir(aside)


def _index(output: str, source: str) -> dict[str, list[str]]:
    by_owner = defaultdict(list)
    for entry in _list(output):
        by_owner[_owner(entry, source)].append(entry)
    return by_owner


def _owner(entry: str, source: str) -> str:
    """`a.ll.tmp.ll.tmp` belongs to the test `a.ll.tmp.ll` if there is one, and else to `a.ll`."""
    names = [entry[: match.start()] for match in re.finditer(r"\.tmp", entry)]
    longer = (name for name in reversed(names[1:]) if os.path.isfile(os.path.join(source, name)))
    return next(longer, names[0] if names else "")


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):  # A format may name its tests as places inside a file.
        return []


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        try:
            shutil.rmtree(path)
        except PermissionError:
            _make_writable(path)
            shutil.rmtree(path)
    elif os.path.lexists(path):
        _unprotect(path)
        os.remove(path)


def _make_writable(folder: str) -> None:
    os.chmod(folder, stat.S_IRWXU)
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            _make_writable(entry.path)
        else:
            _unprotect(entry.path)


def _unprotect(file: str) -> None:
    """Windows removes no file that is read-only."""
    if os.name == "nt" and not os.path.islink(file):
        os.chmod(file, stat.S_IWRITE)
