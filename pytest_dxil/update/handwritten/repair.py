"""Mends hand-written directives, one mismatch at a time. None is deleted, and only plain text is edited."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_dxil.checks.render import render, wildcard
from pytest_dxil.errors import InputError
from pytest_dxil.filecheck.records import Directive
from pytest_dxil.update.checker import Checker, Mismatch
from pytest_dxil.update.document import Document, decode
from pytest_dxil.update.handwritten.refit import Refit, refit
from pytest_dxil.update.pattern import occurs, parts_of, sample, squeeze
from pytest_dxil.update.safety import refuse_excluded_text, without_folders

MAX_REPAIRS = 500
"""For one FileCheck command."""
MAX_NEW_LINES = 12
"""That are added in one place to a chain of CHECK-NEXT."""

_CANDIDATES = 12
_NEW_LINE_COST = 8
_ONE_WORD = 9
"""What it costs at most to replace or drop one word."""
_ENOUGH_KEPT = 0.5
_ENOUGH_KEPT_OF_SEVERAL = 0.65
_ENOUGH_KEPT_IN_PLACE = 0.3


@dataclass(frozen=True, slots=True)
class _Candidate:
    target: int
    """The index of the line of output."""
    pattern: str
    cost: int
    new_lines: Sequence[str] = ()


def repair(text: bytes, checker: Checker, folders: Sequence[str]) -> bytes:
    """Return the check file as it passes, or raise InputError with the directive that cannot be mended."""
    output = decode(checker.output).replace("\r\n", "\n").split("\n")
    if not checker.has_option("strict-whitespace"):
        output = [squeeze(line) for line in output]
    added_at: list[int] = []
    for _ in range(MAX_REPAIRS):
        if not (mismatches := checker.mismatches(text)):
            return text
        try:
            mended = _Repair(text, checker, mismatches[0], output, folders).mend()
        except InputError as error:
            line = error.line
            for added in reversed(added_at):
                line = line and line - (line > added)
            raise InputError(error.cause, line=line) from None
        added_at += [mismatches[0].line] * (mended.count(b"\n") - text.count(b"\n"))
        text = mended
    raise InputError(f"more than {MAX_REPAIRS} hand-written directives fail")


class _Repair:
    def __init__(
        self, text: bytes, checker: Checker, mismatch: Mismatch, output: Sequence[str], folders: Sequence[str]
    ) -> None:
        self._text = text
        self._checker = checker
        self._mismatch = mismatch
        self._output = output
        self._folders = folders
        directives = checker.directives(text)
        index = next((index for index, found in enumerate(directives) if found.line == mismatch.line), None)
        if index is None or mismatch.excluded:
            raise refusal_for(mismatch)
        self._directive = directives[index]
        self._parts = parts_of(self._directive)
        labels = [at for at, found in enumerate(directives) if found.kind == "LABEL"]
        start = max((at for at in labels if at < index), default=0)
        end = min((at for at in labels if at > index), default=len(directives))
        self._exclusions = [found for found in directives[start:end] if found.kind == "NOT"]
        self._later = [found for found in directives[index + 1 : end] if found.kind != "NOT"]
        self._other_labels = [directives[at] for at in labels if at != index]
        self._first = max(mismatch.after - (self._directive.kind in ("SAME", "DAG", "PLAIN", "COUNT")), 0)
        ends = (
            at for at in range(mismatch.after, len(output)) if end < len(directives) and self._at(directives[end], at)
        )
        self._window = range(self._first, next(ends, len(output)))

    def _at(self, directive: Directive, index: int) -> bool:
        if index >= len(self._output):
            return False
        if directive.kind == "EMPTY":
            return not self._output[index]
        return occurs(parts_of(directive), self._output[index], self._mismatch.variables)

    def _refuse(self, why: str) -> InputError:
        directive = self._directive
        name = directive.prefix + ("" if directive.kind == "PLAIN" else f"-{directive.kind}")
        return InputError(f"no safe edit of this {name}: {why}", line=directive.line)

    def mend(self) -> bytes:
        kind = self._directive.kind
        proposals = self._in_chain() if kind in ("NEXT", "EMPTY") else self._anywhere()
        passing: list[tuple[_Candidate, bytes, float]] = []
        for candidate in sorted(proposals, key=lambda candidate: (candidate.cost, candidate.target)):
            if passing and candidate.cost > passing[0][0].cost:
                break
            text = self._apply(candidate)
            edited = range(self._directive.line, self._directive.line + len(candidate.new_lines) + 1)
            failing = [found.line for found in self._checker.mismatches(text) if not found.excluded]
            if not any(line in edited or not line for line in failing):
                later = (line - len(candidate.new_lines) for line in failing if line > edited[-1])
                passing.append((candidate, text, min(later, default=math.inf)))
        if not passing:
            raise self._refuse("no line of the output is enough like it, with its regexes and variables as they are")
        furthest = max(progress for _, _, progress in passing)
        best, *rivals = [(candidate, text) for candidate, text, progress in passing if progress == furthest]
        self._refuse_a_guess(best[0], [candidate for candidate, text in rivals if text != best[1]])
        added = [*best[0].new_lines, self._output[best[0].target] if kind in ("NEXT", "EMPTY") else best[0].pattern]
        refuse_excluded_text(self._exclusions + self._checker.implicit_exclusions, [sample(self._parts)], added)
        return best[1]

    def _refuse_a_guess(self, best: _Candidate, rivals: Sequence[_Candidate]) -> None:
        """Lines that fit equally well are no doubt if later directives need them."""
        takers = list(self._later[: 4 * len(rivals) + 8])
        for rival in rivals:
            fits = ((found, self._refit(found, rival.target, rival.cost)) for found in takers)
            taker = next((found for found, fit in fits if fit and fit.cost <= rival.cost), None)
            if taker is None:
                lines = f"lines {best.target + 1} and {rival.target + 1}"
                raise self._refuse(f"it could mean either of the output's {lines}")
            takers.remove(taker)

    def _refit(self, directive: Directive, target: int, limit: float) -> Refit | None:
        def escape(text: str, following: str) -> str:
            return text if directive.literal else self._escape(text, following)

        whole, strict = (self._checker.has_option(name) for name in ("match-full-lines", "strict-whitespace"))
        line = self._output[target] if strict or not whole else self._output[target].strip()
        parts = parts_of(directive)
        found = refit(parts, line, self._mismatch.variables, escape, whole=whole, strict=strict, limit=limit)
        return None if found and directive.literal and "{{" in found.pattern and "{{" not in line else found

    def _escape(self, text: str, following: str = "") -> str:
        return render(without_folders(text, self._folders), wildcard, self._checker.prefixes, following)

    def _anywhere(self) -> Iterator[_Candidate]:
        directive = self._directive
        words = set(re.findall(r"\w+", " ".join(part.source for part in self._parts if part.kind == "text")))
        words.update(w for part in self._parts for w in re.findall(r"\w+", self._mismatch.variables.get(part.name, "")))
        window = self._window[:1] if directive.kind == "SAME" else self._window
        shared = {index: len(words.intersection(re.findall(r"\w+", self._output[index]))) for index in window}
        names_a_function = directive.kind == "LABEL" or b"define " in directive.pattern
        limit = math.inf
        for target in sorted(shared, key=lambda index: -shared[index])[:_CANDIDATES]:
            found = self._refit(directive, target, limit) if shared[target] else None
            if not found or not found.cost or (names_a_function and found.lost_symbol):
                continue
            enough = _ENOUGH_KEPT if found.cost <= _ONE_WORD or found.only_deletes else _ENOUGH_KEPT_OF_SEVERAL
            if found.share_kept < (_ENOUGH_KEPT_IN_PLACE if directive.kind == "SAME" else enough):
                continue
            if directive.kind == "LABEL" and (
                any(self._at(label, target) for label in self._other_labels)
                or (b"@" not in directive.pattern and not words.issubset(re.findall(r"\w+", found.pattern)))
            ):
                continue  # It would be another function's label.
            if directive.kind != "DAG" or not any(self._at(later, target) for later in self._later):
                limit = min(limit, found.cost + _ONE_WORD)
                yield _Candidate(target, found.pattern, found.cost)

    def _in_chain(self) -> Iterator[_Candidate]:
        """Its line has changed, or new lines have come before it, or both."""
        first = self._window.start
        following = self._later[0] if self._later else None
        may_add = not re.search(r"\w", self._lead())
        limit = math.inf
        for target in self._window[: MAX_NEW_LINES + 1 if may_add else 1]:
            new_lines = self._output[first:target]
            if any(not line.strip() and (line or not self._checker.knows_empty) for line in new_lines):
                return
            extra = _NEW_LINE_COST * len(new_lines)
            if new_lines and self._at(self._directive, target):
                yield _Candidate(target, decode(self._directive.pattern), extra, new_lines)
                return
            is_followed = bool(following and self._at(following, target + 1))
            if following and self._at(following, target) and not is_followed:
                if not new_lines:
                    raise self._refuse("its line is gone from the output, and no directive is ever deleted")
                return
            found = self._refit(self._directive, target, limit - extra) if self._directive.kind == "NEXT" else None
            is_pinned = is_followed and following is not None and following.kind == "NEXT" and not new_lines
            enough = 0 if is_pinned else _ENOUGH_KEPT if new_lines else _ENOUGH_KEPT_IN_PLACE
            if found and found.share_kept >= enough and self._output[target].strip():
                doubt = 0 if is_followed or not following or following.kind != "NEXT" else _NEW_LINE_COST
                limit = min(limit, found.cost + extra + doubt)
                yield _Candidate(target, found.pattern, found.cost + extra + doubt, new_lines)

    def _lead(self) -> str:
        """Return what stands before the directive on its line."""
        line = self._text.split(b"\n")[self._directive.line - 1]
        return decode(line[: self._directive.column - 1]).removeprefix("\ufeff")

    def _apply(self, candidate: _Candidate) -> bytes:
        document = Document(self._text)
        index = self._directive.line - 1
        line, lead = document.lines[index], self._lead()
        old = decode(self._directive.pattern)
        colon = line.index(":", len(lead)) + 1
        start = line.index(old, colon)
        pattern = candidate.pattern if self._checker.is_exact else candidate.pattern.strip(" \t")
        document.replace(index, line[:start] + pattern + line[start + len(old) :])
        gap = "" if self._checker.is_exact else line[colon:start] or " "
        lead += self._directive.prefix
        for new in candidate.new_lines:
            text = self._escape(new if self._checker.is_exact else new.strip())
            document.insert(index, [f"{lead}-NEXT:{gap}{text}" if new else f"{lead}-EMPTY:"])
        return document.to_bytes()


def refusal_for(mismatch: Mismatch) -> InputError:
    if mismatch.excluded:
        return InputError(
            "the output has what a CHECK-NOT forbids, and that is never edited", line=mismatch.line or None
        )
    return InputError(f"FileCheck reports: {mismatch.message[:300]}", line=mismatch.line or None)
