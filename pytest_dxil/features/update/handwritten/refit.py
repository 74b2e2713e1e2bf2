"""The smallest edit of a pattern that makes it match a given line, and covers as much of the line as before."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz

from pytest_dxil.features.update.pattern import Part

MAX_STEPS = 50_000
"""For one pattern and one line. Past it there is taken to be no edit."""
ENOUGH_ALIKE = 55
"""In percent. Such a word may be the old one under a new name."""

# Losing a word costs most, so that one that is still on the line stays checked, and one that changed is replaced.
_BLANK, _KNOWN_VALUE, _PUNCTUATION, _NEW_WORD, _VARIED_WORD = 0.1, 0.5, 1.0, 2.0, 2.0
_ALIKE_WORD, _OTHER_WORD, _LOST_WORD, _OTHER_PUNCTUATION = 3.0, 7.0, 8.0, 2.0
_LOST_END = 6.0
"""More for the first or last token, if the line still has it: the pattern would shrink away from the change."""
_MOST_KEPT = 0.6
"""With fewer of its words, a message is a new one, and is quoted whole."""
_ABSORB = 0.001
"""For each blank that a regex takes in: a tie-break."""

TOKEN = re.compile(r"%[\w.]*\w|\d+\.\d+(?:e[-+]?\d+)?|\w+|[ \t]+|.")
_NUMBER = re.compile(r"0x[0-9a-fA-F]+|\d+(?:\.\d+(?:e[-+]?\d+)?)?")
_ANNOTATION = re.compile(r"\s+(?:;|//|# |\[-W)|, !|\s*$")
_State = tuple[int, int]
"""Tokens of the pattern and characters of the line that are used up."""


@dataclass(frozen=True, slots=True)
class Move:
    """A token of the pattern, or None for an insertion, and the text of the line that stands in its place."""

    old: Part | None
    new: str
    kept: bool = False

    @property
    def source(self) -> str:
        return self.old.source if self.old else ""

    @property
    def is_wildcard(self) -> bool:
        return self.old is not None and self.old.kind != "text"

    @property
    def counts(self) -> bool:
        """It was a word or the use of a variable."""
        return self.old is not None and (self.old.kind == "use" or is_word(self.source))

    @property
    def varies(self) -> bool:
        """A word changed only in its numbers, as from `i32` to `i64`, or a value has lost its name."""
        if self.kept or self.is_wildcard or not is_word(self.new):
            return False
        return _shape(self.source) == _shape(self.new) or (self.source[:1] == "%" and _shape(self.new) == "%0")

    @property
    def is_alike(self) -> bool:
        return self.varies or (not self.kept and fuzz.ratio(self.source, self.new) >= ENOUGH_ALIKE)


@dataclass(frozen=True, slots=True)
class Fit:
    moves: Sequence[Move]
    line: str
    start: int
    cost: float

    @property
    def end(self) -> int:
        return self.start + sum(len(move.new) for move in self.moves)

    @property
    def share_kept(self) -> float:
        """Of its words and variables. A new word, or one that is still alike, counts as half a lost one."""
        counted = [move for move in self.moves if move.counts]
        added = sum(not move.old and is_word(move.new) for move in self.moves)
        return sum(move.kept + move.is_alike / 2 for move in counted) / (len(counted) + added / 2 or 1)

    @property
    def old_line(self) -> str:
        """The line as the old pattern would have matched it."""
        text = "".join(move.new if move.kept else move.source for move in self.moves)
        return self.line[: self.start] + text + self.line[self.end :]


@functools.lru_cache(maxsize=4096)
def is_word(text: str) -> bool:
    return bool(re.match(r"%?\w", text))


def _shape(word: str) -> str:
    return _NUMBER.sub("0", word)


def refit(
    parts: Sequence[Part],
    line: str,
    variables: Mapping[str, str],
    *,
    whole: bool = False,
    strict: bool = False,
    limit: float = math.inf,
) -> Fit | None:
    """Return None if every edit would check less, or cost more than `limit`. A variable's definition always stays.

    `variables` may also say what a literal value such as `%call` has become.
    """
    tokens = [
        token
        for part in parts
        for token in ([Part("text", text) for text in TOKEN.findall(part.source)] if part.kind == "text" else [part])
    ]
    defined = {part.name for part in parts if part.kind == "definition"}
    names = {token.name or token.source for token in tokens} - defined
    known = {name: variables[name] for name in names if name in variables}
    return _refit(tuple(tokens), line, frozenset(known.items()), whole, strict, math.ceil(min(limit, 1000)))


@functools.lru_cache(maxsize=1024)  # Several readings ask about one line.
def _refit(
    tokens: tuple[Part, ...], line: str, known: frozenset[tuple[str, str]], whole: bool, strict: bool, limit: int
) -> Fit | None:
    fit = _Search(tokens, line, dict(known), whole, strict).cheapest(limit)
    return fit if fit and fit.moves and not (_loosens_a_wildcard(fit.moves) or _moves_a_wildcard(fit.moves)) else None


def _loosens_a_wildcard(moves: Sequence[Move]) -> bool:
    """Whether the text beside a `.*` is gone, so that the pattern would pass the old output too."""
    solid = [move for move in moves if not (move.source or move.new).isspace()]
    for left, right in itertools.pairwise(solid):
        for wildcard, neighbour in ((left, right), (right, left)):
            regex = wildcard.old.regex if wildcard.old and wildcard.kept else ""
            is_open = regex.endswith((".*", ".+")) if wildcard is left else regex[:1] == "."
            if is_open and neighbour.old and not (neighbour.kept or neighbour.is_alike):
                return True
    return False


def _moves_a_wildcard(moves: Sequence[Move]) -> bool:
    """Whether one lost its sigil or ran together with its neighbour, and so would stand for something else."""
    for before, wildcard in itertools.pairwise(moves):
        if wildcard.is_wildcard and wildcard.kept and not before.kept:
            is_joined = (is_word(before.new) and not before.is_alike) or (before.source.isspace() and not before.new)
            if is_joined or before.source in tuple("%!#@^$"):
                return True
    return False


def widened(fit: Fit, message_at: int | None = None) -> Fit:
    """Take in the rest of the line wherever the old pattern may have covered it, so that no edit cuts a check short.

    An end of the pattern is known to be where it was only if the words next to it have stayed. `message_at` is where
    a diagnostic's message starts, in which one word says nothing of the next.
    """
    moves, line, start, end = list(fit.moves), fit.line, fit.start, fit.end
    solid = [move for move in moves if not (move.source or move.new).isspace()]
    annotation = _ANNOTATION.search(line, end)
    rest = line[end : annotation.start() if annotation else None]
    head, tail = (list(itertools.takewhile(lambda move: move.kept, each)) for each in (solid, solid[::-1]))
    lost = {move.source for move in solid if move.counts and not (move.kept or move.varies)}
    texts = [move for move in moves if not move.is_wildcard]
    old_depth, depth = sum(_depth(move.source) for move in texts), sum(_depth(move.new) for move in texts)
    if message_at is not None:
        is_rewritten = fit.share_kept < _MOST_KEPT
        is_open_start, is_open_end = (is_rewritten or sum(move.counts for move in each) < 2 for each in (head, tail))
        if not is_open_end and is_word(moves[-1].new) and (cut := re.match(r"\w+", rest)):
            moves.append(Move(None, cut[0]))
            rest = rest[cut.end() :]
    else:
        is_open_start = len(head) < 2 and not lost.isdisjoint(TOKEN.findall(line[:start]))
        is_open_end = (
            (len(tail) < 2 and any(move.counts and not move.new for move in solid))
            or (sum(move.counts for move in tail) < 3 and not lost.isdisjoint(TOKEN.findall(rest)))
            or (not tail and old_depth <= 0 and (rest.startswith(",") or not solid[-1].is_alike))
        )
    if depth > old_depth and solid[-1].source in tuple(")>]}"):  # Its last bracket has only moved further on.
        is_open_end = message_at is not None
    if is_open_end or depth > old_depth:
        closes = (size for size in range(len(rest)) if not is_open_end and depth + _depth(rest[:size]) <= old_depth)
        moves += [Move(None, token) for token in TOKEN.findall(rest[: next(closes, len(rest))])]
    if is_open_start and (lead := line[message_at or 0 : start].lstrip()):
        moves[:0] = [Move(None, token) for token in TOKEN.findall(lead)]
        start -= len(lead)
    return Fit(moves, line, start, fit.cost)


def _depth(text: str) -> int:
    return sum(map(text.count, "(<[{")) - sum(map(text.count, ")>]}"))


def _price(token: str, of_word: float, of_punctuation: float) -> float:
    return _BLANK if token.isspace() else of_word if is_word(token) else of_punctuation


class _Search:
    """A*, from any start in the line to any end."""

    def __init__(self, tokens: Sequence[Part], line: str, known: Mapping[str, str], whole: bool, strict: bool) -> None:
        self._tokens = tokens
        self._line = line
        self._known = known
        self._whole = whole
        self._strict = strict
        self._steps = 0
        self._reached: dict[_State, tuple[_State | None, Move | None]] = {}
        self._inside_words = {found.start() for found in re.finditer(r"(?<=\w)(?=\w)", line)}
        self._in_line = set(TOKEN.findall(line))
        least = (
            (_KNOWN_VALUE if token.source in known else _VARIED_WORD)
            if token.kind == "text" and is_word(token.source) and token.source not in line
            else 0.0
            for token in reversed(tokens)
        )
        self._least_to_come = [*itertools.accumulate(least, initial=0.0)][::-1]

    def cheapest(self, limit: float) -> Fit | None:
        line, reached, order = self._line, self._reached, itertools.count()
        first = self._tokens[0].source if self._tokens else ""
        is_cut = len(first) > 2 and not first.isdigit()  # A pattern may begin inside a word.
        starts = (
            at for at in range(len(line)) if at not in self._inside_words or (is_cut and line.startswith(first, at))
        )
        queue: list[tuple[float, int, _State, _State | None, Move | None]]
        queue = [(self._least_to_come[0], next(order), (0, at), None, None) for at in ([0] if self._whole else starts)]
        while queue and self._steps < MAX_STEPS and queue[0][0] <= limit:
            estimate, _, state, before, move = heapq.heappop(queue)
            if state in reached:
                continue
            reached[state] = before, move
            cost = estimate - self._least_to_come[state[0]]
            if state[0] == len(self._tokens) and (not self._whole or state[1] == len(line)):
                moves = []
                while before and move:
                    moves.append(move)
                    state = before
                    before, move = reached[state]
                return Fit(moves[::-1], line, state[1], cost)
            for price, step in self._moves(*state):
                self._steps += 1
                following = (state[0] + bool(step.old), state[1] + len(step.new))
                if following not in reached:
                    estimate = round(cost + price + self._least_to_come[following[0]], 3)
                    heapq.heappush(queue, (estimate, next(order), following, state, step))
        return None

    def _moves(self, index: int, at: int) -> Iterator[tuple[float, Move]]:
        ahead = match[0] if (match := TOKEN.match(self._line, at)) else ""
        token = self._tokens[index] if index < len(self._tokens) else None
        if token and token.kind != "text":
            yield from self._stretches(index, at)
            if token.kind == "use" and is_word(ahead) and at not in self._inside_words:
                yield _OTHER_WORD, Move(token, ahead)
            if token.kind == "use" or token.source.startswith("{{"):
                yield _LOST_WORD + _NEW_WORD, Move(token, "")
        elif token:
            extra = _LOST_END * (index in (0, len(self._tokens) - 1) and token.source in self._in_line)
            if ahead.isspace() and token.source.isspace() and not self._strict:
                yield 0, Move(token, ahead, kept=True)
            elif self._stays(index, at):
                yield 0, Move(token, token.source, kept=True)
            elif ahead and (is_word(ahead), ahead.isspace()) == (is_word(token.source), token.source.isspace()):
                yield self._price_of_swap(move := Move(token, ahead), extra), move
            yield _price(token.source, _LOST_WORD, _OTHER_PUNCTUATION) + extra, Move(token, "")
        if ahead:
            yield _price(ahead, _NEW_WORD, _PUNCTUATION), Move(None, ahead)

    def _price_of_swap(self, move: Move, extra: float) -> float:
        if move.source[0] == "%" and move.source in self._known:
            return _KNOWN_VALUE if self._known[move.source] == move.new else _OTHER_WORD
        if move.varies:
            return _VARIED_WORD
        # A word in another case was most likely there all along, as a comment's is beside DXIL's operations.
        if is_word(move.new) and move.is_alike and move.source.lower() != move.new.lower():
            return _ALIKE_WORD + (100 - fuzz.ratio(move.source, move.new)) / 25
        return _price(move.new, _OTHER_WORD - move.is_alike, _OTHER_PUNCTUATION) + extra

    def _stays(self, index: int, at: int) -> bool:
        """Whether the token is here. It may start a longer word only at the pattern's end, or before a wildcard."""
        text, following = self._tokens[index].source, self._tokens[index + 1 : index + 2]
        may_be_cut = following[0].kind != "text" if following else not (self._whole or text[-1].isdigit())
        return self._line.startswith(text, at) and (may_be_cut or at + len(text) not in self._inside_words)

    def _stretches(self, index: int, at: int) -> Iterator[tuple[float, Move]]:
        """Yield what a wildcard can match here. It ends inside a word only if it did so in the pattern."""
        token, line = self._tokens[index], self._line
        if not (ends := token.ends(line, at, self._known)):
            return
        following = self._tokens[index + 1 : index + 2]
        text = following[0].source if following and following[0].kind == "text" else ""
        self._steps += (len(line) - at) // 8
        for end in ends:
            splits_word = end in self._inside_words
            if (index + 1, end) not in self._reached and (not splits_word or line.startswith(text, end)):
                yield (line.count(" ", at, end) + 20 * splits_word) * _ABSORB, Move(token, line[at:end], kept=True)
