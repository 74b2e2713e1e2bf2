"""Searches for a pattern's regex pieces with literal text around them. Patterns that differ only in that text share
one shape, so a run compiles a handful of regexes and not one for each directive.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Sequence

from pytest_dxil.filecheck.bounds import STEPS_PER_INPUT_BYTE, Budget
from pytest_dxil.filecheck.regex.automaton import Automaton, may_stray
from pytest_dxil.filecheck.regex.syntax import RegexError, escape, parse_around_slots
from pytest_dxil.filecheck.regex.tree import Anchor, BackReference, Items, Loop, Mark, Run, Slot, members_of, walk
from pytest_dxil.filecheck.regex.window import Window, longest_match
from pytest_dxil.filecheck.versions import OnlyTheExecutable

Found = tuple[Sequence[tuple[int, int]], int]
"""The spans of the whole match and of each outer group, and the offset in the input from which they count."""

_FIRST_WINDOW = 512
_USUAL_WINDOW = 1 << 15
_MAX_BACKTRACKING = 2_000_000
"""The most ways in which `re` may have to try one line. A longer line goes to the engine that does not backtrack."""
_SAFE_RECURSION = 4096
"""With a back-reference LLVM recurses for each byte of a match, and without end in some repeated groups."""
_COUNTS = {(1, 1): b"", (0, None): b"*", (1, None): b"+"}
_ANCHORS = {"^": rb"^", "$": rb"$", "<": rb"\b(?=\w)", ">": rb"\b(?<=\w)"}


class Haystack:
    """The input of one run. `folded` is in lower case if case is ignored, as the literals then are."""

    __slots__ = ("budget", "folded", "text")

    def __init__(self, text: bytes, ignore_case: bool, budget: Budget) -> None:
        self.text = text
        self.folded = text.lower() if ignore_case else text
        self.budget = budget


class Shape:
    def __init__(self, pieces: tuple[bytes, ...], ignore_case: bool, old: bool) -> None:
        self.pieces = pieces
        self._ignore_case = ignore_case
        self._old = old
        try:
            self._items, self._groups = parse_around_slots(pieces, ignore_case)
        except RegexError:  # Each piece is valid, but one refers back to the group around it. LLVM then finds nothing.
            self._items, self._groups = (Run(members_of(b"")),), 0
        nodes = list(walk(self._items))
        self._has_references = any(isinstance(node, BackReference) for node in nodes)
        self._has_loops = any(isinstance(node, Loop) for node in nodes)
        self._spans_lines = any(isinstance(node, Run) and node.members[ord("\n")] == ord("1") for node in nodes)
        # LLVM joins the pieces as text, so the brace of `{{a{}}1` begins a count.
        self._joins_text = any(piece.endswith(b"{") for piece in pieces)
        self._may_stray = may_stray(self._items)
        self._longest_line = -1
        if not self._spans_lines and all(isinstance(node, Run | Slot | Anchor | Mark) for node in nodes):
            self._match_line = _compile(self._items, len(pieces) + 1).match
            self._longest_line = _longest_line(sum(isinstance(n, Run) and n.least != n.most for n in self._items))

    def search(self, haystack: Haystack, lines: bytes, start: int, end: int) -> Found | None:
        """Search between two offsets, which count as the ends of a line. `lines` has a line for each literal."""
        literals = lines.split(b"\n")
        if self._spans_lines or self._joins_text or self._may_stray:
            return self.search_across_lines(haystack, literals, start, end)
        text = haystack.folded
        needle = max(literals, key=len)
        haystack.budget.steps = haystack.budget.limit
        reach = 0
        while (at := text.find(needle, start, end)) >= 0:
            line_start = text.rfind(b"\n", start, at) + 1 or start
            if (line_end := text.find(b"\n", at, end)) < 0:
                line_end = end
            is_short = line_end - line_start <= self._longest_line
            if is_short and (match := self._match_line(b"%b\n%b" % (lines, text[line_start:line_end]))):
                return match.regs[len(literals) + 1 :], line_start - len(lines) - 1
            haystack.budget.check_time()
            if lacking := [literal for literal in literals if text.find(literal, line_start, line_end) < 0]:
                needle = lacking[0]  # The longest literal may be on every line, as in a group of similar DAGs.
            elif not is_short:
                # A window costs about the same for one line as for hundreds, so each miss takes in more of them.
                if (line_end := text.find(b"\n", line_end + reach, end)) < 0:
                    line_end = end
                if found := self._scan(haystack, literals, line_start, line_end):
                    return found
                reach = min(2 * reach + _FIRST_WINDOW, _USUAL_WINDOW)
            start = line_end + 1
        return None

    def search_across_lines(self, haystack: Haystack, literals: list[bytes], start: int, end: int) -> Found | None:
        """As `search`, for literals that may hold newlines."""
        haystack.budget.steps = haystack.budget.limit
        if self._joins_text:
            whole = self.spell(literals)
            try:
                joined = shape_of((whole + b"()",), self._ignore_case, self._old)
            except RegexError:
                return None
            return joined.search(haystack, b"\n", start, end)
        if haystack.folded.find(max(literals, key=len), start, end) < 0:
            return None
        return (self._trace if self._may_stray else self._scan)(haystack, literals, start, end)

    def spell(self, literals: Sequence[bytes]) -> bytes:
        """Return the one regex that LLVM would build."""
        return b"".join(escape(literal) + piece for literal, piece in zip(literals, (*self.pieces, b""), strict=True))

    def _scan(self, haystack: Haystack, literals: list[bytes], start: int, end: int) -> Found | None:
        """Search window by window. A match that may cross a window's end is tried again in a larger one."""
        text, budget = haystack.folded, haystack.budget
        at, size = start, _FIRST_WINDOW
        while (at := text.find(literals[0], at, end)) >= 0:
            stop = min(at + size, end)
            window = Window(text[at:stop], text[at - 1 : at] if at > start else b"\n", stop < end, literals, budget)
            starts = window.starts(self._items, window.everywhere)
            while starts:
                first = (starts & -starts).bit_length() - 1
                ends = window.ends(self._items, 1 << first)
                if ends & window.cut:
                    break
                if spans := self._spans(window, haystack.text[at:stop], first, ends):
                    return spans, at
                starts &= starts - 1
            else:
                budget.steps += (stop - at) * STEPS_PER_INPUT_BYTE
                return None
            budget.steps += first * STEPS_PER_INPUT_BYTE
            at += first
            if size < _USUAL_WINDOW or first < size // 2:
                size *= 4
        return None

    def _trace(self, haystack: Haystack, literals: list[bytes], start: int, end: int) -> Found | None:
        """Let LLVM's automaton say where the match lies."""
        text, region = haystack.folded, range(start, end)
        automaton = Automaton(self._items, literals, haystack.budget)
        at: int | None = start
        while at is not None and at <= end and (at := automaton.earliest_start(text, region, at)) is not None:
            while not (ends := automaton.ends(text, region, at)) and at < end:
                at += 1
            stop = min(at + ends.bit_length(), end)
            window = Window(text[at:stop], text[at - 1 : at] if at > start else b"\n", False, literals, haystack.budget)
            if ends and (spans := self._spans(window, haystack.text[at:stop], 0, ends)):
                return spans, at
            at += 1
        return None

    def _spans(self, window: Window, exact: bytes, start: int, ends: int) -> list[tuple[int, int]] | None:
        if not self._has_references:
            end = ends.bit_length() - 1
            marks = window.groups(self._items, start, end) if self._groups else {}
        elif window.budget.has_executable and (self._has_loops or ends.bit_length() - start > _SAFE_RECURSION):
            raise OnlyTheExecutable("LLVM's matcher of back-references may overflow its stack on this pattern")
        elif match := longest_match(window, exact, self._items, start, ends, self._old):
            end, marks = match
        else:
            return None
        groups = range(1, self._groups + 1)
        return [(start, end), *((marks.get(Mark(g, False), 0), marks.get(Mark(g, True), 0)) for g in groups)]


