"""Takes a batch of cases to their verdicts. When the batch goes wrong, smaller ones show which case is behind it."""

from __future__ import annotations

import bisect
import dataclasses
import math
import re
import time
from collections.abc import Callable, Sequence

from pytest_dxil.run.suite.gtest.attempt import Attempt, attempt, filter_of
from pytest_dxil.run.suite.gtest.output import CaseResult, Results
from pytest_dxil.run.suite.gtest.program import Program
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import Verdict

MAX_FILTER_CHARACTERS = 24_000
"""A command line on Windows holds 32,767."""

MAX_HANGS = 3
"""If the first so many suspects each hang when alone, the rest are not tried."""

MAX_SEARCHES = 3
"""In one batch, for the earlier case that makes a later one fail."""

_PARTS = 8


def run_cases(program: Program, cases: Sequence[str]) -> Results:
    """`cases` are in the binary's order."""
    inquiry = _Inquiry(program)
    results: Results = {}
    for batch in _cut(cases) if program.manners.writes_json else [[case] for case in cases]:
        results |= inquiry.settle(batch)
    for case, result in results.items():
        if result.verdict is Verdict.SKIPPED:
            result.reason = re.sub(r"(?s).*?: Skipped\n", "", result.log, count=1).strip()[:200] or "GTEST_SKIP()"
        elif result.verdict.is_failure:
            result.reason = f"{case} {result.reason or 'failed'}"
            company = inquiry.company.get(case)
            command = to_paste([*program.argv, f"--gtest_filter={filter_of(company or [case])}"])
            result.log += f"\nto run {'them together' if company else 'it alone'}: {command}"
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


class _Inquiry:
    def __init__(self, program: Program) -> None:
        self._program = program
        self.company: dict[str, list[str]] = {}
        """For a case that passes alone, the cases of a process in which it fails, itself among them."""
        self._faults = 0
        """How many have been laid at a case."""
        self._searches = MAX_SEARCHES
        self._spoilers: list[str] = []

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
        return results | self._blame_company(fault, batch[: batch.index(suspects[-1]) + 1], results)

    def _was_only_slow(self, batch: list[str], seconds_alone: float) -> bool:
        """With no progress lines, the limit of one case was laid on the whole batch."""
        patient = dataclasses.replace(self._program, seconds=self._program.seconds + 2 * seconds_alone)
        return attempt(patient, batch).fault is None

    def _blame_company(self, fault: CaseResult, batch: list[str], known: Results) -> Results:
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
            earlier = self._find_spoilers(earlier, fails_after)
        others = earlier[0] if len(earlier) == 1 else f"{len(earlier)} other cases"
        when = f"after {others} in one process" if earlier else "once"
        if earlier:
            self.company[case] = [*earlier, case]
        reason = f"passes alone{'' if earlier else ', and may be flaky'}, but {when} it {result.reason or 'failed'}"
        return dataclasses.replace(result, reason=reason)

    def _find_spoilers(self, earlier: list[str], fails_after: Callable[[list[str]], bool]) -> list[str]:
        """Return few of the `earlier` cases after which the failure repeats, or none if it does not repeat."""
        for known in self._spoilers:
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
        self._spoilers += earlier if len(earlier) == 1 else []
        return earlier


def _is_new_failure(case: str, result: CaseResult, outcome: Attempt) -> bool:
    """Whether a smaller process shows a crash or a hang in a case, which the batch had not shown to be there."""
    return case not in outcome.results and result.verdict.is_failure and bool(result.reason)
