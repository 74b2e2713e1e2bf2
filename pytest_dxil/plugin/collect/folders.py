"""Finds the lit config that holds beside a node. For a file in no suite, the ini file stands in for one."""

from __future__ import annotations

import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil.plugin import options
from pytest_dxil.plugin.collect.directories import HarnessDirectory, SuiteDirectory, TestDirectory
from pytest_dxil.plugin.items import Home, ScriptItem
from pytest_dxil.plugin.protocol import Protocol
from pytest_dxil.plugin.runtime import runtime_of
from pytest_dxil.run.suite.discovery import Folder
from pytest_dxil.run.tools.builtin import DXC_NAMES

_HOMES = pytest.StashKey[dict[Path, Home]]()
_ROOTS = pytest.StashKey[dict[Path, Folder]]()


def lit_folder_of(node: pytest.Item | pytest.Collector) -> Folder | None:
    """Return the folder whose config chooses the DXC for RUN lines beside this node. HLSLFileCheck tests have none."""
    if node.getparent(HarnessDirectory):
        return None
    if directory := node.getparent(SuiteDirectory):
        # A broken config raises here: any other compiler would be the wrong one.
        return directory.home.folder or runtime_of(node.config).suites.folder_at(str(directory.path))
    return _folder_without_config(node.config, node.path.parent)


def dxc_config_of(node: pytest.Item | pytest.Collector) -> Any:
    """Return the lit config whose DXC the tests beside this node use, or None."""
    harness = node.getparent(HarnessDirectory)
    folder = harness.lit_folder if harness else lit_folder_of(node)
    return folder and folder.config


def item_without_config(path: Path, parent: pytest.Collector) -> ScriptItem | None:
    """Return the test of a file with RUN lines, unless it is excluded or a suite has it."""
    config, folder = parent.config, path.parent
    if parent.getparent(TestDirectory) or any(map(options.has_lit_config, path.parents)):
        return None
    root = _root_of(config, folder)
    excluded = ["Output", *config.getini("lit_excludes")]
    for place in (path, *path.parents):
        if place == root or parent.session.isinitpath(place):
            break
        if place.name in excluded or path.name.startswith("."):
            return None
    homes = config.stash.setdefault(_HOMES, {})
    if folder not in homes:
        Protocol.start(config)
        homes[folder] = Home(runtime_of(config), folder, folder, _folder_without_config(config, folder))
    item = ScriptItem.from_parent(parent, name=path.name, home=homes[folder])
    if path.suffix == ".hlsl":
        item.home.runtime.dxc_users[item.folder.config] = None
    return item


def _folder_without_config(config: pytest.Config, folder: Path) -> Folder:
    root, roots = _root_of(config, folder), config.stash.setdefault(_ROOTS, {})
    if root not in roots:
        dialect = config.getini("lit_filecheck_dialect") or None
        suites = runtime_of(config).suites
        roots[root] = suites.without_config(str(root), list(_substitutions(config)), list(_features(config)), dialect)
    return Folder(roots[root].suite, folder.relative_to(root).parts, roots[root].config)


def _root_of(config: pytest.Config, folder: Path) -> Path:
    return config.rootpath if folder.is_relative_to(config.rootpath) else folder


def _substitutions(config: pytest.Config) -> Iterator[tuple[str, str]]:
    pairs = []
    for line in config.getini("lit_substitutions"):
        name, equals, text = (part.strip() for part in line.partition("="))
        if not (name and equals):
            raise pytest.UsageError(f"{config.inipath or 'ini'}: lit_substitutions: {line!r} is not `%name = text`")
        pairs.append((name, text))
    # `%dxc_flags` must not be taken for `%dxc` and `_flags`.
    for name, text in sorted(pairs, key=lambda pair: -len(pair[0])):
        yield re.escape(name), text
    yield from ((rf"%{name}\b", name) for name in DXC_NAMES)
    yield r"%python\b", shlex.quote(sys.executable)


def _features(config: pytest.Config) -> Iterator[str]:
    from pytest_dxil.llvm.locate import is_available

    yield from config.getini("lit_features")
    if shutil.which("spirv-dis"):
        yield "spirv-tools"
    if is_available(options.path_setting(config, "dxil_libllvm")):
        yield "libllvm"
