"""Finds the lines of output that a directive matches, and those that its instruction may have become."""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from rapidfuzz import fuzz, process

from pytest_dxil.checks import read
from pytest_dxil.features.update.comparisons import Checker
from pytest_dxil.features.update.handwritten.refit import ENOUGH_ALIKE, Fit, Move, is_word, refit, widened
from pytest_dxil.features.update.pattern import Part, parts_of, spans, squeeze
from pytest_dxil.filecheck.records import Directive

SEVERITY = re.compile(r"(?:^|(?<=[:\s}]))(?:error|warning|note|remark|Error|ERROR)(?: ?\[?[A-Z]+\d+\]?)?: *")
_NAMES_A_LINE = re.compile(r"@LINE|:\d+:|\b\d+:\{\{|\(\d+[,)]")
_STATEMENTS = frozenset(["br", "call", "declare", "define", "invoke", "ret", "store", "switch", "unreachable"])
_OPERATION = re.compile(r'^\s*(?:\S+ = )?$|@"?[\w.$?\\]*$')
"""Matches what stands before an opcode, or before a word of a callee's name."""
_WORDS_SEARCHED, _LINES_SEARCHED, _LINES_TRIED = 10, 20, 6
_MUCH_ALIKE = 75
_ENOUGH_KEPT, _ENOUGH_KEPT_IN_PLACE = 0.5, 0.3


class Wanted:
    """A directive, taken apart."""

    def __init__(self, directive: Directive, opens_group: bool) -> None:
        self.directive, self.kind = directive, directive.kind
        self.opens_group = opens_group
        """No CHECK-DAG stands right before it."""
        self.parts = parts_of(directive)
        self.pattern = "".join(part.source for part in self.parts)
        self.texts = [part.source for part in self.parts if part.kind == "text"]
        self.defines = [part.name for part in self.parts if part.kind == "definition"]


