"""Mends hand-written directives, one mismatch at a time. Regexes and variables stay."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from pytest_dxil.errors import InputError
from pytest_dxil.features.update.checker import Checker
from pytest_dxil.features.update.document import decode, line_before_edit
from pytest_dxil.features.update.edit import Doubt, Edit, Surroundings
from pytest_dxil.features.update.handwritten.candidates import candidates_for
from pytest_dxil.features.update.handwritten.changes import Kind
from pytest_dxil.features.update.handwritten.failure import Candidate, Failure
from pytest_dxil.features.update.handwritten.judge import doubts_about
from pytest_dxil.features.update.handwritten.renames import Vocabulary, renamed, with_renamed_exclusions
from pytest_dxil.features.update.pattern import sample, squeeze
from pytest_dxil.features.update.safety import refuse_excluded_text

MAX_REPAIRS = 500
"""For one FileCheck command."""

Reword = Callable[[Failure], Candidate | None]
"""Returns the edit of a directive that expects a diagnostic, whose own doubt is the only one."""


def repair(text: bytes, checker: Checker, surroundings: Surroundings, reword: Reword) -> Edit:
    """Return the check file as it passes, or raise InputError with the directive that cannot be mended."""
    return _Repair(text, checker, surroundings, reword).result()


class _Repair:
    def __init__(self, text: bytes, checker: Checker, surroundings: Surroundings, reword: Reword) -> None:
        self._original = text
        self._checker = checker
        self._folders = surroundings.folders
        self._reword = reword
        self._output = decode(checker.output).replace("\r\n", "\n").split("\n")
        if not checker.has_option("strict-whitespace"):
            self._output = [squeeze(line) for line in self._output]
        self._vocabulary = Vocabulary(text, self._output, surroundings)
        self._edit = Edit(text)
        self._replaced: list[tuple[str, str]] = []
        self._removable = sum(each.kind not in ("NOT", "LABEL") for each in checker.directives(text)) // 2

    def result(self) -> Edit:
        edit = self._edit
        for _ in range(MAX_REPAIRS):
            if not (mismatches := self._checker.mismatches(edit.text)):
                edit.text = with_renamed_exclusions(edit.text, self._checker, self._replaced)
                return edit
            try:
                text, doubts = self._mend(Failure(edit.text, self._checker, mismatches[0], self._output, self._folders))
            except InputError as error:
                raise InputError(error.cause, line=line_before_edit(self._original, edit.text, error.line)) from None
            line = line_before_edit(self._original, edit.text, mismatches[0].line) if doubts else None
            edit.doubts += [dataclasses.replace(doubt, line=line) for doubt in doubts]
            edit.text = text
        raise InputError(f"more than {MAX_REPAIRS} hand-written directives fail")

    def _mend(self, failure: Failure) -> tuple[bytes, list[Doubt]]:
        if reworded := self._reword(failure):
            return self._applied(failure, reworded), [Doubt(reworded.doubt)] if reworded.doubt else []
        if not self._checker.failed_source and (text := self._renamed(failure)):
            return text, []
        best, rivals = _choose(failure, candidates_for(failure))
        if best is None:
            return self._removed(failure)
        doubts = doubts_about(failure, best, rivals, self._vocabulary)
        if self._checker.failed_source and not doubts:
            doubts = [Doubt(f"{', '.join(map(str, best.changes[:3]))}, in the output of a command that failed")]
        possible = [doubt.rename for doubt in doubts if doubt.rename]
        self._edit.renames.update(each for each in possible if self._vocabulary.is_new_to_the_suite(each.new))
        self._replaced += possible
        self._replaced += [(each.old, each.new) for each in best.changes if each.old and each.kind == Kind.FLAG]
        return self._applied(failure, best), doubts

    def _applied(self, failure: Failure, best: Candidate) -> bytes:
        is_whole_line = failure.directive.kind in ("NEXT", "EMPTY") and best.kind > Kind.NUMBER
        added = [*best.new_lines, self._output[best.target] if is_whole_line else best.pattern]
        refuse_excluded_text(failure.exclusions + self._checker.implicit_exclusions, [sample(failure.parts)], added)
        return failure.edited(best)

    def _renamed(self, failure: Failure) -> bytes | None:
        """An earlier directive with the old word may have matched a longer one, too far down."""
        for directive in (failure.directive, *reversed(failure.earlier)):
            if renames := self._vocabulary.renames_in(directive, failure.mismatch.variables):
                text = renamed(failure.text, self._checker, self._output, renames)
                if all(each.line and each.line != failure.directive.line for each in self._checker.mismatches(text)):
                    self._edit.renames.update(renames)
                    self._replaced += renames
                    return text
        return None

    def _removed(self, failure: Failure) -> tuple[bytes, list[Doubt]]:
        directive = failure.directive
        wanted = sum(each.pattern == directive.pattern for each in (*failure.earlier, directive, *failure.later))
        found = [index for index in failure.section if failure.fits(directive, index)]
        self._removable -= 1
        if directive.kind in ("PLAIN", "NEXT") and len(found) >= wanted:
            why = f"the output has it in another place, at line {found[0] + 1}"
        elif directive.kind in ("LABEL", "COUNT") or self._removable < 0:
            why = "no line of the output is enough like it, with its regexes and variables as they are"
        elif any(part.kind == "definition" and f"[[{part.name}]]".encode() in failure.text for part in failure.parts):
            why = "its line is gone from the output, and other directives use its variable"
        else:
            return failure.removed(), [Doubt(f"its line is gone from the output: `{decode(directive.pattern)}`")]
        raise InputError(f"no edit of this {failure.name}: {why}", line=directive.line)


def _choose(failure: Failure, candidates: Sequence[Candidate]) -> tuple[Candidate | None, list[Candidate]]:
    """Return the most harmless edit that passes, and those like it that no later directive accounts for."""

    def rank(candidate: Candidate) -> tuple[int, int]:
        return (candidate.kind, 0) if candidate.kind <= Kind.REGISTER else (Kind.OTHER, candidate.cost)

    passing: list[tuple[Candidate, float]] = []
    for candidate in sorted(candidates, key=lambda each: (rank(each), each.target)):
        if passing and rank(candidate) > rank(passing[0][0]):
            break
        is_chained = failure.directive.kind in ("NEXT", "EMPTY", "SAME")
        if candidate.kind > Kind.REGISTER and not is_chained and failure.is_taken(candidate.target):
            continue
        if (progress := failure.progress(candidate)) is not None:
            passing.append((candidate, progress))
    if not passing:
        return None, []
    furthest = max(progress for _, progress in passing)
    best, *others = [candidate for candidate, progress in passing if progress == furthest]
    return best, _unexplained(failure, [other for other in others if other.pattern != best.pattern])


def _unexplained(failure: Failure, rivals: Sequence[Candidate]) -> list[Candidate]:
    """Lines that fit equally well are no doubt if later directives need them."""
    takers = list(failure.later[: 4 * len(rivals) + 8])
    left = []
    for rival in rivals:
        fits = ((found, failure.refit(found, rival.target, rival.cost)) for found in takers)
        if taker := next((found for found, fit in fits if fit and fit.cost <= rival.cost), None):
            takers.remove(taker)
        else:
            left.append(rival)
    return left
