"""The `dxc` fixture."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from pytest_dxil.extract.api import Dxc
from pytest_dxil.extract.compilers import InProcess
from pytest_dxil.plugin import loose
from pytest_dxil.plugin.directories import HarnessDirectory, SuiteDirectory
from pytest_dxil.plugin.runtime import runtime_of
from pytest_dxil.suite.discovery import Folder


def make(request: pytest.FixtureRequest) -> Iterator[Dxc]:
    tools, folder = runtime_of(request.config).dxc, lit_folder_of(request.node)
    lit_config = folder and folder.config
    request.node.add_report_section("setup", "dxc", tools.describe(lit_config))
    yield Dxc(InProcess(tools.session(lit_config)), request.path.parent)


def lit_folder_of(node: pytest.Item | pytest.Collector) -> Folder | None:
    """Return the folder whose config chooses the DXC for RUN lines beside this node. HLSLFileCheck tests have none."""
    if node.getparent(HarnessDirectory):
        return None
    if directory := node.getparent(SuiteDirectory):
        # A broken config raises here: any other compiler would be the wrong one.
        return directory.home.folder or runtime_of(node.config).suites.folder_at(str(directory.path))
    return loose.folder_at(node.config, node.path.parent)
