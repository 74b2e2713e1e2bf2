"""Rewords a CHECK line that expects a diagnostic. Its place and its severity stay as they are written."""

from __future__ import annotations

import math
import re

from pytest_dxil.features.update.diagnostics.wording import requoted
from pytest_dxil.features.update.document import decode
from pytest_dxil.features.update.handwritten.failure import Candidate, Failure
from pytest_dxil.features.update.pattern import occurs, parse, sample

SEVERITY = re.compile(r"(?:^|(?<=[:\s}]))(?:error|warning|note|remark|Error|ERROR)(?: ?\[?[A-Z]+\d+\]?)?: *(?=\S)")
_NAMES_A_LINE = re.compile(r"@LINE|:\d+:|\(\d+[,)]")
_LINES_TRIED = 8


def reword(failure: Failure) -> Candidate | None:
    """Return None if the directive expects no diagnostic, or if there is none that it could mean."""
    directive = failure.directive
    pattern = decode(directive.pattern)
    severity = SEVERITY.search(pattern)
    if directive.kind in ("EMPTY", "LABEL") or not (severity or failure.checker.failed_source):
        return None
    head = pattern[: severity.end()] if severity else ""
    window = failure.window[:1] if directive.kind in ("NEXT", "SAME") else failure.window
    quoted = sample(parse(pattern[len(head) :]))
    options = []
    for target in window:
        line = failure.output[target]
        if (found := SEVERITY.search(line)) and (not head or occurs(parse(head.rstrip()), line[: found.end()])):
            options.append((requoted(quoted, line[found.end() if head else found.start() :]), target))
    is_placed = bool(_NAMES_A_LINE.search(head))
    if directive.kind not in ("NEXT", "SAME") and not is_placed:
        options = [option for option in options if not failure.is_taken(option[1]) or _has_spare(failure, option[1])]
    # The place may be an expression that only FileCheck can work out, so the nearest lines are tried too.
    likely = sorted(options, key=lambda option: -option[0].likeness)[:_LINES_TRIED]
    passing = []
    for quotation, target in dict.fromkeys([*likely, *(options[:_LINES_TRIED] if is_placed else ())]):
        if not (quotation.is_rewording or is_placed):
            continue
        new = _pattern(failure, head, quotation.text, target)
        if new and (progress := failure.progress(Candidate(target, new, 0))) is not None:
            passing.append((quotation.is_rewording, progress, quotation.likeness, -target, new, quotation))
    if not passing:
        return None
    is_rewording, _, _, target, new, quotation = max(passing)
    doubt = ""
    if not is_rewording:
        doubt = f"another diagnostic is in its place: `{failure.output[-target].strip()}`"
    elif not is_placed and directive.kind != "SAME":
        is_unrivalled = quotation.is_close and all(
            each.text == quotation.text or not each.is_close for each, _ in options
        )
        is_still_there = any(failure.fits(directive, at) for at in failure.section)
        if is_still_there or not (is_unrivalled or _is_the_only_one(failure, -target, head)):
            doubt = "it names no line, and there are other diagnostics, so its own may be gone"
    return Candidate(-target, new, 0, doubt=doubt)


def _pattern(failure: Failure, head: str, text: str, target: int) -> str | None:
    directive = failure.directive
    tail = parse(decode(directive.pattern)[len(head) :])
    if any(part.kind != "text" for part in tail) or failure.checker.has_option("match-full-lines"):
        found = failure.refit(directive, target, math.inf)
        return found.pattern if found and found.pattern.startswith(head) else None
    if head:  # The quotation must go on from the severity.
        line = failure.output[target]
        found_at = SEVERITY.search(line)
        start = found_at.end() if found_at else 0
        text = line[start : line.index(text, start) + len(text)]
    return head + (text if directive.literal else failure.escape(text))


def _has_spare(failure: Failure, target: int) -> bool:
    """Whether its message comes more often than later directives ask for it."""
    takers = [each for each in failure.later if failure.fits(each, target)]
    if not takers or target < failure.mismatch.after:
        return False
    rest = range(failure.mismatch.after, failure.window.stop)
    return sum(failure.fits(takers[0], at) for at in rest) > sum(each.pattern == takers[0].pattern for each in takers)


def _is_the_only_one(failure: Failure, target: int, head: str) -> bool:
    """Whether every other diagnostic of its severity has a directive, so that none can be mistaken for it."""
    lines = [at for at in failure.section if SEVERITY.search(line := failure.output[at]) and occurs(parse(head), line)]
    others = [*failure.earlier, *failure.later]
    rest = [at for at in lines if at != target and not any(failure.fits(each, at) for each in others)]
    unmatched = [each for each in failure.later if not any(failure.fits(each, at) for at in failure.section)]
    return len(rest) <= len(unmatched)
