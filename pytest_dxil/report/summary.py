"""The end of a run: each cause of failures once, the retried tests, and the skips and expected failures by reason."""

from __future__ import annotations

import os
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from pytest_dxil.report.result import Result
from pytest_dxil.report.text import one_line

MOST_REPORTS = 100
"""Of so many causes the report is shown. Nobody reads more."""
FEW_TESTS = 20
"""Up to so many tests of one cause get a line each."""
_ROWS = 10


@dataclass(slots=True)
class Cause:
    first: Result
    """The failure whose report is shown."""
    others: list[Result] = field(default_factory=list)
    is_shown: bool = True

    def others_lines(self) -> list[str]:
        """Return the lines that follow the report: the other tests, each with what features found out about it."""
        if not self.others:
            return []
        lines = [f"{len(self.others) + 1:,} tests fail with this error. The others:"]
        others = sorted(self.others, key=lambda each: each.name)
        plain = [each for each in others if not each.findings or each.findings == self.first.findings]
        if len(plain) < FEW_TESTS:
            lines += [f"  {name_and_line(each)}" for each in plain]
        else:
            names = "  ".join(name_and_line(each).replace(" ", "\0") for each in plain)
            rows = textwrap.wrap(names, 118, break_long_words=False, break_on_hyphens=False)
            lines += ["  " + row.replace("\0", " ") for row in rows]
        for each in others:
            if each.findings and each.findings != self.first.findings:
                lines += [f"  {name_and_line(each)}", *(f"    {line}" for line in each.findings.split("\n"))]
        return lines


class Causes:
    def __init__(self, failures: Iterable[Result] = (), shows_all: bool = False) -> None:
        self._shows_all = shows_all
        self._by_key: dict[object, Cause] = {}
        for failure in failures:
            self.add(failure)

    def add(self, failure: Result) -> Cause:
        key = failure.cause if failure.cause and not self._shows_all else len(self._by_key)
        if key in self._by_key:
            self._by_key[key].others.append(failure)
        else:
            self._by_key[key] = Cause(failure, is_shown=self._shows_all or len(self._by_key) < MOST_REPORTS)
        cause = self._by_key[key]
        cause.is_shown |= bool(failure.findings)
        return cause

    def in_order(self) -> list[Cause]:
        """Return those with the most tests first. A cause of several tests is always shown."""
        for cause in self._by_key.values():
            cause.is_shown |= bool(cause.others)
        return sorted(self._by_key.values(), key=lambda cause: -len(cause.others))

    def lines(self, flag: str) -> list[str]:
        """Return the whole report. `flag` is the one that shows every failure."""
        causes = self.in_order()
        lines = []
        for cause in causes:
            if cause.is_shown:
                lines += [f"FAILED {one_line(cause.first.name)}", *cause.first.text.rstrip("\n").split("\n")]
                lines += [*cause.others_lines(), ""]
        hidden = [cause.first for cause in causes if not cause.is_shown]
        lines += [f"FAILED {one_line(each.name)} - {one_line(each.reason)}" for each in hidden]
        return [*lines, not_shown(len(hidden), flag)] if hidden else lines


def name_and_line(failure: Result) -> str:
    is_in_test = failure.line and failure.path and failure.name.endswith(os.path.basename(failure.path))
    return one_line(f"{failure.name}:{failure.line}" if is_in_test else failure.name)


def not_shown(count: int, flag: str) -> str:
    return f"Only {MOST_REPORTS} different failures are shown in full. {flag} shows the other {count:,} too."


def tally(results: Collection[Result], verbose: bool) -> list[str]:
    """`results` may leave out the tests that passed at once. Unless `verbose`, long lists of reasons are cut."""
    retried = sorted((each for each in results if each.attempts > 1), key=lambda each: each.name)
    lines = [f"{len(retried)} retried:"] if retried else []
    for each in retried:
        ending = "flaky, passed on attempt" if each.outcome == "passed" else f"{each.outcome} on attempt"
        lines.append(f"  {one_line(each.name)}: {ending} {each.attempts}")
    for outcome, title in (("skipped", "skipped"), ("xfailed", "failed as expected")):
        reasons = Counter(each.reason or "no reason given" for each in results if each.outcome == outcome)
        rows = sorted(reasons.items(), key=lambda row: (-row[1], row[0]))
        shown = rows if verbose else rows[:_ROWS]
        lines += [f"{reasons.total()} {title}:"] if rows else []
        lines += [f"  {count:5}  {one_line(reason)}" for reason, count in shown]
        if rest := rows[len(shown) :]:
            lines.append(f"  {sum(count for _, count in rest):5}  for {len(rest)} other reasons (-v lists them)")
    return lines


def all_skipped_warning(skipped: int, total: int) -> str:
    """Return "" unless the run checked nothing."""
    return f"warning: every test was skipped ({total}), so this run checked nothing" if 0 < total == skipped else ""
