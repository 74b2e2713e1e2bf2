"""The greedy search that every language shares."""

from __future__ import annotations

import hashlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

_LINE = re.compile(r"^.*\S.*\n?", re.MULTILINE)
_BRACKET = re.compile(r'"(?:\\.|[^"\\\n])*"|//.*|([({\[])|([)}\]])')


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


Cut = tuple[Splice, ...]
"""One way to make the text smaller. It may need changes in several places."""
Cutter = Callable[[str], Sequence[Cut]]
"""Lists cuts from the end of the text to its start, so that a use goes before its definition."""


class Workers(NamedTuple):
    """Threads that try several texts at once. The result of a search does not depend on their number."""

    executor: Executor
    number: int


class _Stride(NamedTuple):
    """Which of a cutter's cuts are tried together next."""

    first: int = 0
    length: int = 1
    is_closing_in: bool = False

    def after(self, was_taken: bool) -> _Stride:
        """After each success twice as many cuts are tried together, so a long dead stretch takes few trials.

        After a refusal the number halves, whatever the answers, down to the one cut that is to blame.
        """
        if self.length == 1:
            return _Stride(self.first, 2) if was_taken else _Stride(self.first + 1)
        if was_taken and not self.is_closing_in:
            return _Stride(self.first, self.length * 2)
        return _Stride(self.first, self.length // 2, is_closing_in=True)


class _Trial(NamedTuple):
    text: str
    mended: str | None = None
    """None if it was not worth asking about."""
    holds: bool = False


class Search:
    def __init__(
        self,
        text: str,
        holds: Callable[[str], bool],
        *,
        mend: Callable[[str], str | None] = lambda text: text,
        on_trial: Callable[[str | None], None] = lambda better: None,
        workers: Workers | None = None,
    ) -> None:
        """`holds` is true of `text`. `mend` makes a text well-formed again after cuts, or returns None."""
        self.best = text
        self.holds = holds
        self._mend = mend
        self._on_trial = on_trial
        self._workers = workers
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
        return self._take(self._try(text, None if may_grow else _size(self.best)))

    def record(self, text: str, holds: bool) -> None:
        """Take note of a trial that another reducer has made."""
        is_better = holds and _size(text) < _size(self.best)
        self.best = text if is_better else self.best
        self._on_trial(text if is_better else None)

    def _try(self, text: str, limit: tuple[int, ...] | None) -> _Trial:
        mended = None if _digest(text) in self._refused else self._mend(text)
        if mended is None or (limit and _size(mended) >= limit):
            return _Trial(text)
        return _Trial(text, mended, self.holds(mended))

    def _take(self, trial: _Trial) -> bool:
        if trial.mended is not None:
            self.best = trial.mended if trial.holds else self.best
            self._on_trial(self.best if trial.holds else None)
        if not trial.holds:
            self._refused.add(_digest(trial.text))
        return trial.holds

    def _sweep(self, cutter: Cutter) -> bool:
        start, stride = self.best, _Stride()
        while taken := next((each for each, trial in self._trials(cutter, stride) if self._take(trial)), None):
            stride = taken.after(was_taken=True)
        return self.best != start

    def _trials(self, cutter: Cutter, stride: _Stride) -> Iterator[tuple[_Stride, _Trial]]:
        """Yield what is tried for as long as all is refused. Most is, so the workers run ahead on that guess."""
        best, cuts, limit = self.best, cutter(self.best), _size(self.best)
        ahead: deque[tuple[_Stride, Future[_Trial]]] = deque()
        while stride.first < len(cuts):
            text = _applied(best, cuts[stride.first : stride.first + stride.length])
            if self._workers:
                ahead.append((stride, self._workers.executor.submit(self._try, text, limit)))
                if len(ahead) == self._workers.number:
                    oldest, future = ahead.popleft()
                    yield oldest, future.result()
            else:
                yield stride, self._try(text, limit)
            stride = stride.after(was_taken=False)
        yield from ((each, future.result()) for each, future in ahead)


def line_count(text: str) -> int:
    return sum(1 for line in text.split("\n") if line.strip())


def line_cuts(text: str) -> list[Cut]:
    return [(Splice(*line.span()),) for line in reversed([*_LINE.finditer(text)])]


def statements(text: str) -> list[Splice]:
    """Return the deletion of each line, with the lines up to where its brackets close. An outer one comes first."""
    found, depth = [], 0
    open_lines: list[tuple[int, int]] = []
    for line in _LINE.finditer(text):
        if line[0].lstrip()[0] not in ")]}":
            open_lines.append((line.start(), depth))
        depth += sum(bool(opening) - bool(closing) for opening, closing in _BRACKET.findall(line[0]))
        while open_lines and depth <= open_lines[-1][1]:
            found.append(Splice(open_lines.pop()[0], line.end()))
    return found[::-1]


def statement_cuts(text: str) -> list[Cut]:
    """Return the deletion of each statement, in any language whose statements have lines of their own."""
    return [(each,) for each in statements(text)]


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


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
