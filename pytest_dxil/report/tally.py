"""Lists retried tests, and counts skips and expected failures by reason, so that they do not pile up unseen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from pytest_dxil.report.result import Result
from pytest_dxil.report.text import one_line

_ROWS = 10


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
