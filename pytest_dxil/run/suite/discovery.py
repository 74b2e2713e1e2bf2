"""Loads lit configs and lists a folder's tests, as lit's discovery does."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lit.discovery
import lit.formats
import lit.llvm
import lit.Test
import lit.TestingConfig
import lit.TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.run.suite import older_lits, patches
from pytest_dxil.run.suite.dxc_tree.plain_checkout import NamedLibrary, advice, load_suite, unconfigured_suite_at
from pytest_dxil.run.suite.locks import take_place
from pytest_dxil.run.suite.settings import Settings, fault_of, with_site_config_hint

older_lits.install()
patches.pass_over_namesakes()
patches.load_in_turns()
_NEVER_SEARCHED = ("Output", ".svn", ".git")
_STOCK_RUNNER = {name: value for name, value in vars(lit.TestRunner).items() if callable(value)}
_STOCK_EXECUTE = lit.formats.ShTest.execute


def why_only_lit_runs(is_bash: bool) -> str:
    """Return why our shell must leave a script to lit's, or an empty string."""
    if sys.platform == "win32" and is_bash:
        return "Git's bash rewrites paths in arguments, and our shell does not"
    if not _STOCK_RUNNER.items() <= vars(lit.TestRunner).items():
        return "a config has replaced a function of lit.TestRunner"
    return ""


@dataclass(frozen=True, eq=False)
class Folder:
    """A folder of a suite, with the config that holds there."""

    suite: Any
    parts: tuple[str, ...]
    config: Any

    @functools.cached_property
    def source_path(self) -> str:
        return str(self.suite.getSourcePath(self.parts))

    @functools.cached_property
    def exec_path(self) -> str:
        return str(self.suite.getExecPath(self.parts))

    @functools.cached_property
    def runs_scripts(self) -> bool:
        """Whether its format is lit's plain `ShTest`, so that none of the format's code need run."""
        test_format = self.config.test_format
        is_plain = getattr(getattr(test_format, "execute", None), "__func__", None) is _STOCK_EXECUTE
        return is_plain and not why_only_lit_runs(test_format.execute_external)

    @property
    def lists_by_suffix(self) -> bool:
        kind, stock = type(self.config.test_format), lit.formats.FileBasedTest
        return all(
            getattr(kind, method, None) is getattr(stock, method)
            for method in ("getTestsInDirectory", "getTestsForPath")
        )

    @property
    def is_googletest(self) -> bool:
        """One that runs its tests in another way, or finds them outside its folders, is a custom format."""
        kind, stock = type(self.config.test_format), lit.formats.GoogleTest
        return all(
            getattr(kind, name, None) is getattr(stock, name) for name in ("getTestsInDirectory", "execute")
        ) and not any(os.path.isabs(path) or ".." in path for path in self.config.test_format.test_sub_dirs)

    @property
    def has_scripts(self) -> bool:
        """Whether its tests are RUN lines, whoever runs them."""
        return isinstance(self.config.test_format, lit.formats.ShTest)

    @property
    def may_run_dxc(self) -> bool:
        return ".hlsl" in self.config.suffixes or any("%dxc" in str(name) for name, _ in self.config.substitutions)

    def select_by_suffix(self, names: Sequence[str]) -> list[str]:
        suffixes, excludes = tuple(self.config.suffixes), self.config.excludes
        return [name for name in names if name.endswith(suffixes) and name[0] != "." and name not in excludes]

    def searches(self, name: str) -> bool:
        return not (name in _NEVER_SEARCHED or name in self.config.excludes or self.config.standalone_tests)

    def name_of(self, test: Any) -> str:
        """Return the place in this folder of a test that its format listed, which may be by an absolute path."""
        for root, path in ((self.source_path, test.getSourcePath()), (self.exec_path, test.getExecPath())):
            if Path(path).is_relative_to(root) and Path(path) != Path(root):
                return Path(path).relative_to(root).as_posix()
        return "/".join(test.path_in_suite).replace(os.sep, "/").lstrip("/") or "test"

    def new_test(self, name: str) -> Any:
        return lit.Test.Test(self.suite, (*self.parts, name), self.config)


