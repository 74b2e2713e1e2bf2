"""Decides whether an edit leaves a directive on the instruction that it checked.

The old output is not known, and a lost line looks like a changed one whenever a similar line is near. So an edit is
safe only if it is of a harmless kind, and nothing suggests that its line was there all along.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from pytest_dxil.update.document import Document
from pytest_dxil.update.edit import Doubt, Rename
from pytest_dxil.update.handwritten.candidates import is_pinned
from pytest_dxil.update.handwritten.changes import Kind, operation_of
from pytest_dxil.update.handwritten.failure import Candidate, Failure
from pytest_dxil.update.handwritten.renames import Vocabulary
from pytest_dxil.update.pattern import occurs, parse

_CALL = re.compile(r"\b(?:call|invoke)\b")
_NUMBER = re.compile(r"(?<![\w.%!#])\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
_YIELDS_A_VALUE = re.compile(r"\s*\S+ = |\s*(?:ret|return)\b")


def doubts_about(failure: Failure, best: Candidate, rivals: Sequence[Candidate], vocabulary: Vocabulary) -> list[Doubt]:
    if best.new_lines:
        return [Doubt(f"the output has a new line before it: `{best.new_lines[0].strip()}`")]
    if best.doubt:
        return [Doubt(best.doubt)]
    if best.kind == Kind.OTHER:
        return [Doubt(", ".join(map(str, best.changes[:3])))]
    doubts = []
    for change in best.changes:
        if change.kind == Kind.WORD:
            rename = Rename(change.old, change.new)
            why = f"{change}, which may be another operation or operand"
            doubts.append(Doubt(why, rename=rename if vocabulary.could_be(rename) else None))
        elif change.is_guess and not (vocabulary.is_unknown(change.new) and vocabulary.is_new_to_the_suite(change.new)):
            doubts.append(Doubt(f"{change}, which may change what the instruction does"))
    if not doubts and (sign := _sign_of_another_line(failure, best, rivals, vocabulary)):
        doubts.append(Doubt(f"{', '.join(map(str, best.changes[:3]))}, but {sign}"))
    return doubts


def _sign_of_another_line(
    failure: Failure, best: Candidate, rivals: Sequence[Candidate], vocabulary: Vocabulary
) -> str | None:
    if _swaps_operands(best) or _uses_another_value(failure.output[best.target], best):
        return "those are other operands"
    if is_pinned(failure, best.target):
        return None
    if rivals:
        return f"it could mean either of the output's lines {best.target + 1} and {rivals[0].target + 1}"
    if any(failure.fits(failure.directive, index) for index in failure.section) and not _is_everywhere(failure, best):
        return "other lines are still as it expects, so one of them may be gone"
    source = _source_lines(failure)
    if all(any(occurs(parts, line) for line in source) for parts in (failure.parts, parse(best.pattern))):
        return "the test's input has both, so one of them may be gone"
    for change in best.changes:
        if change.kind == Kind.REGISTER and change.old in vocabulary.in_output:
            return f"`{change.old}` is still in use"
        if change.kind == Kind.ALIGNMENT and not _is_everywhere(failure, best) and not _is_alone(failure, best):
            return f"other lines keep `{change.old}`"
    return _sign_of_another_number(failure, best, source) if best.kind == Kind.NUMBER else None


def _sign_of_another_number(failure: Failure, best: Candidate, source: Sequence[str]) -> str | None:
    line, gone = failure.output[best.target], set(_numbers_in(change.old for change in best.changes))
    if failure.is_taken(best.target) or not _is_alone(failure, best):
        return "there are other lines of its kind, so its own may be gone"
    if line[:1].isspace() and not _YIELDS_A_VALUE.match(line):
        return "nothing shows that this is the same instruction"
    if gone and _CALL.search(line):
        return "a call with other arguments may be another call"
    if not gone.isdisjoint(_numbers_in(source)):
        return "the test's input has the old number, so its own line may be gone"
    return None


def _swaps_operands(best: Candidate) -> bool:
    olds, news = (sorted(getattr(change, side) for change in best.changes) for side in ("old", "new"))
    return bool(olds) and olds == news


def _uses_another_value(line: str, best: Candidate) -> bool:
    """Values that were only numbered anew all move by the same amount, and so does the one that the line defines."""
    values = [each for each in best.changes if each.is_value]
    shifts = {int(each.new) - int(each.old) for each in values}
    return bool(values) and not (len(shifts) == 1 and line.lstrip().startswith(f"%{values[0].new} ="))


def _numbers_in(texts: Iterable[str]) -> Iterator[float]:
    return (float(number) for text in texts for number in _NUMBER.findall(text))


def _is_everywhere(failure: Failure, best: Candidate) -> bool:
    """Whether what was replaced is gone from the whole output, as after a change of the compiler's style."""
    gone = [re.compile(rf"{re.escape(change.old.lstrip(', '))}\b") for change in best.changes if change.old]
    return bool(gone) and not any(old.search(line) for old in gone for line in failure.output)


def _is_alone(failure: Failure, best: Candidate) -> bool:
    """Whether no other line of its section does the same thing, unless each of them has a directive to itself."""
    operation = operation_of(failure.output[best.target])
    alike = (at for at in failure.section if at != best.target and operation_of(failure.output[at]) == operation)
    return next(alike, None) is None


def _source_lines(failure: Failure) -> list[str]:
    directives = re.compile(r"\b[A-Z][\w-]*(?:\{LITERAL\})?:")
    return [line for line in Document(failure.text).lines if not directives.search(line)]