shape_of = functools.lru_cache(4096)(Shape)


def _compile(items: Items, slots: int) -> re.Pattern[bytes]:
    """Return a regex for the literals, one on each line, and then a line of input. It refers back to the literals.

    These items have no choice but a run's length. Of two ways to match, the later of each boundary is a third way,
    so the greedy match that `re` finds is also POSIX's longest.
    """
    parts = [b"(?P<s%d>.*)\n" % slot for slot in range(slots)]
    parts.append(b".*?(")
    for node in items:
        if isinstance(node, Run):
            parts.append(_spell_run(node))
        elif isinstance(node, Slot):
            parts.append(b"(?P=s%d)" % node.index)
        elif isinstance(node, Anchor):
            parts.append(_ANCHORS[node.edge])
        elif isinstance(node, Mark):
            parts.append(b")" if node.is_end else b"(")
    return re.compile(b"".join(parts) + b")", re.MULTILINE)


@functools.lru_cache(1024)
def _spell_run(run: Run) -> bytes:
    """Return it in as few bytes as will do, since `re` parses them one by one in Python."""
    counts = _COUNTS.get((run.least, run.most))
    if counts is None:
        counts = b"{%d,%b}" % (run.least, b"" if run.most is None else b"%d" % run.most)
    if run.members.count(b"1") == 255:
        return b"." + counts
    ends = ((bytes([each.start()]), bytes([each.end() - 1])) for each in re.finditer(b"1+", run.members))
    ranges = b"".join(re.escape(first) + (b"-" + re.escape(last) if last != first else b"") for first, last in ends)
    return b"[%b]%b" % (ranges or rb"^\x00-\xff", counts)


@functools.cache
def _longest_line(free_runs: int) -> int:
    length = 1 << 12
    while length and math.comb(length + free_runs + 1, free_runs + 1) > _MAX_BACKTRACKING:
        length = length * 7 // 8
    return length
