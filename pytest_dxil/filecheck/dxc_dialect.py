"""Where DXC's FileCheck, which is LLVM 3.7's, matches or reports in another way."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_dxil.filecheck.matcher import Matcher
from pytest_dxil.filecheck.pattern import Pattern, Span
from pytest_dxil.filecheck.reporter import Reporter, quote

_SPACE = re.compile(rb"[ \t\n\r]*")


class DxcReporter(Reporter):
    def missing(self, pattern: Pattern, start: int, end: int, repetition: int) -> None:
        message = b"expected string not found in input"
        skipped = len(next(_SPACE.finditer(self.input.text, start, end))[0])
        start += skipped
        notes = [_describe(text, value) for text, value in pattern.substitutions(self.variables)]
        self.log.show(pattern.source, "error", message, pattern.start)
        for note in (b"scanning from here", *notes):
            self.log.show(self.input, "note", note, start)
        self.fail(pattern, message, start, self.show_intended_match(pattern, start, end), notes, skipped)


def _describe(text: bytes, value: object) -> bytes:
    is_expression = text.startswith(b"@")
    if isinstance(value, bytes):
        return b"with %b %b equal to %b" % (b"expression" if is_expression else b"variable", quote(text), quote(value))
    return b"uses %b %b" % (b"incorrect expression" if is_expression else b"undefined variable", quote(text))


class DxcMatcher(Matcher):
    """Its messages carry the prefix of the directive that follows the DAG and NOT directives."""

    def check_excluded(self, owner: Pattern, excluded: Sequence[Pattern], start: int, end: int) -> bool:
        for pattern in excluded:
            if span := self.search(pattern, start, end):
                message, log = owner.prefix + b"-NOT: string occurred!", self.reporter.log
                log.show(self.reporter.input, "error", message, span[0])
                log.show(pattern.source, "note", owner.prefix + b"-NOT: pattern specified here", pattern.start)
                self.reporter.fail(pattern, message, None, span[0], [])
                return False
        return True

    def check_groups(self, owner: Pattern, excluded: list[Pattern], start: int, end: int) -> int | None:
        """Matches may overlap, and the first DAG after a NOT is searched for from the start of the group before."""
        origin = farthest = start
        for pattern in owner.before:
            if pattern.kind == "NOT":
                excluded.append(pattern)
                continue
            if not (span := self.expect(pattern, start, end)):
                return None
            if excluded:
                if span[0] < farthest:
                    self._report_reordering(owner.prefix, pattern, excluded[0], span, farthest)
                    return None
                start = farthest
                # DXC takes the match's offset for the length of the gap, so the NOT reaches past the match.
                if not self.check_excluded(owner, excluded, start, min(start + span[0] - origin, end)):
                    return None
                excluded.clear()
            self.matches.append((pattern, span))
            farthest = max(farthest, span[1])
        return farthest

    def _report_reordering(self, prefix: bytes, pattern: Pattern, crossed: Pattern, span: Span, farthest: int) -> None:
        log, source = self.reporter.log, self.reporter.input
        message = prefix + b"-DAG: found a match of CHECK-DAG reordering across a CHECK-NOT"
        log.show(source, "error", message, span[0])
        log.show(source, "note", prefix + b"-DAG: the farthest match of CHECK-DAG is found here", farthest)
        log.show(crossed.source, "note", prefix + b"-NOT: the crossed pattern specified here", crossed.start)
        log.show(pattern.source, "note", prefix + b"-DAG: the reordered pattern specified here", pattern.start)
        self.reporter.fail(pattern, message, farthest, span[0], [])
