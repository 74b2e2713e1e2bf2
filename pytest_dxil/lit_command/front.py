"""Runs lit's own `main`, so that flags, discovery, result lines, reports and exit codes are its, with our executor."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import lit.cl_arguments
import lit.main
import lit.Test

from pytest_dxil.errors import InputError
from pytest_dxil.lit_command.gtest import Pieces
from pytest_dxil.lit_command.plan import CommandSettings, Plan
from pytest_dxil.lit_command.run import Progress
from pytest_dxil.report.annotation import annotation
from pytest_dxil.report.junit import xml_text
from pytest_dxil.report.tally import all_skipped_warning
from pytest_dxil.run.suite.patches import take_over

_REFUSED = {
    "valgrindArgs": ("--vg-arg", "commands that are served in process cannot run under Valgrind"),
    "valgrindLeakCheck": ("--vg-leak", "commands that are served in process cannot run under Valgrind"),
    "useValgrind": ("--vg", "commands that are served in process cannot run under Valgrind"),
    "noExecute": ("--no-execute", "--show-tests lists the tests without running them"),
    "per_test_coverage": ("--per-test-coverage", "only lit itself can do that"),
}


def run_lit(builtin_params: Mapping[str, Any], execute: Callable[[Plan, Progress], None]) -> None:
    """Raises SystemExit, as lit does. It changes the `lit` package, so a process can call it only once."""
    options = lit.cl_arguments.parse_args()
    for attribute, (flag, advice) in _REFUSED.items():
        if getattr(options, attribute):
            raise InputError(f"{flag} is not supported: {advice}")
    runs: list[Progress] = []
    pieces = Pieces(options)

    def run_tests(run: Any) -> None:
        pieces.close()
        runs.append(Progress(run.tests, run.progress_callback, run.max_failures, run.timeout))
        execute(Plan.of(run.tests, run.lit_config, options, run.workers), runs[0])
        runs[0].conclude()

    take_over(options, CommandSettings, run_tests)
    try:
        lit.main.main(dict(builtin_params))
    finally:
        pieces.close()
        for progress in runs:
            _add_our_reports(progress)
    if runs and isinstance(runs[0].stop, KeyboardInterrupt):
        raise KeyboardInterrupt  # lit would exit with 0, though tests were cut off.


def _add_our_reports(progress: Progress) -> None:
    if progress.updates:
        print("\n".join(["", *progress.updates]))
    if any(line.startswith("to review ") for line in progress.updates):
        print("`pytest --lit-review` shows each edit to review, and asks")
    if os.environ.get("GITHUB_ACTIONS"):
        for failure in progress.failures:
            print(xml_text(annotation(failure)))
    skipped = sum(test.result.code is lit.Test.UNSUPPORTED for test in progress.tests)
    if warning := all_skipped_warning(skipped, len(progress.tests)):
        print(warning, file=sys.stderr)
