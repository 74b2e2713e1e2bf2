"""Runs lit's own `main`, so that flags, discovery, result lines, reports and exit codes are its, with our executor."""

from __future__ import annotations

import argparse
import functools
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import lit.cl_arguments
import lit.formats
import lit.LitConfig
import lit.main
import lit.run
import lit.Test
import lit.util

from pytest_dxil.lit_command.plan import CommandSettings, Plan
from pytest_dxil.lit_command.run import Progress
from pytest_dxil.report.tally import all_skipped_warning

_REFUSED = {
    "valgrindArgs": ("--vg-arg", "commands that are served in process cannot run under Valgrind"),
    "valgrindLeakCheck": ("--vg-leak", "commands that are served in process cannot run under Valgrind"),
    "useValgrind": ("--vg", "commands that are served in process cannot run under Valgrind"),
    "noExecute": ("--no-execute", "--show-tests lists the tests without running them"),
    "per_test_coverage": ("--per-test-coverage", "only lit itself can do that"),
    "update_tests": ("--update-tests", "pytest --lit-update rewrites tests"),
}
_CORES_WHEN_SHARDED = 16


def run_lit(builtin_params: Mapping[str, Any], execute: Callable[[Plan, Progress], None]) -> None:
    """Raises SystemExit, as lit does. It changes the `lit` package, so a process can call it only once."""
    options = lit.cl_arguments.parse_args()
    for attribute, (flag, advice) in _REFUSED.items():
        if getattr(options, attribute):
            fail(f"{flag} is not supported: {advice}")
    if options.shard:
        _make_shards_exact(options)
    runs: list[Progress] = []

    class Run(lit.run.Run):  # type: ignore[misc]
        def _execute(self, deadline: float) -> None:
            runs.append(Progress(self.tests, self.progress_callback, self.max_failures, self.timeout))
            execute(Plan.of(self.tests, self.lit_config, options, self.workers), runs[0])
            runs[0].conclude()

    lit.cl_arguments.parse_args = lambda: options
    lit.LitConfig.LitConfig = CommandSettings
    lit.run.Run = Run
    try:
        lit.main.main(dict(builtin_params))
    finally:
        for progress in runs:
            _add_our_reports(progress)
    if runs and isinstance(runs[0].stop, KeyboardInterrupt):
        raise KeyboardInterrupt  # lit would exit with 0, though tests were cut off.


def fail(cause: str) -> NoReturn:
    print(f"dxil-lit: error: {cause}", file=sys.stderr)
    sys.exit(2)


def _add_our_reports(progress: Progress) -> None:
    if os.environ.get("GITHUB_ACTIONS"):
        for line in progress.annotations:
            print(line)
    skipped = sum(test.result.code is lit.Test.UNSUPPORTED for test in progress.tests)
    if warning := all_skipped_warning(skipped, len(progress.tests)):
        print(warning, file=sys.stderr)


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