class OutputIndex:
    def __init__(self, checker: Checker, test: str) -> None:
        """`test` is the text of the check file."""
        self._whole, self._strict = checker.options.match_full_lines, checker.options.strict_whitespace
        self._failed, self._test = checker.failed_source, test
        self.lines = checker.lines if self._strict else [squeeze(line) for line in checker.lines]
        if self._whole and not self._strict:
            self.lines = [line.strip() for line in self.lines]
        self._text = "\n".join(self.lines)
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]
        self._alike_words = functools.cache(self._find_alike_words)

    @functools.cached_property
    def functions(self) -> list[str]:
        """For each line, the name of its function."""
        return read.Output(self.lines, read.language_of(self._text)).owners

    @functools.cached_property
    def words(self) -> Mapping[str, list[int]]:
        """The lines that have each word."""
        found = defaultdict(list)
        for index, line in enumerate(self.lines):
            for word in dict.fromkeys(re.findall(r"\w+", line)):
                found[word].append(index)
        return dict(found)

    def match(self, wanted: Wanted, index: int, column: int, variables: Mapping[str, str]) -> Fit | None:
        line = self.lines[index]
        if wanted.kind == "EMPTY":
            return None if line else Fit([], line, 0, 0)
        if found := spans(wanted.parts, line, variables, whole=self._whole, strict=self._strict, column=column):
            moves = [Move(part, line[slice(*span)], kept=True) for part, span in zip(wanted.parts, found, strict=True)]
            return Fit(moves, line, found[0][0], 0)
        return None

    def matches(
        self, wanted: Wanted, lines: range, column: int, variables: Mapping[str, str]
    ) -> Iterator[tuple[int, Fit]]:
        """Yield the lines that it matches as it is. `column` is for the first."""
        text = max(wanted.texts, key=len, default="")
        text, index = text if self._strict else squeeze(text), lines.start
        while index < lines.stop and (at := self._text.find(text, self._starts[index], self._starts[lines.stop])) >= 0:
            index = bisect.bisect(self._starts, at) - 1
            start = column if index == lines.start else 0
            if index < lines.stop and (fit := self.match(wanted, index, start, variables)):
                yield index, fit
            index += 1

    def similar(
        self, wanted: Wanted, lines: range, variables: Mapping[str, str], taken: Collection[int] = ()
    ) -> list[int]:
        """Return the few lines that have most of its words, the nearest first among equals."""
        values = [variables.get(part.name, "") for part in wanted.parts if part.kind == "use"]
        words = set(re.findall(r"\w+", " ".join(wanted.texts + values)))
        words.update(*(self._alike_words(word) for word in words - self.words.keys()))
        found: set[int] = set()
        for word in sorted(words & self.words.keys(), key=lambda word: (len(self.words[word]), word))[:_WORDS_SEARCHED]:
            first = bisect.bisect_left(self.words[word], lines.start)
            ahead = self.words[word][first : first + _LINES_SEARCHED + len(taken)]
            found.update(index for index in itertools.filterfalse(taken.__contains__, ahead) if index < lines.stop)
        shared = {index: len(words.intersection(re.findall(r"\w+", self.lines[index]))) for index in sorted(found)}
        best = sorted(shared, key=lambda index: -shared[index])[: _LINES_TRIED - 2]
        near = (index for index in shared if index not in best and shared[index] >= shared[best[0]] * 2 // 3)
        return [*best, *itertools.islice(near, 2)]

    def _find_alike_words(self, word: str) -> list[str]:
        found = process.extract(word, list(self.words), scorer=fuzz.ratio, limit=3, score_cutoff=ENOUGH_ALIKE)
        return [each[0] for each in found] if len(word) > 3 else []

    def refit(
        self, wanted: Wanted, index: int, column: int, variables: Mapping[str, str], limit: float, is_pinned: bool
    ) -> Fit | None:
        """Return the edit that makes it match this line, if that is still its instruction or its diagnostic.

        A directive `is_pinned` if those on both sides leave it this line and no other.
        """
        line = self.lines[index]
        severity = SEVERITY.search(line) if self._failed or SEVERITY.search(wanted.pattern) else None
        if self._failed and self._failed.status and not severity:
            return None  # Nothing says that this command was meant to fail, so only its messages can be followed.
        fit = refit(wanted.parts, line[column:], variables, whole=self._whole, strict=self._strict, limit=limit)
        if not fit or all(move.kept for move in fit.moves):
            return None
        fit = Fit(fit.moves, line, fit.start + column, fit.cost)
        enough = _ENOUGH_KEPT_IN_PLACE if wanted.kind in ("NEXT", "SAME") or severity else _ENOUGH_KEPT
        if severity and _NAMES_A_LINE.search(wanted.pattern) and _keeps_start(fit, severity.end()):
            enough = 0
        if fit.share_kept < enough and not (is_pinned and wanted.defines):
            return None
        if not severity and not (self._is_same_instruction(fit) and self._is_same_function(wanted, fit)):
            return None
        is_loose = fit.share_kept < _ENOUGH_KEPT and wanted.kind == "NEXT"
        fit = widened(fit, max(severity.end(), column) if severity else column if is_loose else None)
        return fit if severity or self._has_fitting_values(wanted, fit, variables) else None

    def _is_same_instruction(self, fit: Fit) -> bool:
        changed = [move for move in fit.moves if not move.kept and (is_word(move.source) or is_word(move.new))]
        if any(move.source in _STATEMENTS or move.new in _STATEMENTS for move in changed):
            return False
        if fit.line.startswith("declare ") and fit.start and not all(move.is_alike for move in changed):
            return False  # It was a call.
        if fit.moves[0].counts and not fit.moves[0].new and not _OPERATION.search(fit.line[: fit.start]):
            return False  # Its opcode would go, and the rest match the operands of another.
        if not any(move.kept and move.counts and not move.is_wildcard for move in fit.moves):
            return all(_is_much_alike(move) and self._is_renamed(move) for move in changed)
        solid = (move for move in fit.moves if not (move.source or move.new).isspace())
        stretches = sum(not kept for kept, _ in itertools.groupby(move.kept for move in solid))
        before = fit.line[: fit.start]
        for move in fit.moves:
            if move in changed and move.new and move.old and not move.is_alike and _OPERATION.search(before):
                return stretches == 1  # Another operation with other operands is another instruction.
            before += move.new
        return True

    def _has_fitting_values(self, wanted: Wanted, fit: Fit, variables: Mapping[str, str]) -> bool:
        """Whether its values allow this line: outside a chain they tell the line, and none becomes a bare number."""
        changed = [move for move in fit.moves if not move.kept and (move.counts or is_word(move.new))]
        for move in changed:
            if move.old and move.old.kind == "use":
                if wanted.kind not in ("NEXT", "SAME") and (len(changed) > 1 or not move.new):
                    return False
                is_numbered = re.fullmatch(r"%\d+", move.new) or (move.new.isdigit() and f"%{move.new}" in fit.line)
                if is_numbered and {move.new, f"%{move.new}", move.new[1:]}.isdisjoint(variables.values()):
                    return False
                is_replaced = not move.new and any(re.fullmatch(r"%\d+", each.new) for each in changed)
                if is_replaced or fit.line.lstrip().startswith(f"{move.new} ="):
                    return False
            elif re.fullmatch(r"%\D\w*", move.source) and move.new[1:].isdigit() and move.source[1:] in self.words:
                return False  # The value has not lost its name.
        return True

    def _is_same_function(self, wanted: Wanted, fit: Fit) -> bool:
        if wanted.kind != "LABEL" and "define " not in wanted.pattern:
            return True
        names = fit.moves
        if any("@" in text for text in wanted.texts):
            after_sigil = itertools.dropwhile(lambda move: move.source != "@", fit.moves)
            names = list(itertools.takewhile(lambda move: move.source != "(", after_sigil))
        changed = (move for move in names if not move.kept and (move.counts or move.source == "@"))
        return all(move.is_alike and self._is_renamed(move) for move in changed)

    def _is_renamed(self, move: Move) -> bool:
        """Whether the old word is gone from the output, and the test does not know the new one as something else."""
        is_known = re.search(rf"(?<!\w){re.escape(move.new)}\b", self._test)
        return not (move.source[:1].isdigit() or move.source.lstrip("%") in self.words or is_known)


def _is_much_alike(move: Move) -> bool:
    """Whether a word is near enough to the old one to show, with nothing beside it, that the line is the same."""
    old, new = move.source, move.new
    return new not in old and (fuzz.ratio(old, new) >= _MUCH_ALIKE or (len(old) > 5 and new.startswith(old[:-2])))


def _keeps_start(fit: Fit, size: int) -> bool:
    """Whether all that the pattern has before this column of the line is as it was."""
    ends = itertools.accumulate((len(move.new) for move in fit.moves), initial=fit.start)
    return fit.start < size and all(move.kept for move, at in zip(fit.moves, ends, strict=False) if at < size - 1)


def spans_lines(parts: Sequence[Part]) -> bool:
    """Whether a regex may match a line break, which only FileCheck can follow."""
    return any("[:space:]" in part.regex or "\\n" in part.regex or "\\s" in part.regex for part in parts)
