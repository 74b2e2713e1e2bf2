"""The collectors for the folders of lit suites and of HLSLFileCheck tests. They read no test file."""

from __future__ import annotations

import fnmatch
import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_dxil.dxc import tree
from pytest_dxil.errors import InputError
from pytest_dxil.plugin import options, private
from pytest_dxil.plugin.collect.selection import REDIRECTED, Selection, is_same_folder, redirected_below, selection_in
from pytest_dxil.plugin.items import BrokenItem, HarnessItem, Home, ScriptItem, extra_nodes
from pytest_dxil.plugin.listeners import is_foreign
from pytest_dxil.plugin.protocol import Protocol
from pytest_dxil.plugin.runtime import runtime_of

if TYPE_CHECKING:
    from pytest_dxil.run.suite.discovery import Folder

Node = pytest.Item | pytest.Collector
Find = Callable[[], "Folder | None"]
_LISTED_IDS = pytest.StashKey[Counter[tuple[Path, str]]]()
_CLAIMS = pytest.StashKey[dict[str, list[Any]]]()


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
            yield from extra_nodes(self, str(item.path)) if self.config.stash[options.EXTRA_ITEMS] else ()

    def _for_pytest(self, names: Iterable[str]) -> Iterator[Node]:
        for name in () if self._is_hidden else names:
            yield from self.ihook.pytest_collect_file(file_path=self.path / name, parent=self)


def directory_for(path: Path, parent: pytest.Collector, is_suite: bool) -> pytest.Collector | None:
    config = parent.config
    if is_harness_folder(config, path):
        kind: type[TestDirectory] = HarnessDirectory
    elif is_suite or (options.site_configs(config) and runtime_of(config).suites.has_site_config_for(str(path))):
        kind = SuiteDirectory
    else:
        return None
    Protocol.start(config)
    return kind.from_parent(parent, path=path, selection=selection_in(parent.session, path))


class SuiteDirectory(TestDirectory):
    @property
    def folder(self) -> Folder:
        assert self.home.folder
        return self.home.folder

    def _collect(self) -> Iterator[Node]:
        files, folders = self._entries()
        suites = self.home.runtime.suites
        if self._selection is not None and not files and self._find is None:
            # Only the way to what was named. As in lit, its config is not loaded.
            for name in folders:
                yield from self._subfolder(name, None)
            return
        try:
            folder = self.home.folder = self._find() if self._find else suites.folder_at(str(self.path))
            if folder is None:
                return
            if not is_same_folder(self.path, folder.source_path):
                yield self._source_directory()
                for path in redirected_below(self.config, self.path):
                    yield SuiteDirectory.from_parent(self, path=path, selection=None)
                return
            if not self._claim():
                return
            if self._selection is None and (not folder.parts or self.session.isinitpath(self.path)):
                self.home.runtime.searched.append(self.home.argument)
            nodes = list(self._tests(files))
        except InputError as error:
            yield from self._broken(error, files, folders)
            return
        yield from nodes
        for name in folders:
            if self._selection is None:
                if folder.searches(name) or is_harness_folder(self.config, self.path / name):
                    yield from self._subfolder(name, functools.partial(suites.subfolder, folder, name))
            else:
                find = functools.partial(suites.folder, folder.suite, (*folder.parts, name))
                yield from self._subfolder(name, find if self._find else None)

    def _subfolder(self, name: str, find: Find | None) -> Iterator[Node]:
        kind = HarnessDirectory if is_harness_folder(self.config, self.path / name) else SuiteDirectory
        return self._child(kind, name, find=find)

    def _source_directory(self) -> Node:
        path = Path(self.folder.source_path)
        return (HarnessDirectory if is_harness_folder(self.config, path) else SuiteDirectory).from_parent(
            self,
            path=path,
            selection=self.config.stash.get(REDIRECTED, {}).get(self.path),
            argument=self.home.argument,
            find=lambda: self.folder,
        )

    def _claim(self) -> bool:
        """Return False if this folder's tests were collected by another way to their suite."""
        suite = self.folder.suite
        claims = self.config.stash.setdefault(_CLAIMS, {}).setdefault(self.folder.source_path, [])
        if (suite, None) in claims:
            return False
        claims.append((suite, self._selection))
        if suite is not claims[0][0]:
            self.home.id_suffix = f"::{suite.name}-{len(claims)}"
        return True

    def _tests(self, files: list[str]) -> Iterator[Node]:
        folder, is_named = self.folder, self._selection is not None
        config = folder.config
        if config.standalone_tests or config.test_format is None:
            names = files if is_named else []
        elif folder.is_googletest:
            from pytest_dxil.plugin.collect import gtest

            binaries = gtest.collect(self, self.home, files)
            yield from binaries
            yield from self._others(files, [binary.path.name for binary in binaries])
            return
        elif folder.lists_by_suffix:
            names = folder.select_by_suffix(files)
        else:
            listed = list(self._listed_by_format(files if is_named else [None]))
            yield from self._with_extras(listed)
            yield from self._others(files, [item.path.name for item in listed])
            return
        names = [name for name in names if not (name.endswith(".py") and self._is_python_only(name))]
        if names and folder.may_run_dxc:
            self.home.runtime.dxc_users[config] = None
        yield from self._with_extras(ScriptItem.from_parent(self, name=name) for name in names)
        yield from self._others(files, names)

    def _others(self, files: list[str], tests: list[str]) -> Iterator[Node]:
        return self._for_pytest(sorted(set(files).difference(tests, self.folder.config.excludes)))

    def _listed_by_format(self, names: Iterable[str | None]) -> Iterator[ScriptItem]:
        tests = [test for name in names for test in self.home.runtime.suites.tests_of_format(self.folder, name)]
        taken = self.config.stash.setdefault(_LISTED_IDS, Counter())
        for test in sorted(tests, key=lambda test: test.path_in_suite):
            name = self.folder.name_of(test)
            taken[key := (self.path / name, self.home.id_suffix)] += 1  # A format may give two tests one name.
            item = ScriptItem.from_parent(self, name=name if taken[key] == 1 else f"{name}-{taken[key]}")
            item.listed = test
            yield item

    def _is_python_only(self, name: str) -> bool:
        patterns = ["conftest.py", *self.config.getini("python_files")]
        is_module = any(fnmatch.fnmatch(name, each) for each in patterns)
        return is_module and not options.may_have_run_lines(self.path / name)

    def _broken(self, error: InputError, files: list[str], folders: list[str]) -> Iterator[Node]:
        from pytest_dxil.run.suite.dxc_tree.plain_checkout import NoCompilerNamed

        modules = [name for name in files if self._is_python_only(name)]
        if self._selection is None:
            configs = [name for name in files if name.startswith("lit.") and ".cfg" in name]
            names = [name for name in configs if error.path and error.path.endswith(name)] or configs or ["lit.cfg"]
            yield BrokenItem.from_parent(self, name=names[0], error=error)
        else:
            yield from (BrokenItem.from_parent(self, name=name, error=error) for name in files if name not in modules)
        yield from self._for_pytest(modules)
        if self._selection is None and isinstance(error, NoCompilerNamed):
            return
        for name in folders:
            if self._selection is not None or options.has_lit_config(self.path / name):
                yield from self._subfolder(name, None)
            elif not self._is_ignored(self.path / name):
                yield self.ihook.pytest_collect_directory(path=self.path / name, parent=self)


