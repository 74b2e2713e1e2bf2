"""Our changes to lit: to how it loads a suite, and for `dxil-lit` to its GoogleTest format."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import lit.formats
import lit.LitConfig
import lit.llvm.config
import lit.Test
import lit.TestingConfig
import lit.util

from pytest_dxil.system.programs import passing_over_namesakes

Tests = list[Any]


def pass_over_namesakes() -> None:
    """A config that looks for `FileCheck` must not find PyPI's `filecheck`, where file names ignore case."""
    search = lit.util.which

    @functools.wraps(search)
    def which(command: str, paths: str | None = None) -> str | None:
        return passing_over_namesakes(search, command, os.environ.get("PATH", "") if paths is None else paths)

    lit.util.which = which


def load_in_turns() -> None:
    """A config may clear a cache or build a probe as it loads, which two workers must not do at once."""
    load = lit.TestingConfig.TestingConfig.load_from_path

    @functools.wraps(load)
    def in_turn(config: Any, path: str, lit_config: Any) -> None:
        with getattr(lit_config, "turn_to_load", contextlib.nullcontext)():
            load(config, path, lit_config)

    lit.TestingConfig.TestingConfig.load_from_path = in_turn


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


def take_over_googletest(
    is_ours: Callable[[Any], bool],
    count: Callable[[str, Any, Any], int | None],
    fill: Callable[[Tests], Iterable[Any]],
    unfold: Callable[[Tests], Tests],
) -> None:
    """lit cuts each binary into pieces by its number of cases, and after the run puts the cases in their place.

    `count` gets a binary's path, `lit_config` and `config`. `fill` gets the pieces of a folder and returns those to
    keep. `unfold` replaces the pieces that it knows in a list of tests. `is_ours` chooses the configs for this.
    """
    kind = lit.formats.GoogleTest
    stock_count, stock_list, stock_unfold = (
        kind.get_num_tests,
        kind.getTestsInDirectory,
        kind.post_process_shard_results,
    )

    def counting(self: Any, path: str, settings: Any, config: Any) -> Any:
        return count(path, settings, config) if is_ours(config) else stock_count(self, path, settings, config)

    @functools.wraps(stock_list)
    def listing(*arguments: Any) -> Iterator[Any]:
        return iter(fill(list(stock_list(*arguments))))

    def unfolding(selected: Tests, discovered: Tests) -> Any:
        unfolded, before = unfold(selected), set(selected)
        cases = [test for test in unfolded if test not in before]
        return stock_unfold(unfolded, discovered + cases)

    kind.get_num_tests, kind.getTestsInDirectory = counting, listing
    kind.post_process_shard_results = staticmethod(unfolding)
