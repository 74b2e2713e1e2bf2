"""Knows every test that has run, and finds those that a file affects."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from pytest_dxil.features.watch import kinds
from pytest_dxil.features.watch.messages import Inputs, Place, Ran

_KINDS = (*Inputs._fields, "own")


class Dependents:
    def __init__(self, arguments: Iterable[str]) -> None:
        """`arguments` are the user's, as absolute paths."""
        self.tests: dict[str, Ran] = {}
        self._by_path: dict[str, dict[str, set[str]]] = {kind: defaultdict(set) for kind in _KINDS}
        self._searched = {Path(each) for each in arguments if not os.path.isfile(each.partition("::")[0])}
        self._ways = {os.path.realpath(folder): str(folder) for folder in self._searched if folder.is_dir()}
        """For each folder in which a new test would be selected, the argument that names it."""
        self._suffixes: set[str] = set()
        self._roots: set[str] = set()
        self._holders: set[str] = set()
        """Every folder above an input."""

    def add(self, test: Ran) -> None:
        self.forget(test.name)
        self.tests[test.name] = test
        for names in self._entries(test):
            names.add(test.name)
        self._suffixes.add(os.path.splitext(test.place.path)[1])
        self._roots.add(test.place.root)
        for path in test.inputs.files:
            if os.path.dirname(path) not in self._holders:
                self._holders.update(map(str, Path(path).parents))
        if os.path.dirname(test.place.path) not in self._ways:
            self._add_ways(test.place)

    def forget(self, name: str) -> None:
        if test := self.tests.pop(name, None):
            for names in self._entries(test):
                names.discard(name)

    def in_file(self, path: str) -> set[str]:
        return self._find("own", [path])

    def naming(self, path: str) -> set[str]:
        return self._find("files", [path])

    def affected_by(self, path: str) -> set[str]:
        above = list(map(str, Path(path).parents))
        names = self.naming(path)
        # Or each test with `-I %S` would run whenever its neighbour is saved, or a tool stores `.coverage`.
        if not (self.in_file(path) or os.path.basename(path).startswith(".")):
            names |= self._find("folders", above)
        if kinds.is_library(path):
            names |= self._find("libraries", above[:1])
        if path.endswith((".py", ".so", ".pyd")):
            names |= self._find("packages", above)
        return names

    def is_beside_tools(self, path: str) -> bool:
        return bool(self._find("libraries", [os.path.dirname(path)]))

    def is_in_suite(self, path: str) -> bool:
        return not self._roots.isdisjoint(map(str, Path(path).parents))

    def has_files_below(self, folder: str) -> bool:
        return folder in self._holders

    def files_below(self, folder: str) -> list[str]:
        return [path for path in self._by_path["files"] if path.startswith(os.path.join(folder, ""))]

    def way_to(self, path: str) -> str | None:
        """Return the folder to collect, if the file may be a new test of the selection."""
        way = next((self._ways[str(folder)] for folder in Path(path).parents if str(folder) in self._ways), None)
        if way is None or self.in_file(path) or (text := kinds.head(path, 1 << 20)) is None:
            return None
        is_like_others = os.path.splitext(path)[1] in self._suffixes and not self.affected_by(path)
        return way if b"RUN:" in text or is_like_others else None

    def _find(self, kind: str, paths: Iterable[str]) -> set[str]:
        return {name for path in paths for name in self._by_path[kind].get(path, ())}

    def _entries(self, test: Ran) -> Iterator[set[str]]:
        for kind, paths in zip(_KINDS, (*test.inputs, [test.place.path]), strict=True):
            yield from (self._by_path[kind][path] for path in paths)

    def _add_ways(self, place: Place) -> None:
        """A test may have been named by its place in the build tree."""
        for source, named in zip(Path(place.path).parents, Path(place.argument).parents, strict=False):
            if self._searched.isdisjoint((named, *named.parents)):
                break
            self._ways.setdefault(str(source), str(named))
            if str(source) == place.root:
                break
