"""The temporary files of a test, `%t`. What an earlier run left there is removed, or it could make the test pass."""

from __future__ import annotations

import os
import re
import shutil
import stat
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext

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
