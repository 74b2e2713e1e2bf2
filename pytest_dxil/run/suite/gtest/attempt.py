"""Runs some cases in one process, and tells what that says of each and what went wrong outside them."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_dxil.run.suite.gtest.output import (
    CaseResult,
    DamagedReport,
    JsonReport,
    Progress,
    Results,
    read_progress,
    read_report,
    shorten,
    suite_of,
)
from pytest_dxil.run.suite.gtest.program import Ending, Program
from pytest_dxil.transcript import Verdict

_FAILURE = re.compile(r": (?:Failure$|error: )", re.MULTILINE)
_SOME_PASSED = re.compile(r"\[  PASSED  \] [1-9]\d* tests?\.")


@dataclass(slots=True)
class Attempt:
    results: Results = field(default_factory=dict)
    """In the order of running. A case that was cut off has none."""
    suspects: list[str] = field(default_factory=list)
    """The cases that may be behind `fault`."""
    fault: CaseResult | None = None
    """What went wrong while no case was known to be running, worded for a case that ran alone."""
    shows_progress: bool = False

    def suspect(self, cases: list[str], reason: str, ending: Ending, log: str) -> Attempt:
        self.suspects, self.fault = cases, _failure(reason, ending, log)
        return self


def attempt(program: Program, cases: list[str]) -> Attempt:
    """At least one case gets a result or becomes a suspect."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = os.path.join(folder, "report.json")
        chosen, output = filter_of(cases), f"json:{path}"
        as_lit = {
            "GTEST_OUTPUT": output,
            "GTEST_TOTAL_SHARDS": "1",
            "GTEST_SHARD_INDEX": "0",
        }  # A wrapper may read them.
        if program.manners.takes_flags:
            ending = program.run([f"--gtest_filter={chosen}", f"--gtest_output={output}"], len(cases), as_lit)
        else:
            ending = program.run([], len(cases), {**as_lit, "GTEST_FILTER": chosen})
        try:
            report, lack = read_report(path), "wrote no JSON report"
        except DamagedReport as damage:
            report, lack = None, f"wrote a damaged JSON report ({damage})"
        is_old = not program.manners.writes_json and not os.path.exists(path)
    progress = read_progress(ending.output, set(cases))
    if report and not progress.open_case:
        outcome = _judge_finished(cases, report, progress, ending)
    elif is_old:
        outcome = _judge_by_summary(cases, progress, ending)
    else:
        outcome = _judge_interrupted(cases, progress, ending, lack)
    outcome.shows_progress = bool(progress.finished or progress.open_case)
    return outcome


def filter_of(cases: Sequence[str]) -> str:
    # A filter has no escapes, and RegisterTest allows any name.
    return ":".join(re.sub("[-:*]", "?", case) for case in cases)


def _judge_finished(cases: list[str], report: JsonReport, progress: Progress, ending: Ending) -> Attempt:
    results = {}
    for case in dict.fromkeys([*progress.finished, *cases]):
        result = report.cases.get(case) or CaseResult(Verdict.UNRESOLVED, "is listed, but the binary did not run it")
        if printed := progress.finished.get(case):
            result.log = printed.log
            result.verdict = printed.verdict if printed.verdict.is_failure else result.verdict
        elif result.verdict is Verdict.PASS and case in report.never_started:
            result = CaseResult(Verdict.SKIPPED, log=shorten(progress.outside_cases.get(None, "")))
        results[case] = result
    outcome, failed_suites = Attempt(results), {**progress.suite_failures, **report.suite_failures}
    ran = (*results.values(), *report.cases.values())  # A filter's `?` can let in a case that was not asked for.
    explained = bool(failed_suites) or any(result.verdict is Verdict.FAIL for result in ran)
    if ending.stopped or ending.exit_code not in (0, int(explained)):
        return outcome.suspect(cases, f"ran, but then the binary {ending.account}", ending, progress.rest)
    return _suspect_suites(outcome, cases, failed_suites) if failed_suites else outcome


def _judge_interrupted(cases: list[str], progress: Progress, ending: Ending, lack: str) -> Attempt:
    outcome = Attempt(dict(progress.finished))
    # The summary that would have named them was never printed.
    failed_suites = {suite: output for suite, output in progress.outside_cases.items() if _FAILURE.search(output)}
    if progress.open_case:
        if failed_suites and outcome.results:
            _suspect_suites(outcome, list(outcome.results), failed_suites)
        reason = f"did not finish: the binary {ending.account}"
        outcome.results[progress.open_case] = _failure(reason, ending, progress.rest)
        return outcome
    in_suite = [case for case in cases if suite_of(case) == progress.open_suite]
    if in_suite and not failed_suites and (outcome.results or len(cases) == 1):
        # A binary may hide the start of each case, so the case itself cannot be ruled out.
        where = "its tear-down" if in_suite[-1] in outcome.results else "its set-up or this case"
        reason = f"stopped the suite {progress.open_suite} in {where}: the binary {ending.account}"
        return outcome.suspect(in_suite, reason, ending, progress.rest)
    return outcome.suspect(cases, f"has no result: the binary {ending.account} and {lack}", ending, progress.rest)


def _judge_by_summary(cases: list[str], progress: Progress, ending: Ending) -> Attempt:
    """The rule of the lit that ran GoogleTest 1.8, for one case. It needs no line that DXC's `main` hides."""
    (case,) = cases
    printed = progress.finished.get(case) or CaseResult(Verdict.PASS, log=shorten(progress.outside_marks))
    if ending.stopped or ending.exit_code:
        by_itself = ending.exit_code == 1 and f"[  FAILED  ] {case}" in ending.output
        reason = "" if by_itself else f"failed: the binary {ending.account}"
        return Attempt({case: _failure(reason, ending, printed.log if by_itself else progress.outside_marks)})
    if printed.verdict is Verdict.PASS and not _SOME_PASSED.search(ending.output):
        reason = "has no result: the binary exited with 0, but wrote no JSON report and did not say that it passed"
        return Attempt({case: CaseResult(Verdict.UNRESOLVED, reason, shorten(ending.output))})
    return Attempt({case: printed})


def _suspect_suites(outcome: Attempt, cases: list[str], failed: dict[str | None, str]) -> Attempt:
    suspects = [case for case in cases if None in failed or suite_of(case) in failed] or cases
    owner = "the global environment" if None in failed else f"the set-up or tear-down of {next(iter(failed))}"
    outcome.suspects = suspects
    outcome.fault = CaseResult(Verdict.FAIL, f"fails with {owner}", shorten("\n".join(failed.values())))
    return outcome


def _failure(reason: str, ending: Ending, log: str) -> CaseResult:
    return CaseResult(Verdict.TIMEOUT if ending.timed_out else Verdict.FAIL, reason, shorten(log))
