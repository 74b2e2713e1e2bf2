"""Tells which files a command read and wrote, by looking at them before it starts and after it ends."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from pytest_dxil.files import Snapshot
from pytest_dxil.transcript import Step

_JOINED = re.compile(r"^[-/][A-Za-z]{1,3}?(?=[/\\]|[A-Za-z]:[/\\])|^@")
"""What stands before a path in `-o/tmp/x` and `@/tmp/x`."""
_MOST_FILES = 10_000


class Written:
    """Looks at the files that the command names, and at all that the test has under `%t`."""

    def __init__(self, step: Step, temporary: str) -> None:
        self._step, self._temporary = step, temporary
        joined = (_JOINED.sub("", word) for word in step.argv[1:])
        self._named = step.named_files() | {os.path.normpath(word) for word in joined if os.path.isabs(word)}
        self._before = Snapshot(self._files())

    def note(self) -> None:
        """Fill in the step's `reads` and `writes`."""
        step = self._step
        redirected = {os.path.normpath(os.path.join(step.cwd, path)) for path in step.redirections()}
        step.writes = frozenset(self._before.changed(self._files()) | redirected) - {os.devnull}
        folders = tuple(os.path.join(path, "") for path in self._named if self._is_temporary(path))
        named = {path for path in self._before.files if path in self._named or path.startswith(folders)}
        step.reads = frozenset(named - step.writes)

    def _is_temporary(self, path: str) -> bool:
        return bool(self._temporary) and path.startswith(self._temporary)

    def _files(self) -> set[str]:
        folder, name = os.path.split(self._temporary)
        own = [os.path.join(folder, each) for each in _listed(folder) if each.startswith(name)] if name else []
        return {*filter(os.path.isfile, self._named), *_below(own)}


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _below(paths: Iterable[str]) -> Iterator[str]:
    waiting, count = list(paths), 0
    while waiting and (count := count + 1) <= _MOST_FILES:
        path = waiting.pop()
        if os.path.isfile(path):
            yield path
        elif not os.path.islink(path):
            waiting += (os.path.join(path, name) for name in _listed(path))
