"""Finds a folder's GoogleTest binaries, lists their cases, and takes a batch of cases to their verdicts."""

from __future__ import annotations

import dataclasses
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import lit.Test

from pytest_dxil.errors import InputError
from pytest_dxil.suite.discovery import Folder
from pytest_dxil.suite.gtest.output import (
    CaseResult,
    JsonReport,
    Progress,
    read_listing,
    read_progress,
    read_report,
    suite_of,
)
from pytest_dxil.suite.gtest.program import Ending, Program
from pytest_dxil.system.exit_codes import ending_of, is_crash
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Verdict

MAX_LISTING_SECONDS = 300.0
"""In a suite that has no timeout of its own."""

MAX_LOG_CHARACTERS = 64 << 10
"""Of one case's output in its report: half from its start and half from its end."""

_FAILURE = re.compile(r": (?:Failure$|error: )", re.MULTILINE)

Results = dict[str, CaseResult]


def select_binaries(folder: Folder, names: Sequence[str]) -> list[str]:
    """lit finds `Release/FooTests` from the folder above. Here a binary belongs to the folder that holds it."""
    test_format = folder.config.test_format
    if _subfolder_of(folder) is None:
        return []
    suffixes, prefixes = tuple(test_format.test_suffixes), tuple(test_format.test_prefixes or [""])
    return [name for name in names if name.endswith(suffixes) and name.startswith(prefixes) and name[0] != "."]


def place_of(folder: Folder, name: str) -> str:
    """Return a binary's path in its suite as lit spells it, which is with `./` for the subfolder `.`."""
    return "/".join(_parts_of(folder, name))


def as_lit_test(folder: Folder, name: str) -> Any:
    path = os.path.join(folder.source_path, name)
    return lit.Test.Test(folder.suite, _parts_of(folder, name), folder.config, file_path=path)


def _parts_of(folder: Folder, name: str) -> tuple[str, ...]:
    subfolder = _subfolder_of(folder) or ""
    return (*folder.parts[: len(folder.parts) - len(PurePath(subfolder).parts)], subfolder, name)


def _subfolder_of(folder: Folder) -> str | None:
    for subfolder in folder.config.test_format.test_sub_dirs:
        parts = PurePath(subfolder).parts
        if not parts or folder.parts[-len(parts) :] == parts:
            return str(subfolder)
    return None


def list_cases(program: Program) -> tuple[list[str], bool]:
    """Return the cases, and whether the binary takes our flags. Raises InputError if it cannot list them."""
    program = dataclasses.replace(program, seconds=program.seconds or MAX_LISTING_SECONDS)
    # lit's filter would hide a case such as `Not_DISABLED_`, which lit does run. So it is only the second choice.
    ending = program.run(["--gtest_list_tests"])
    takes_flags = ending.exit_code == 0 or is_crash(ending.exit_code)
    if not takes_flags:
        ending = program.run(["--gtest_list_tests", "--gtest_filter=-*DISABLED_*"])
    if ending.exit_code or ending.stopped:
        raise InputError(f"with --gtest_list_tests it {_account(ending)}\n{_shorten(ending.output)}", program.path)
    return read_listing(ending.output, program.env.get("GTEST_ALSO_RUN_DISABLED_TESTS", "0") != "0"), takes_flags


def run_cases(program: Program, cases: Sequence[str]) -> Results:
    """Run the cases in one process, and those that a crash or a hang cut off in another."""
    results: Results = {}
    while waiting := [case for case in cases if case not in results]:
        results.update(_run_process(program, waiting))
    for case, result in results.items():
        if result.verdict is Verdict.SKIPPED:
            result.reason = re.sub(r"(?s).*?: Skipped\n", "", result.log, count=1).strip()[:200] or "GTEST_SKIP()"
        result.log = _shorten(result.log)
        if result.verdict.is_failure:
            result.reason = f"{case} {result.reason or 'failed'}"
            result.log += f"\nto run it alone: {to_paste([*program.argv, _filter([case])])}"
    return results


