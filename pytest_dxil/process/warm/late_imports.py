"""The modules that a Python tool imports only once a command runs, and which of them `lit_preload` loads early."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

_MOST_BARRED = 6
"""Each module that is barred has cost a new start of the tool."""


class LateImports:
    def __init__(self, packages: Collection[str], repeats: Counter[str], barred: dict[str, str]) -> None:
        """It adds to `repeats` the imports that naming a package would have saved, and to `barred` why not."""
        self._prefixes = tuple(f"{package}." for package in packages)
        self._repeats = repeats
        self._barred = barred
        self._counts: Counter[str] = Counter()
        self.wanted: list[str] = []
        """The modules to preload, each after those that it imports."""

    def note(self, names: list[str]) -> None:
        """A command has imported these."""
        self._counts.update(names)
        for name in names:
            if not f"{name}.".startswith(self._prefixes):
                self._repeats[name.partition(".")[0]] += self._counts[name] > 1
            elif self._counts[name] == 1 and name not in self._barred and len(self._barred) < _MOST_BARRED:
                self.wanted.append(name)

    def bar(self, name: str, why: str) -> None:
        """Those after it may import it, so they too are left to the commands until another has asked."""
        self._barred[name] = why
        _, *later = self.wanted[self.wanted.index(name) :]
        del self.wanted[self.wanted.index(name) :]
        for other in later:
            del self._counts[other]
