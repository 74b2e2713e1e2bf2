"""Lists the lines of output that a failing directive may have become, each with the edit that fits it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from pytest_dxil.features.update.document import decode
from pytest_dxil.features.update.handwritten.changes import Kind, changes_between
from pytest_dxil.features.update.handwritten.failure import Candidate, Failure
from pytest_dxil.features.update.handwritten.refit import Refit

MAX_NEW_LINES = 12
"""That are added in one place to a chain of CHECK-NEXT."""

_LINES_TRIED = 16
_NEW_LINE_COST = 8
_MARGIN = 14
"""A line that costs this much more than the best is no rival."""
_ENOUGH_KEPT = 0.5
_ENOUGH_KEPT_IN_PLACE = 0.3
_ANNOTATION = re.compile(r"\s*(?:$|[;#!]|//|, (?:!|align ))")


def candidates_for(failure: Failure) -> list[Candidate]:
    return list(_in_chain(failure) if failure.directive.kind in ("NEXT", "EMPTY") else _anywhere(failure))


def _candidate(failure: Failure, target: int, found: Refit, extra: int = 0, new_lines: Sequence[str] = ()) -> Candidate:
    line, pattern, doubt = failure.output[target], found.pattern, ""
    changes = changes_between(found.old_line, line)
    is_open = sum(map(pattern.count, "(<[{")) > sum(map(pattern.count, ")>]}"))
    was_open = sum(map(failure.directive.pattern.count, b"(<[{")) > sum(map(failure.directive.pattern.count, b")>]}"))
    is_whole = _ANNOTATION.match(found.rest) or was_open or not (is_open or found.rest.startswith(","))
    if not is_whole and not pattern.endswith("}}"):
        # The check may have covered the whole line, and then it still must.
        covered = next((size for size in range(len(found.rest), 0, -1) if pattern.endswith(found.rest[:size])), 0)
        pattern += failure.escape(found.rest[covered:].rstrip())
        doubt = f"its line now goes on with `{found.rest.strip()}`"
    return Candidate(target, pattern, found.cost + extra, changes, new_lines, doubt)


def _anywhere(failure: Failure) -> Iterator[Candidate]:
    directive, variables = failure.directive, failure.mismatch.variables
    words = set(re.findall(r"\w+", " ".join(part.source for part in failure.parts if part.kind == "text")))
    values = {word for part in failure.parts for word in re.findall(r"\w+", variables.get(part.name, ""))}
    window = failure.window[:1] if directive.kind == "SAME" else failure.window
    shared = {index: len((words | values).intersection(re.findall(r"\w+", failure.output[index]))) for index in window}
    names_a_function = directive.kind == "LABEL" or b"define " in directive.pattern
    limit = math.inf
    for target in sorted(shared, key=lambda index: -shared[index])[:_LINES_TRIED]:
        found = failure.refit(directive, target, limit) if shared[target] else None
        if not found or not found.cost or (names_a_function and found.lost_symbol):
            continue
        candidate = _candidate(failure, target, found)
        enough = _ENOUGH_KEPT_IN_PLACE if directive.kind == "SAME" else _ENOUGH_KEPT
        if found.share_kept < enough and not (found.share_kept and candidate.kind <= Kind.REGISTER):
            continue
        if directive.kind == "LABEL" and (
            any(failure.fits(label, target) for label in failure.other_labels)
            or (b"@" not in directive.pattern and not words.issubset(re.findall(r"\w+", found.pattern)))
        ):
            continue  # It would be another function's label.
        limit = min(limit, found.cost + _MARGIN)
        yield candidate


def _in_chain(failure: Failure) -> Iterator[Candidate]:
    """Its line has changed, or new lines have come before it, or both."""
    directive, output, first = failure.directive, failure.output, failure.window.start
    following = failure.later[0] if failure.later else None
    may_add = not re.search(r"\w", failure.lead())
    limit = math.inf
    for target in failure.window[: MAX_NEW_LINES + 1 if may_add else 1]:
        new_lines = output[first:target]
        if any(not line.strip() and (line or not failure.checker.knows_empty) for line in new_lines):
            return
        extra = _NEW_LINE_COST * len(new_lines)
        if new_lines and failure.fits(directive, target):
            yield Candidate(target, decode(directive.pattern), extra, new_lines=new_lines)
            return
        is_followed = bool(following and failure.fits(following, target + 1))
        if following and following.kind != "SAME" and failure.fits(following, target) and not is_followed:
            return
        found = failure.refit(directive, target, limit - extra) if directive.kind == "NEXT" else None
        enough = 0 if is_pinned(failure, target) else _ENOUGH_KEPT if new_lines else _ENOUGH_KEPT_IN_PLACE
        if found and output[target].strip():
            extra += 0 if is_followed or not following or following.kind != "NEXT" else _NEW_LINE_COST
            candidate = _candidate(failure, target, found, extra, new_lines)
            if found.share_kept >= enough or candidate.kind <= Kind.REGISTER:
                limit = min(limit, candidate.cost)
                yield candidate


def is_pinned(failure: Failure, target: int) -> bool:
    """Whether the directives on both sides leave it this line and no other."""
    if failure.directive.kind == "SAME":
        return True
    following = failure.later[0] if failure.later else None
    is_next = failure.directive.kind == "NEXT" and target == failure.window.start
    return bool(is_next and following and following.kind in ("NEXT", "EMPTY") and failure.fits(following, target + 1))
