"""The collector for folders of HLSLFileCheck tests."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_dxil.dxc import tree
from pytest_dxil.errors import InputError
from pytest_dxil.plugin import options
from pytest_dxil.plugin.collect.base import Node, TestDirectory
from pytest_dxil.plugin.run.items import BrokenItem, HarnessItem

if TYPE_CHECKING:
    from pytest_dxil.run.suite.discovery import Folder


def is_harness_folder(config: pytest.Config, path: Path) -> bool:
    if named := config.getini("hlsl_filecheck_paths"):
        return any(path.is_relative_to(os.path.normpath(each)) for each in named)
    return tree.is_harness_folder(path)


class HarnessDirectory(TestDirectory):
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
