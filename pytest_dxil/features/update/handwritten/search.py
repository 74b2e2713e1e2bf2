"""Finds the cheapest series of moves that turns a pattern's tokens into a stretch of a line."""

from __future__ import annotations

import heapq
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pytest_dxil.features.update.pattern import Part

MAX_STEPS = 200_000
"""For one pattern and one line. Past it there is taken to be no edit."""

# Losing a word costs most, so that one that is still on the line stays checked, and one that changed is replaced.
_BLANK, _PUNCTUATION, _NEW_WORD, _VARIED_WORD, _OTHER_WORD, _LOST_WORD = 100, 1000, 2000, 2000, 7000, 8000
_OTHER_PUNCTUATION, _LOST_PUNCTUATION = 2000, 2000
_LOST_END = 6000
"""More for the first or last token, if the line still has it: the pattern would shrink away from the change."""
_ABSORB = 1
"""For each blank that a regex takes in: a tie-break."""

TOKEN = re.compile(r"\w+|[ \t]+|.")
_NUMBER = re.compile(r"0x[0-9a-fA-F]+|\d+")
_State = tuple[int, int]
"""Tokens of the pattern and characters of the line that are used up."""


@dataclass(frozen=True, slots=True)
class Move:
    old: Part | None
    new: str
    kept: bool = False

    @property
    def varies(self) -> bool:
        """A word changed only in its numbers, as from `i32` to `i64`."""
        if not self.old or self.old.kind != "text" or self.kept:
            return False
        return is_word(self.new) and _without_numbers(self.old.source) == _without_numbers(self.new)


def is_word(text: str) -> bool:
    return text[:1].isalnum() or text[:1] == "_"


def _without_numbers(word: str) -> str:
    return _NUMBER.sub("0", word)


def _price(token: str, of_word: int, of_punctuation: int) -> int:
    return _BLANK if token.isspace() else of_word if is_word(token) else of_punctuation


class Search:
    """A*, from any start in the line to any end."""

    def __init__(self, tokens: list[Part], line: str, known: Mapping[str, str], whole: bool, strict: bool) -> None:
        self._tokens = tokens
        self._line = line
        self._known = known
        self._whole = whole
        self._strict = strict
        self._steps = 0
        self._reached: dict[_State, tuple[_State | None, Move | None]] = {}
        self._inside_words = {found.start() for found in re.finditer(r"(?<=\w)(?=\w)", line)}
        self._in_line = set(TOKEN.findall(line))
        shapes = set(map(_without_numbers, self._in_line))
        absent = [token.source if token.kind == "text" and token.source not in line else "" for token in tokens]
        least = [is_word(word) * (_VARIED_WORD if _without_numbers(word) in shapes else _OTHER_WORD) for word in absent]
        self._least_to_come = [*itertools.accumulate(reversed(least), initial=0)][::-1]

    def cheapest(self, limit: float) -> tuple[int, list[Move], int, int] | None:
        """Return the cost, the moves, and where in the line they start and end."""
        starts = [0] if self._whole else [token.start() for token in TOKEN.finditer(self._line)]
        order = itertools.count()
        queue: list[tuple[int, int, _State, _State | None, Move | None]]
        queue = [(self._least_to_come[0], next(order), (0, start), None, None) for start in starts]
        reached = self._reached
        while queue and self._steps < MAX_STEPS and queue[0][0] <= limit:
            estimate, _, state, before, move = heapq.heappop(queue)
            if state in reached:
                continue
            reached[state] = before, move
            cost = estimate - self._least_to_come[state[0]]
            if state[0] == len(self._tokens) and (not self._whole or state[1] == len(self._line)):
                moves, end = [], state[1]
                while before and move:
                    moves.append(move)
                    state = before
                    before, move = reached[state]
                return cost, moves[::-1], state[1], end
            for price, step in self._moves(*state):
                self._steps += 1
                following = (state[0] + bool(step.old), state[1] + len(step.new))
                if following not in reached:
                    estimate = cost + price + self._least_to_come[following[0]]
                    heapq.heappush(queue, (estimate, next(order), following, state, step))
        return None

    def _moves(self, index: int, at: int) -> Iterator[tuple[int, Move]]:
        ahead = match[0] if (match := TOKEN.match(self._line, at)) else ""
        token = self._tokens[index] if index < len(self._tokens) else None
        if token and token.kind != "text":
            yield from self._stretches(index, at)
        elif token:
            extra = _LOST_END * (index in (0, len(self._tokens) - 1) and token.source in self._in_line)
            if ahead.isspace() and token.source.isspace() and not self._strict:
                yield 0, Move(token, ahead, kept=True)
            elif ahead == token.source or (ahead.startswith(token.source) and self._is_wildcard(index + 1)):
                yield 0, Move(token, token.source, kept=True)
            elif self._is_cut_word(index, ahead):
                yield _BLANK, Move(token, ahead, kept=True)
            elif ahead and (is_word(ahead), ahead.isspace()) == (is_word(token.source), token.source.isspace()):
                move = Move(token, ahead)
                yield _VARIED_WORD if move.varies else _price(ahead, _OTHER_WORD, _OTHER_PUNCTUATION) + extra, move
            yield _price(token.source, _LOST_WORD, _LOST_PUNCTUATION) + extra, Move(token, "")
        if ahead:
            yield _price(ahead, _NEW_WORD, _PUNCTUATION), Move(None, ahead)

    def _is_cut_word(self, index: int, word: str) -> bool:
        """A pattern may begin or end inside a word."""
        text = self._tokens[index].source
        is_cut = (index == 0 and word.endswith(text)) or (index == len(self._tokens) - 1 and word.startswith(text))
        return is_cut and not self._whole and is_word(text) and not text.isdigit()

    def _is_wildcard(self, index: int) -> bool:
        return index < len(self._tokens) and self._tokens[index].kind != "text"

    def _stretches(self, index: int, at: int) -> Iterator[tuple[int, Move]]:
        """A wildcard ends inside a word only if it did so in the pattern."""
        token, line = self._tokens[index], self._line
        matcher = token.matcher(self._known)
        if not matcher.match(line, at):
            return
        following = self._tokens[index + 1 : index + 2]
        text = following[0].source if following and following[0].kind == "text" else ""
        self._steps += (len(line) - at) // 8
        for end in range(len(line), at - 1, -1):
            splits_word = end in self._inside_words
            if (index + 1, end) in self._reached or (splits_word and not line.startswith(text, end)):
                continue
            if matcher.fullmatch(line, at, end):
                yield (line.count(" ", at, end) + 20 * splits_word) * _ABSORB, Move(token, line[at:end], kept=True)
