"""Which late imports to load early. It is kept in a file that the worker holds, so it outlives a spoilt server."""

import marshal
import os
import sys

assert sys.platform == "linux"

_MOST_RESTARTS = 6


class Lessons:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        saved = os.pread(fd, os.fstat(fd).st_size, 0)
        self._finished: dict[str, None]
        self.rank: dict[str, int]
        """For modules that import each other: the lowest is the one that commands ask for first."""
        self.barred: set[str]
        self._restarts: int
        self._finished, self.rank, self.barred, self._restarts = marshal.loads(saved) if saved else ({}, {}, set(), 0)
        self._wanted = list(self._finished)
        self._seen_once: set[str] = set()

    def note(self, started: list[str], finished: list[str]) -> None:
        """A command has imported these modules. Many are never needed again, so each waits for a second command."""
        for name in started:
            self.rank.setdefault(name, len(self.rank))
        wanted = [name for name in finished if name in self._seen_once and name not in self._finished]
        self._wanted += wanted
        self._finished.update(dict.fromkeys(wanted))
        self._seen_once.update(finished)

    def take_wanted(self) -> list[str]:
        """Return each module once, after those that it imports."""
        wanted, self._wanted = self._wanted, []
        return [name for name in wanted if name not in self.barred] if self._restarts < _MOST_RESTARTS else []

    def save_for_restart(self, *, give_up: bool) -> None:
        restarts = _MOST_RESTARTS if give_up else self._restarts + 1
        os.pwrite(self._fd, marshal.dumps((self._finished, self.rank, self.barred, restarts)), 0)
