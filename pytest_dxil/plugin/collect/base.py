"""What the collectors of our folders share: selected entries, subfolders, and the files that are pytest's."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.plugin import options, private
from pytest_dxil.plugin.collect.selection import Selection
from pytest_dxil.plugin.run.feature import extra_nodes
from pytest_dxil.plugin.run.items import Home
from pytest_dxil.plugin.run.listeners import is_foreign
from pytest_dxil.plugin.run.runtime import runtime_of

if TYPE_CHECKING:
    from pytest_dxil.run.suite.discovery import Folder

Node = pytest.Item | pytest.Collector
Find = Callable[[], "Folder | None"]


class TestDirectory(pytest.Directory):
    """Yields the items of its files itself: a collector for each file would cost as much as a small test."""

    __test__ = False

    def __init__(
        self,
        *,
        selection: Selection,
        argument: Path | None = None,
        is_hidden: bool = False,
        find: Find | None = None,
        **kwargs: Any,
    ):
        """`find` gives the folder's place in its suite. Without it that is looked up as for lit's arguments."""
        super().__init__(**kwargs)
        self.home = Home(runtime_of(self.config), self.path, argument or self.path)
        self._selection = selection
        self._find = find
        self._is_hidden = is_hidden
        """pytest alone would not look here, so only tests of ours count."""
        self._nodes: list[Node] | None = None

    def collect(self) -> list[Node]:
        if self._nodes is None:  # pytest asks again for each file that is named.
            self._nodes = list(self._collect())
            if not all(isinstance(node, pytest.Directory) for node in self._nodes):
                self.home.runtime.with_tests.add(self.home.argument)
        return self._nodes

    def _collect(self) -> Iterator[Node]:
        raise NotImplementedError

    def _entries(self) -> tuple[list[str], list[str]]:
        """Return the names of the selected files and folders."""
        if self._selection is not None:
            names = sorted(self._selection)
            folders = [name for name in names if os.path.isdir(self.path / name)]
            return [name for name in names if name not in folders], folders
        try:
            with os.scandir(self.path) as listing:
                entries = sorted((entry.name, entry.is_dir()) for entry in listing)
        except FileNotFoundError:
            return [], []
        files = [name for name, is_folder in entries if not is_folder]
        if private.may_ignore_files(self, is_foreign):
            files = [name for name in files if not self._is_ignored(self.path / name)]
        return files, [name for name, is_folder in entries if is_folder and name != ".pytest_cache"]

    def _is_ignored(self, path: Path) -> bool:
        return bool(self.ihook.pytest_ignore_collect(collection_path=path, config=self.config))

    def _child(self, kind: type[TestDirectory], name: str, **arguments: Any) -> Iterator[Node]:
        path, is_hidden = self.path / name, False
        if self._selection is None:
            is_hidden = self._is_ignored(path)
            with private.without_norecursedirs(self.config):
                if is_hidden and self._is_ignored(path):
                    return
            if path.is_symlink() and self.path.resolve().is_relative_to(path.resolve()):
                return  # The link leads back here, without end.
        yield kind.from_parent(
            self,
            path=path,
            selection=self._selection and self._selection[name],
            argument=self.home.argument / name,
            is_hidden=is_hidden or self._is_hidden,
            **arguments,
        )

    def _with_extras(self, items: Iterable[pytest.Item]) -> Iterator[Node]:
        for item in items:
            yield item
            yield from extra_nodes(self, str(item.path)) if self.config.stash[options.FEATURES] else ()

    def _for_pytest(self, names: Iterable[str]) -> Iterator[Node]:
        for name in () if self._is_hidden else names:
            yield from self.ihook.pytest_collect_file(file_path=self.path / name, parent=self)