def _run_process(program: Program, cases: list[str]) -> Results:
    """Return the results of at least one case."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = os.path.join(folder, "report.json")
        if program.takes_flags:
            ending = program.run([_filter(cases), f"--gtest_output=json:{path}"], len(cases))
        else:
            as_lit = {"GTEST_OUTPUT": f"json:{path}", "GTEST_TOTAL_SHARDS": "1", "GTEST_SHARD_INDEX": "0"}
            ending = program.run([], len(cases), {**as_lit, "GTEST_FILTER": _filter(cases).partition("=")[2]})
        report = read_report(path)
    progress = read_progress(ending.output, set(cases))
    if report and not progress.open_case:
        return _judge_finished(cases, report, progress, ending)
    if progress.began or len(cases) == 1:
        return _judge_interrupted(cases, progress, ending)
    # Without progress lines, only a process for each case can tell which one is at fault.
    results = {case: _run_process(program, [case])[case] for case in cases}
    if not any(result.verdict.is_failure and result.reason for result in results.values()):
        _blame(results, cases, f"passes alone, but in a batch of {len(cases)} the binary", ending, progress.rest)
    return results


def _judge_finished(cases: list[str], report: JsonReport, progress: Progress, ending: Ending) -> Results:
    results = {}
    for case in cases:
        result = report.cases.get(case) or CaseResult(Verdict.UNRESOLVED, "is listed, but the binary did not run it")
        if printed := progress.finished.get(case):
            result.log = printed.log
            result.verdict = printed.verdict if printed.verdict.is_failure else result.verdict
        results[case] = result
    suite_failures = {**progress.suite_failures, **report.suite_failures}
    explained = bool(suite_failures) or any(result.verdict is Verdict.FAIL for result in results.values())
    for suite, failures in suite_failures.items():
        _fail_suite(results, cases, suite, failures)
    if ending.stopped or ending.exit_code not in (0, int(explained)):
        _blame(results, cases, f"ran, but at the end of its batch of {len(cases)} the binary", ending, progress.rest)
    return results


def _judge_interrupted(cases: list[str], progress: Progress, ending: Ending) -> Results:
    results = dict(progress.finished)
    for suite, output in progress.outside_cases.items():
        if _FAILURE.search(output):  # The summary that would have said so was never printed.
            _fail_suite(results, list(results), suite, output)
    in_suite = [case for case in cases if suite_of(case) == progress.open_suite]
    if progress.open_case:
        before = f", after {len(results)} other{'s' * (len(results) > 1)} in its process" if results else ""
        _blame(results, [progress.open_case], f"did not finish{before}: the binary", ending, progress.rest)
    elif in_suite:
        where = f"fails with the set-up or tear-down of {progress.open_suite}: the binary"
        _blame(results, in_suite, where, ending, progress.rest)
    else:
        _blame(results, cases, "has no result in a JSON report: the binary", ending, progress.rest)
    return results


def _fail_suite(results: Results, cases: list[str], suite: str | None, log: str) -> None:
    owner = "the global environment" if suite is None else f"the set-up or tear-down of {suite}"
    for case in cases:
        if suite in (None, suite_of(case)) and not results[case].verdict.is_failure:
            results[case] = CaseResult(Verdict.FAIL, f"fails with {owner}", _shorten(log))


def _blame(results: Results, cases: list[str], lead: str, ending: Ending, log: str) -> None:
    """Fail the cases for the way their process ended, except those that have failed by themselves."""
    verdict, log = Verdict.TIMEOUT if ending.timed_out else Verdict.FAIL, _shorten(log)
    for case in cases:
        if case not in results or results[case].verdict is not Verdict.FAIL:
            results[case] = CaseResult(verdict, f"{lead} {_account(ending)}", log)


def _account(ending: Ending) -> str:
    return ending.stopped or ending_of(ending.exit_code)


def _filter(cases: Sequence[str]) -> str:
    # A filter has no escapes, and RegisterTest allows any name.
    return "--gtest_filter=" + ":".join(re.sub("[-:*]", "?", case) for case in cases)


def _shorten(log: str) -> str:
    half = MAX_LOG_CHARACTERS // 2
    return log.rstrip() if len(log) <= MAX_LOG_CHARACTERS else f"{log[: half - 5]}\n...\n{log[-half:].rstrip()}"
