"""Changes to how lit loads a suite."""

from __future__ import annotations

import functools
import os
from typing import Any

import lit.llvm.config
import lit.Test
import lit.TestingConfig
import lit.util

from pytest_dxil.system.programs import passing_over_namesakes


def pass_over_namesakes() -> None:
    """A config that looks for `FileCheck` must not find the `filecheck` that was installed with us."""
    search = lit.util.which

    @functools.wraps(search)
    def which(command: str, paths: str | None = None) -> str | None:
        return passing_over_namesakes(search, command, os.environ.get("PATH", "") if paths is None else paths)

    lit.util.which = which


def skip_test_times() -> None:
    """pytest keeps its own times, and lit's file for a large suite takes long to read."""
    lit.Test.read_test_times = lambda *args: {}


@functools.cache
def loaded_configs() -> list[str]:
    """Return a list of `lit.llvm`'s own config, which grows by each file that lit loads from the first call on."""
    paths: list[str] = [lit.llvm.config.__file__]
    load = lit.TestingConfig.TestingConfig.load_from_path

    @functools.wraps(load)
    def recording(config: Any, path: str, lit_config: Any) -> None:
        paths.append(path)
        load(config, path, lit_config)

    lit.TestingConfig.TestingConfig.load_from_path = recording
    return paths
