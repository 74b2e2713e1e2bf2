"""Keeps which tests have yet to run, and divides them into rounds."""

from __future__ import annotations

import os
from collections.abc import Collection

from pytest_dxil.features.watch.dependents import Dependents
from pytest_dxil.features.watch.messages import Order, Ran

_SECONDS_WORTH_WORKERS = 2.0
"""Workers must start, collect and load the configs first."""
_MOST_NAMED = 50
"""pytest searches a folder's tests once for each that is named, so it is quicker to collect many by their folder."""


class Agenda:
    """Saved tests run first, then the last failures, then the rest. Each lot is a round, so its report comes early."""

    def __init__(self, known: Dependents, names_cases: bool) -> None:
        """`names_cases` is whether an argument selects within a file, with `::`."""
        self._known, self._names_cases = known, names_cases
        self.owed: set[str] = set()
        self.failing: set[str] = set()
        self._wants_all = True
        self._saved: set[str] = set()
        self._files: dict[str, str] = {}
        """Those that may have new tests, each with the argument that leads to it."""
        self._uncollected: tuple[bool, dict[str, str]] = (False, {})
        """Whether this round is for all tests, and its files, until it has found their tests."""
        self._running: set[str] = set()
        """The tests of this round that have not ended, and that no later change has made owed again."""

    def want_all(self) -> None:
        self._wants_all = True

    def add_saved(self, path: str, names: set[str]) -> None:
        own = self._known.in_file(path)
        self._saved |= names if self._is_quick(names) else own
        self._owe(path, names)

    def add_rebuilt(self, path: str, names: set[str]) -> None:
        """A test that failed for want of a tool may not be known to use it."""
        self._owe(path, names | self.failing)

    def add_new_file(self, path: str, way: str) -> None:
        self._files[path] = way

    def drop(self, names: Collection[str]) -> None:
        for name in names:
            self._known.forget(name)
        for each in (self.owed, self.failing, self._saved):
            each.difference_update(names)

    def next_round(self) -> tuple[Order, str] | None:
        """Return the order, and which tests it has in words."""
        if self._wants_all:
            self._wants_all, self._uncollected = False, (True, {})
            self.owed, self._saved, self._files = set(), set(), {}
            return Order(), ""
        files, self._files = {path: way for path, way in self._files.items() if os.path.exists(path)}, {}
        if self._saved or files:
            names, words = self._saved, ""
        elif failed := self.owed & self.failing:
            names, words = failed, "the last failures first" * (failed != self.owed)
        elif self.owed:
            names, words = self.owed, ""
        else:
            return None
        self._running, self._saved, self.owed = set(names), set(), self.owed - names
        self._uncollected = (False, files)
        return Order(self._arguments(names, files), sorted(names), sorted(files), not self._is_quick(names)), words

    def collected(self, names: list[str], broken: list[str]) -> None:
        is_all, self._uncollected = self._uncollected[0], (False, {})
        self.drop((self._known.tests.keys() if is_all else self._running) - {*names, *broken})
        self._running = set(names)
        self.owed -= self._running - self._saved

    def ran(self, test: Ran) -> None:
        self._known.add(test)
        self._running.discard(test.name)
        (self.failing.add if test.has_failed else self.failing.discard)(test.name)

    def end_round(self) -> None:
        self.owed |= self._running
        self._wants_all |= self._uncollected[0]
        self._files = {**self._uncollected[1], **self._files}
        self._running, self._uncollected = set(), (False, {})

    def _owe(self, path: str, names: set[str]) -> None:
        self.owed |= names
        for name in self._known.in_file(path):
            self._files[path] = self._known.tests[name].place.argument

    def _is_quick(self, names: Collection[str]) -> bool:
        tests = self._known.tests
        if not all(name in tests for name in names):
            return False
        return len(names) < 2 or sum(tests[name].seconds for name in names) < _SECONDS_WORTH_WORKERS

    def _arguments(self, names: Collection[str], files: dict[str, str]) -> list[str] | None:
        if self._names_cases or not all(name in self._known.tests for name in names):
            return None
        arguments = {self._known.tests[name].place.argument for name in names}
        if len(arguments) > _MOST_NAMED:
            arguments = set(map(os.path.dirname, arguments))
        return sorted({*arguments, *files.values()})