def is_harness_folder(config: pytest.Config, path: Path) -> bool:
    if named := config.getini("hlsl_filecheck_paths"):
        return any(path.is_relative_to(os.path.normpath(each)) for each in named)
    return tree.is_harness_folder(path)


class HarnessDirectory(TestDirectory):
    """A folder of DXC's HLSLFileCheck tests."""

    @functools.cached_property
    def lit_folder(self) -> Folder | None:
        """Its place in the lit suite whose compiler its tests use. Raises InputError if that config is broken."""
        if self._find:
            return self._find()
        if not (options.site_configs(self.config) or any(map(options.has_lit_config, (self.path, *self.path.parents)))):
            return None
        suites = self.home.runtime.suites
        return suites.folder_at(str(self.path)) or suites.site_folder_with_dxc()

    def _collect(self) -> Iterator[Node]:
        files, folders = self._entries()
        tests = [name for name in files if name.lower().endswith((".hlsl", ".ll"))]
        try:
            folder = self.lit_folder
        except InputError as error:  # Any other compiler would be the wrong one.
            names = tests if self._selection is not None else [os.path.basename(error.path or "lit.cfg")]
            yield from (BrokenItem.from_parent(self, name=name, error=error) for name in names)
            if self._selection is None:
                return
        else:
            self.home.dxc_config = folder and folder.config
            if tests:
                self.home.runtime.dxc_users[self.home.dxc_config] = None
            yield from self._with_extras(HarnessItem.from_parent(self, name=name) for name in tests)
        yield from self._for_pytest(sorted(set(files).difference(tests)))
        for name in folders:
            if is_harness_folder(self.config, self.path / name):
                yield from self._child(HarnessDirectory, name, find=functools.partial(self._inner_folder, name))

    def _inner_folder(self, name: str) -> Folder | None:
        return self.lit_folder and (self.home.runtime.suites.subfolder(self.lit_folder, name) or self.lit_folder)