class Suites:
    """All the suites of one run. Methods that load a config raise InputError if it is broken."""

    def __init__(
        self, paths: Sequence[str], params: Mapping[str, Any], timeout: int | None, dxc: NamedLibrary | None = None
    ) -> None:
        """With `dxc`, a checkout of DXC needs no build."""
        self._dxc = dxc
        self.settings = Settings(paths, params, timeout)
        self._suites: dict[str, Any] = {}
        self._site_suites: list[Any] = []
        self._local_configs: dict[Any, Any] = {}
        self._llvm_configs: dict[Any, Any] = {}
        self._broken: dict[Any, InputError] = {}
        patches.skip_test_times()

    @property
    def faults(self) -> list[InputError]:
        """Why each broken config did not load."""
        return list(self._broken.values())

    def config_in(self, folder: str | Path) -> str | None:
        path: str | None = lit.discovery.dirContainsTestSuite(str(folder), self.settings)
        return path

    def locate(self, path: str) -> tuple[Any, tuple[str, ...]]:
        """Return the suite that holds `path`, or None, and the place in it. The path need not exist."""
        unconfigured = unconfigured_suite_at(path, self.settings)
        if unconfigured and self._dxc and unconfigured not in self._suites:
            with self._loading(unconfigured):
                self._suites[unconfigured] = (load_suite(unconfigured, self.settings, self._dxc), ())
        try:
            return self._locate(path)
        except InputError as error:
            if unconfigured:  # Its config has looked for a build on PATH.
                raise advice(unconfigured) from None
            raise with_site_config_hint(error, path, self.settings) from None

    def _locate(self, path: str) -> tuple[Any, tuple[str, ...]]:
        lit.llvm.llvm_config = None
        with self._loading(path):
            suite, parts = lit.discovery.getTestSuite(path, self.settings, self._suites)
        self._llvm_configs.setdefault(suite, lit.llvm.llvm_config)
        return suite, parts

    def use_site_config(self, path: str) -> None:
        """Make the suite of this site config the one that its source folder belongs to."""
        suite, _ = self.locate(os.path.dirname(path) if os.path.isfile(path) else path)
        if suite is None or not os.path.exists(path):
            raise InputError("there is no lit site config here", path)
        self._suites[suite.source_root] = (suite, ())
        self._site_suites.append(suite)

    def site_folder_with_dxc(self) -> Folder | None:
        """Return the root of the first suite that was named by its site config and may run DXC."""
        roots = (self.folder(suite, ()) for suite in self._site_suites)
        return next((root for root in roots if root.may_run_dxc), None)

    def has_site_config_for(self, path: str) -> bool:
        return self._site_suite_of(path) is not None

    def folder_at(self, path: str) -> Folder | None:
        """Return the folder that lit would find for this argument."""
        if suite := self._site_suite_of(path):
            # A suite inside this one may have a site config of its own, at the same place in the build tree.
            folder: Folder | None = self.folder(suite, ())
            for name in Path(os.path.realpath(path)).relative_to(suite.source_root).parts:
                folder = folder and self.subfolder(folder, name)
            return folder
        suite, parts = self.locate(path)
        return suite and self.folder(suite, parts)

    def _site_suite_of(self, path: str) -> Any:
        real = Path(os.path.realpath(path))
        holders = [suite for suite in self._site_suites if real.is_relative_to(suite.source_root)]
        return max(holders, key=lambda suite: len(suite.source_root), default=None)

    def folder(self, suite: Any, parts: tuple[str, ...]) -> Folder:
        self.activate(suite)
        with self._loading((suite, parts)):
            config = lit.discovery.getLocalConfig(suite, parts, self.settings, self._local_configs)
            if not parts or config is not self._local_configs.get((suite, parts[:-1])):
                older_lits.stringify_substitutions(config)
                if self.settings.suite_timeout is not None:  # lit takes it over from a suite's own config only.
                    config.maxIndividualTestTime = self.settings.maxIndividualTestTime
        return Folder(suite, parts, config)

    def subfolder(self, parent: Folder, name: str) -> Folder | None:
        """Return None for a folder that leads back to the same suite, as a build tree inside it does."""
        parts = (*parent.parts, name)
        for path in (parent.suite.getExecPath(parts), parent.suite.getSourcePath(parts)):
            if self.config_in(path):
                suite, inner_parts = self.locate(path)
                return None if suite is parent.suite else self.folder(suite, inner_parts)
        return self.folder(parent.suite, parts)

    def tests_of_format(self, folder: Folder, name: str | None = None) -> list[Any]:
        """Ask the folder's own format for its tests, or for those of one file."""
        test_format, suite, config = folder.config.test_format, folder.suite, folder.config
        self.activate(suite)
        shared = self.settings.shared_folder  # A format may generate files as it lists, as libc++'s does.
        turn = take_place(shared, f"list {folder.exec_path}", 1) if shared else contextlib.nullcontext()
        with self._loading((suite, folder.parts, name)), turn:
            if name is None:
                return list(test_format.getTestsInDirectory(suite, folder.parts, self.settings, config))
            if not hasattr(test_format, "getTestsForPath"):
                return [folder.new_test(name)]
            return list(test_format.getTestsForPath(suite, (*folder.parts, name), self.settings, config))

    def without_config(
        self, root: str, substitutions: Sequence[tuple[str, str]], features: Sequence[str], dialect: str | None
    ) -> Folder:
        """Return the root of a suite that has no config file."""
        config = lit.TestingConfig.TestingConfig.fromdefaults(self.settings)
        config.name = os.path.basename(root)
        config.test_format = lit.formats.ShTest()
        config.substitutions = list(substitutions)
        config.available_features = set(features)
        config.filecheck_dialect = dialect
        config.creates_output_on_use = True
        return Folder(lit.Test.TestSuite(config.name, root, root, config, self.settings), (), config)

    def activate(self, suite: Any) -> None:
        """`lit.llvm` keeps one global for all suites, which each site config replaces."""
        lit.llvm.llvm_config = self._llvm_configs.get(suite)

    @contextlib.contextmanager
    def _loading(self, key: Any) -> Iterator[None]:
        if key in self._broken:
            raise self._broken[key]
        faults = self.settings.faults
        faults.clear()
        try:
            yield
        except InputError as error:
            faults.append(error)
        except (Exception, SystemExit) as error:
            faults.append(fault_of(error, sys.exc_info()[2]))
        finally:
            self.settings.suite_timeout = None
        if faults:
            self._broken[key] = faults[0]
            raise faults[0]
