"""The greedy search that every language shares."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


Cut = tuple[Splice, ...]
"""One way to make the text smaller. It may need changes in several places."""
Cutter = Callable[[str], Sequence[Cut]]
"""Lists cuts from the end of the text to its start, so that a use goes before its definition."""


class Search:
    def __init__(
        self,
        text: str,
        holds: Callable[[str], bool],
        *,
        mend: Callable[[str], str | None] = lambda text: text,
        on_trial: Callable[[Search, bool], None] = lambda search, is_better: None,
    ) -> None:
        """`holds` is true of `text`. `mend` makes a text well-formed again after cuts, or returns None."""
        self.best = text
        self.trials = 0
        self._holds = holds
        self._mend = mend
        self._on_trial = on_trial
        self._refused: set[bytes] = set()

    def run(self, cutters: Sequence[Cutter]) -> None:
        """Go on until no cut holds. The first cutter is the coarsest, and gets its turn after each that succeeds."""
        before = None
        while before != self.best:
            before = self.best
            for cutter in cutters:
                if self._sweep(cutter) and cutter is not cutters[0]:
                    self._sweep(cutters[0])

    def offer(self, text: str, *, may_grow: bool = False) -> bool:
        """Take `text` as the best, if it is smaller and the predicate holds."""
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).digest()
        if digest in self._refused:
            return False
        mended = self._mend(text)
        if mended is not None and (may_grow or _size(mended) < _size(self.best)):
            self.trials += 1
            is_taken = self._holds(mended)
            self.best = mended if is_taken else self.best
            self._on_trial(self, is_taken)
            if is_taken:
                return True
        self._refused.add(digest)
        return False

    def _sweep(self, cutter: Cutter) -> bool:
        """After each success twice as many cuts are tried together, so a long dead stretch takes few trials.

        After a refusal the number halves, whatever the answers, down to the one cut that is to blame.
        """
        start, cuts = self.best, cutter(self.best)
        refused, together, is_closing_in = 0, 1, False
        while refused < len(cuts):
            if self.offer(_applied(self.best, cuts[refused : refused + together])):
                cuts = cutter(self.best)
            elif together == 1:
                refused, is_closing_in = refused + 1, False
                continue
            else:
                is_closing_in = True
            is_closing_in &= together > 1
            together = together // 2 if is_closing_in else together * 2
        return self.best != start


def line_count(text: str) -> int:
    return sum(1 for line in text.split("\n") if line.strip())


def line_cuts(text: str) -> list[Cut]:
    cuts: list[Cut] = []
    start = 0
    for line in text.splitlines(keepends=True):
        cuts += [(Splice(start, start + len(line)),)] * bool(line.strip())
        start += len(line)
    return cuts[::-1]


def _size(text: str) -> tuple[int, int, int]:
    """Of two texts that are as long, the one with more digits is simpler: it has a constant for a name."""
    dense = "".join(text.split())
    return line_count(text), len(dense), len(re.sub(r"\d", "", dense))


def _applied(text: str, cuts: Iterable[Cut]) -> str:
    """Where two splices overlap, the outer or earlier one is made."""
    parts, done = [], 0
    for start, end, new in sorted((splice for cut in cuts for splice in cut), key=lambda each: (each.start, -each.end)):
        if start >= done:
            parts += [text[done:start], new]
            done = end
    return "".join([*parts, text[done:]])
