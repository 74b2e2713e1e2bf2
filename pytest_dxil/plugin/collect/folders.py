"""Finds the lit config that holds beside any node, also a Python test."""

from __future__ import annotations

from typing import Any

import pytest

from pytest_dxil.plugin.collect import without_config
from pytest_dxil.plugin.collect.directories import HarnessDirectory, SuiteDirectory
from pytest_dxil.plugin.run.runtime import runtime_of
from pytest_dxil.run.suite.discovery import Folder


def lit_folder_of(node: pytest.Item | pytest.Collector) -> Folder | None:
    """Return the folder whose config chooses the DXC for RUN lines beside this node. HLSLFileCheck tests have none."""
    if node.getparent(HarnessDirectory):
        return None
    if directory := node.getparent(SuiteDirectory):
        # A broken config raises here: any other compiler would be the wrong one.
        return directory.home.folder or runtime_of(node.config).suites.folder_at(str(directory.path))
    return without_config.folder_at(node.config, node.path.parent)


def dxc_config_of(node: pytest.Item | pytest.Collector) -> Any:
    """Return the lit config whose DXC the tests beside this node use, or None."""
    harness = node.getparent(HarnessDirectory)
    folder = harness.lit_folder if harness else lit_folder_of(node)
    return folder and folder.config
