"""Keeps a test that writes a watched file from setting itself off for ever."""

from __future__ import annotations

import os
import zlib
from collections import Counter

from pytest_dxil.features.watch import kinds

_MOST_ECHOES = 3
_COMPARED_BYTES = 16 << 20


class Echoes:
    def __init__(self) -> None:
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self._contents: dict[str, int | None] = {}
        self._in_a_row: Counter[str] = Counter()

    def is_news(self, path: str, while_testing: bool, is_test: bool) -> bool:
        """Call this once for each report of a change. One save gives several."""
        if self.is_known(path):
            return False
        self.remember(path)
        data = kinds.head(path, _COMPARED_BYTES)
        content = None if data is None else zlib.crc32(data)
        is_same = self._contents.get(path, -1) == content and len(data or b"") < _COMPARED_BYTES
        self._contents[path] = content
        if not while_testing:
            del self._in_a_row[path]
            return True
        self._in_a_row[path] += not (is_same or is_test)
        return not is_same and self._in_a_row[path] <= _MOST_ECHOES

    def remember(self, path: str) -> None:
        self._stamps[path] = _stamp(path)

    def is_known(self, path: str) -> bool:
        return self._stamps.get(path, ()) == _stamp(path)

    def forget(self, path: str) -> None:
        """Another test turns out to have read the file, perhaps before the change that is already known."""
        self._stamps.pop(path, None)

    def has_just_given_up(self, path: str) -> bool:
        if is_first := self._in_a_row[path] == _MOST_ECHOES + 1:
            self._in_a_row[path] += 1
        return is_first


def changed_at(path: str) -> float:
    """Return 0 for a file that is gone. A copy may keep its time of change, so the time of its entry counts too."""
    try:
        status = os.stat(path)
    except OSError:
        return 0
    return max(status.st_mtime, status.st_ctime) if os.name == "nt" else status.st_ctime


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size
