"""Runs lit's own `main`, so that flags, discovery, result lines, reports and exit codes are its, with our executor."""

from __future__ import annotations

import argparse
import functools
import os
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

import lit.cl_arguments
import lit.display
import lit.formats
import lit.LitConfig
import lit.main
import lit.run
import lit.Test
import lit.util

from pytest_dxil import features
from pytest_dxil.errors import InputError
from pytest_dxil.lit_command.gtest import Pieces
from pytest_dxil.lit_command.plan import CommandSettings, Plan
from pytest_dxil.lit_command.progress import Progress
from pytest_dxil.report.ci import annotation, write_step_summary, xml_text
from pytest_dxil.report.summary import all_skipped_warning

_CORES_WHEN_SHARDED = 16
_REFUSED = {
    "valgrindArgs": ("--vg-arg", "commands that are served in process cannot run under Valgrind"),
    "valgrindLeakCheck": ("--vg-leak", "commands that are served in process cannot run under Valgrind"),
    "useValgrind": ("--vg", "commands that are served in process cannot run under Valgrind"),
    "noExecute": ("--no-execute", "--show-tests lists the tests without running them"),
}


def run_lit(builtin_params: Mapping[str, Any], execute: Callable[[Plan, Progress], None]) -> None:
    """Raises SystemExit, as lit does. It changes the `lit` package, so a process can call it only once."""
    ours = argparse.ArgumentParser(add_help=False)
    group = ours.add_argument_group("pytest-dxil")
    for option in features.flags_of("dxil-lit"):
        group.add_argument(option.name, help=option.help, **option.arguments)
    options = _parse_arguments(ours)
    for attribute, (flag, advice) in _REFUSED.items():
        if getattr(options, attribute):
            raise InputError(f"{flag} is not supported: {advice}")
    runs: list[Progress] = []
    pieces = Pieces(options)

    def new_display(*arguments: Any) -> Progress:
        runs.append(Progress(*arguments))
        return runs[0]

    def run_tests(run: Any) -> None:
        pieces.close()
        execute(Plan.of(run.tests, run.lit_config, options, run.workers), runs[0])
        runs[0].conclude()

    _take_over(options, CommandSettings, new_display, run_tests)
    try:
        lit.main.main(dict(builtin_params))
    finally:
        pieces.close()
        for progress in runs:
            _add_our_reports(progress)
    if runs and isinstance(runs[0].stop, KeyboardInterrupt):
        raise KeyboardInterrupt  # lit would exit with 0, though tests were cut off.
    if runs and runs[0].exit_code:
        sys.exit(runs[0].exit_code)


def _add_our_reports(progress: Progress) -> None:
    if os.environ.get("GITHUB_ACTIONS"):
        for failure in progress.failures:
            print(xml_text(annotation(failure)))
    if warning := write_step_summary(progress.failures):
        print(warning, file=sys.stderr)
    skipped = sum(test.result.code is lit.Test.UNSUPPORTED for test in progress.tests.values())
    if warning := all_skipped_warning(skipped, len(progress.tests)):
        print(warning, file=sys.stderr)


def _parse_arguments(more: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the command line and LIT_OPTS as lit does, with the flags of `more` too."""
    parser = functools.partial(argparse.ArgumentParser, parents=[more])
    lit.cl_arguments.argparse = types.SimpleNamespace(**{**vars(argparse), "ArgumentParser": parser})
    options: argparse.Namespace = lit.cl_arguments.parse_args()
    return options


def _take_over(
    options: argparse.Namespace,
    settings: Callable[..., Any],
    display: Callable[..., Any],
    execute: Callable[[Any], None],
) -> None:
    """Make `main` use these options and these kinds of `lit_config` and display, and hand its `Run` to `execute`."""
    stock_settings = lit.LitConfig.LitConfig

    def settings_once(**arguments: Any) -> Any:
        lit.LitConfig.LitConfig = stock_settings  # A config may make one of its own.
        return settings(**arguments)

    lit.cl_arguments.parse_args = lambda: options
    lit.LitConfig.LitConfig = settings_once
    lit.run.Run._execute = lambda run, deadline: execute(run)
    lit.display.create_display = display
    _count_under_own_words()
    _record_failed_cases()
    if options.shard:
        _make_shards_exact(options)


def _count_under_own_words() -> None:
    """Count an excluded test under its attribute `counted_as`. Report files would take such a code for a pass."""
    print_results = lit.main.print_results

    def print_with_words(tests: list[Any], *arguments: Any) -> None:
        renamed = [test for test in tests if hasattr(test, "counted_as")]
        words = {test.counted_as for test in renamed}
        codes = {word: lit.Test.ResultCode(word.upper(), word, False) for word in words}
        for test in renamed:
            test.result.code = codes[test.counted_as]
        print_results(tests, *arguments)
        for test in renamed:
            test.result.code = lit.Test.EXCLUDED

    lit.main.print_results = print_with_words


def _record_failed_cases() -> None:
    """Add GoogleTest's cases to lit's record of times and failures, as `binary::case`, where `pytest --lf` looks."""
    record = lit.main.record_test_times

    def record_with_cases(tests: list[Any], settings: Any) -> None:
        cases = []
        for test in tests:
            for name, result in getattr(test.result, "gtest_cases", {}).items():
                *folders, binary = test.gtest_piece.place
                cases.append(lit.Test.Test(test.suite, (*folders, f"{binary}::{name}"), test.config))
                cases[-1].result = result
        record([*tests, *cases], settings)

    lit.main.record_test_times = record_with_cases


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
