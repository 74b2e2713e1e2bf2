"""Takes a batch of cases to their verdicts. When the batch goes wrong, smaller ones show which case is behind it."""

from __future__ import annotations

import bisect
import dataclasses
import math
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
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
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Verdict

_FAILURE = re.compile(r": (?:Failure$|error: )", re.MULTILINE)
_SOME_PASSED = re.compile(r"\[  PASSED  \] [1-9]\d* tests?\.")
MAX_FILTER_CHARACTERS = 24_000
"""A command line on Windows holds 32,767."""

MAX_HANGS = 3
"""If the first so many suspects each hang when alone, the rest are not tried."""

MAX_SEARCHES = 3
"""In one batch, for the earlier case that makes a later one fail."""

_PARTS = 8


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
    """Run the cases in one process. At least one case gets a result or becomes a suspect."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = os.path.join(folder, "report.json")
        chosen, output = filter_of(cases), f"json:{path}"
        # A wrapper may read these.
        as_lit = {"GTEST_OUTPUT": output, "GTEST_TOTAL_SHARDS": "1", "GTEST_SHARD_INDEX": "0"}
        if program.abilities.takes_flags:
            ending = program.run([f"--gtest_filter={chosen}", f"--gtest_output={output}"], len(cases), as_lit)
        else:
            ending = program.run([], len(cases), {**as_lit, "GTEST_FILTER": chosen})
        try:
            report, lack = read_report(path), "wrote no JSON report"
        except DamagedReport as damage:
            report, lack = None, f"wrote a damaged JSON report ({damage})"
        is_old = not program.abilities.writes_json and not os.path.exists(path)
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


def run_cases(program: Program, cases: Sequence[str]) -> Results:
    """`cases` are in the binary's order."""
    blame = _Blame(program)
    results: Results = {}
    for batch in _cut(cases) if program.abilities.writes_json else [[case] for case in cases]:
        results |= blame.settle(batch)
    for case, result in results.items():
        if result.verdict is Verdict.SKIPPED:
            result.reason = re.sub(r"(?s).*?: Skipped\n", "", result.log, count=1).strip()[:200] or "GTEST_SKIP()"
        elif result.verdict.is_failure:
            result.reason = f"{case} {result.reason or 'failed'}"
            fails_among = blame.fails_among.get(case)
            command = to_paste([*program.argv, f"--gtest_filter={filter_of(fails_among or [case])}"])
            result.log += f"\nto run {'them together' if fails_among else 'it alone'}: {command}"
    return results


def _cut(cases: Sequence[str]) -> list[list[str]]:
    batches: list[list[str]] = []
    length = 0
    for case in cases:
        length += len(case) + 1
        if not batches or length > MAX_FILTER_CHARACTERS:
            batches.append([])
            length = len(case) + 1
        batches[-1].append(case)
    return batches


