"""Changes to lit's own `main`, for `dxil-lit`."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable
from typing import Any

import lit.cl_arguments
import lit.formats
import lit.LitConfig
import lit.main
import lit.run
import lit.util

_CORES_WHEN_SHARDED = 16


def take_over(options: argparse.Namespace, settings: Callable[..., Any], execute: Callable[[Any], None]) -> None:
    """Make `main` use these options and this kind of `lit_config`, and hand its `lit.run.Run` to `execute`."""
    stock_settings = lit.LitConfig.LitConfig

    def settings_once(**arguments: Any) -> Any:
        lit.LitConfig.LitConfig = stock_settings  # A config may make one of its own.
        return settings(**arguments)

    lit.cl_arguments.parse_args = lambda: options
    lit.LitConfig.LitConfig = settings_once
    lit.run.Run._execute = lambda run, deadline: execute(run)
    if options.shard:
        _make_shards_exact(options)


def _make_shards_exact(options: argparse.Namespace) -> None:
    """lit deals tests after sorting and filtering them by the last run, and cuts GoogleTest binaries by core count."""
    deal, list_binaries = lit.main.filter_by_shard, lit.formats.GoogleTest.getTestsInDirectory
    only_failed, options.filterFailed = options.filterFailed, False

    def deal_by_name(tests: list[Any], *arguments: Any) -> list[Any]:
        share = set(deal(sorted(tests, key=lambda test: test.getFullName()), *arguments))
        return [test for test in tests if test in share and (test.previous_failure or not only_failed)]

    @functools.wraps(list_binaries)
    def list_as_on_any_machine(*arguments: Any) -> list[Any]:
        count_cores, lit.util.usable_core_count = lit.util.usable_core_count, lambda: _CORES_WHEN_SHARDED
        try:
            return list(list_binaries(*arguments))
        finally:
            lit.util.usable_core_count = count_cores

    lit.main.filter_by_shard = deal_by_name
    lit.formats.GoogleTest.getTestsInDirectory = list_as_on_any_machine
