"""Lets VS Code's pytest adapter show every test, and run the ones that it asks for.

The adapter takes an item's parent for its file. It names a test by the item's path, followed by what its node id has
after `::`, and runs tests by giving those names to pytest in place of the user's own paths.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Generator

import pytest

from pytest_dxil.plugin.items import BrokenItem, LitItem, ScriptItem, TestFailed

_KEY = "dxil/editor-1"
_MOST_NAMED = 50
"""pytest searches a folder's tests once for each that is named, so it is quicker to collect many by their folder."""

_Failure = type("AssertionError", (TestFailed,), {})
"""The adapter shows an exception of any other name as an error in the test's set-up, and not as its failure."""


class _File(pytest.File):
    def collect(self) -> list[pytest.Item]:
        return []


class Editor:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._asked_for: set[str] = set()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        if not self.config.option.collectonly and hasattr(self.config, "cache"):
            self._translate_arguments(self.config.cache.get(_KEY, {}))
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        for item in items:
            if isinstance(item, ScriptItem) and item.listed is not None:  # Its format may find many in one file.
                item.path = item.home.path / item.place
        if self._asked_for:
            items[:] = [item for item in items if self._is_asked_for(item)]
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not self.config.option.collectonly:
            return
        ours = [item for item in session.items if isinstance(item, LitItem)]
        for item in ours:
            if isinstance(item.parent, pytest.Directory):
                item.parent = _File.from_parent(item.parent, path=item.path, nodeid=item.nodeid.partition("::")[0])
        if ours and hasattr(self.config, "cache"):
            self.config.cache.set(_KEY, {**self.config.cache.get(_KEY, {}), **_ways_to(ours)})

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        try:
            return (yield)
        except TestFailed as failed:
            raise _Failure(failed.result, failed.lines) from None

    def _translate_arguments(self, ways: dict[str, list[list[str]]]) -> None:
        """Name each test as the run that listed it did, which may have been by its place in a build tree."""
        unnamed = {name: folder for folder, (_, names) in ways.items() for name in names}
        by_folder: dict[str, list[str]] = defaultdict(list)
        arguments: list[str] = []
        for name in self.config.args:
            folder = unnamed.get(name) or os.path.dirname(name.partition("::")[0])
            (by_folder[folder] if folder in ways and not os.path.isdir(name) else arguments).append(name)
        for folder, names in by_folder.items():
            if len(names) > _MOST_NAMED or not unnamed.keys().isdisjoint(names):
                arguments += ways[folder][0]
            else:
                files = [os.path.basename(name.partition("::")[0]) for name in names]
                arguments += [os.path.join(argument, file) for argument in ways[folder][0] for file in files]
        if by_folder:
            self._asked_for = {os.path.join(self.config.invocation_params.dir, name) for name in self.config.args}
            self.config.args = list(dict.fromkeys(arguments))

    def _is_asked_for(self, item: pytest.Item) -> bool:
        name = _name_of(item)
        if name in self._asked_for:
            return True
        # The user's settings may add a folder, or a file of many tests. Two suites' tests of one script have two names.
        places = item.path.parents if isinstance(item, ScriptItem) else (item.path, *item.path.parents)
        return not self._asked_for.isdisjoint(map(str, places))


def _name_of(item: pytest.Item) -> str:
    return "::".join([str(item.path), *item.nodeid.split("::")[1:]])


def _ways_to(items: list[LitItem]) -> dict[str, tuple[list[str], list[str]]]:
    """Return for each folder the arguments that lead to it, and those of its tests that no argument names."""
    ways: dict[str, tuple[list[str], list[str]]] = {}
    for item in items:
        arguments, without_argument = ways.setdefault(str(item.home.path), ([], []))
        if (argument := str(item.home.argument)) not in arguments:
            arguments.append(argument)
        if isinstance(item, BrokenItem) or getattr(item, "listed", None) is not None or "[" in item.path.name:
            without_argument.append(_name_of(item))
    return ways


PLUGIN = Editor