class _Blame:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.fails_among: dict[str, list[str]] = {}
        """For a case that passes alone, the cases of a process in which it fails, itself among them."""
        self._faults = 0
        """How many have been laid at a case."""
        self._searches = MAX_SEARCHES
        self._polluters: list[str] = []

    def settle(self, cases: list[str]) -> Results:
        results: Results = {}
        while waiting := [case for case in cases if case not in results]:
            outcome = attempt(self._program, waiting)
            own, order = outcome.results, list(outcome.results)
            for index, case in enumerate(order[1:], 1):
                if own[case].verdict in (Verdict.FAIL, Verdict.TIMEOUT) and case not in outcome.suspects:
                    own[case] = self._confirm(case, own[case], order[:index])
            results |= own
            if outcome.fault:
                results |= self._assign(outcome, outcome.fault, waiting)
        return results

    def _assign(self, outcome: Attempt, fault: CaseResult, batch: list[str]) -> Results:
        """Return the results of the suspects."""
        suspects, hangs = outcome.suspects, fault.verdict is Verdict.TIMEOUT
        if len(batch) == 1:
            self._faults += 1
            own = outcome.results.get(batch[0])
            return {batch[0]: own if own and own.verdict is Verdict.FAIL else fault}
        # Each part that hangs costs the whole time limit, so then the parts are single cases from the start.
        size, before, start = 1 if hangs else math.ceil(len(suspects) / _PARTS), self._faults, time.monotonic()
        results: Results = {}
        for index in range(0, len(suspects), size):
            if hangs and index == MAX_HANGS and all(one.verdict is Verdict.TIMEOUT for one in results.values()):
                reason = f"was not tried alone: its batch timed out, as did the first {MAX_HANGS} cases when alone"
                return results | {case: dataclasses.replace(fault, reason=reason) for case in suspects[index:]}
            results |= self.settle(suspects[index : index + size])
        for case in suspects:  # The parts may have parted a case from the one that made it fail.
            own = outcome.results.get(case)
            if own and own.verdict is Verdict.FAIL and not results[case].verdict.is_failure:
                results[case] = self._confirm(case, own, batch[: batch.index(case)])
        if self._faults > before or any(_is_new_failure(case, results[case], outcome) for case in suspects):
            return results
        if hangs and not outcome.shows_progress and self._was_only_slow(batch, time.monotonic() - start):
            return results
        self._faults += 1
        return results | self._blame_together(fault, batch[: batch.index(suspects[-1]) + 1], results)

    def _was_only_slow(self, batch: list[str], seconds_alone: float) -> bool:
        """With no progress lines, the limit of one case was laid on the whole batch."""
        patient = dataclasses.replace(self._program, seconds=self._program.seconds + 2 * seconds_alone)
        return attempt(patient, batch).fault is None

    def _blame_together(self, fault: CaseResult, batch: list[str], known: Results) -> Results:
        """No part of the batch shows its fault, so it goes to the first case with which it appears."""

        def has_fault(cases: list[str]) -> bool:
            return attempt(self._program, cases).fault is not None

        if fault.verdict is not Verdict.TIMEOUT:
            if not has_fault(batch):
                reason = f"stands for its batch of {len(batch)}, whose fault did not repeat: the batch {fault.reason}"
                return {batch[-1]: dataclasses.replace(fault, reason=reason)}
            length = bisect.bisect_left(range(len(batch)), True, lo=1, key=lambda count: has_fault(batch[:count]))
            batch = batch[:length]
        *earlier, case = batch
        if case in known and known[case].verdict.is_failure:
            return {}
        return {case: self._explain(case, fault, earlier, has_fault)}

    def _confirm(self, case: str, result: CaseResult, earlier: list[str]) -> CaseResult:
        alone = self.settle([case])[case]
        return result if alone.verdict.is_failure else self._explain(case, result, earlier)

    def _explain(
        self, case: str, result: CaseResult, earlier: list[str], fails: Callable[[list[str]], bool] | None = None
    ) -> CaseResult:
        """Return the failure of a case that passes alone."""

        def fails_after(others: list[str]) -> bool:
            if fails:
                return fails([*others, case])
            outcome = attempt(self._program, [*others, case])
            return case in outcome.results and outcome.results[case].verdict.is_failure

        if earlier and result.verdict is not Verdict.TIMEOUT:
            earlier = self._find_polluters(earlier, fails_after)
        others = earlier[0] if len(earlier) == 1 else f"{len(earlier)} other cases"
        when = f"after {others} in one process" if earlier else "once"
        if earlier:
            self.fails_among[case] = [*earlier, case]
        reason = f"passes alone{'' if earlier else ', and may be flaky'}, but {when} it {result.reason or 'failed'}"
        return dataclasses.replace(result, reason=reason)

    def _find_polluters(self, earlier: list[str], fails_after: Callable[[list[str]], bool]) -> list[str]:
        """Return few of the `earlier` cases after which the failure repeats, or none if it does not repeat."""
        for known in self._polluters:
            if known in earlier and fails_after([known]):
                return [known]
        if not self._searches:
            return earlier
        self._searches -= 1
        if not fails_after(earlier):
            return []
        while (middle := len(earlier) // 2) and (
            half := next(filter(fails_after, (earlier[middle:], earlier[:middle])), None)
        ):
            earlier = half
        self._polluters += earlier if len(earlier) == 1 else []
        return earlier


def _is_new_failure(case: str, result: CaseResult, outcome: Attempt) -> bool:
    """Whether a smaller process shows a crash or a hang in a case, which the batch had not shown to be there."""
    return case not in outcome.results and result.verdict.is_failure and bool(result.reason)
