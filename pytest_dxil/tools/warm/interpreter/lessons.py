"""Which late imports to load early. It is kept in a file that the worker holds, so it outlives a spoilt server."""

import marshal
import os

_SIGHTINGS = 2
_MOST_RESTARTS = 6


class Lessons:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        saved = os.pread(fd, os.fstat(fd).st_size, 0)
        self._sightings: dict[str, int]
        self.rank: dict[str, int]
        """For modules that import each other: the lowest is the one that commands ask for first."""
        self.barred: set[str]
        self._restarts: int
        self._sightings, self.rank, self.barred, self._restarts = marshal.loads(saved) if saved else ({}, {}, set(), 0)
        self._wanted = [name for name, count in self._sightings.items() if count >= _SIGHTINGS]

    def note(self, started: list[str], finished: list[str]) -> None:
        """A command has imported these modules."""
        for name in started:
            self.rank.setdefault(name, len(self.rank))
        for name in finished:
            self._sightings[name] = self._sightings.get(name, 0) + 1
            if self._sightings[name] == _SIGHTINGS:
                self._wanted.append(name)

    def take_wanted(self) -> list[str]:
        """Return each module once, after those that it imports."""
        wanted, self._wanted = self._wanted, []
        return [name for name in wanted if name not in self.barred] if self._restarts < _MOST_RESTARTS else []

    def save_for_restart(self, *, give_up: bool) -> None:
        restarts = _MOST_RESTARTS if give_up else self._restarts + 1
        os.pwrite(self._fd, marshal.dumps((self._sightings, self.rank, self.barred, restarts)), 0)
