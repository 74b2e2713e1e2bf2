"""Notices that a file which a warm tool has loaded was rebuilt, edited, added or removed."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


class Stamps:
    def __init__(self) -> None:
        self._stamps: dict[str, tuple[int, int, int, int] | None] = {}

    def add(self, paths: "Iterable[str]") -> None:
        for path in paths:
            if path not in self._stamps and not path.startswith(("/proc/", "/sys/")):
                self._stamps[path] = _stamp(path)

    def changed(self) -> bool:
        return list(map(_stamp, self._stamps)) != list(self._stamps.values())

    def changed_since(self, time_ns: int) -> bool:
        """Whether a file was written while it was being loaded, in which case its stamp proves nothing."""
        # A folder changes when Python makes its __pycache__.
        return any(stamp and time_ns <= stamp[0] and os.path.isfile(path) for path, stamp in self._stamps.items())


def _stamp(path: str) -> tuple[int, int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size
