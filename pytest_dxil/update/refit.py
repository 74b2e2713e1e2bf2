"""The smallest edit of a pattern's plain text that makes it match a given line. Regexes and variables stay."""

from __future__ import annotations

import heapq
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_dxil.update.pattern import Part

MAX_STEPS = 200_000
"""For one pattern and one line. Past it there is taken to be no edit."""

# Losing a word costs most, so that one that is still on the line stays checked, and one that changed is replaced.
_BLANK, _PUNCTUATION, _NEW_WORD, _VARIED_WORD, _OTHER_WORD, _LOST_WORD = 100, 1000, 2000, 2000, 7000, 8000
_ABSORB = 1
"""For each blank that a regex takes in: a tie-break."""

_TOKEN = re.compile(r"\w+|[ \t]+|.")
_NUMBER = re.compile(r"0x[0-9a-fA-F]+|\d+")
_State = tuple[int, int]
"""Tokens of the pattern and characters of the line that are used up."""


@dataclass(frozen=True, slots=True)
class _Move:
    old: Part | None
    new: str
    kept: bool = False

    @property
    def varies(self) -> bool:
        """A word changed only in its numbers, as from `i32` to `i64`."""
        if not self.old or self.old.kind != "text" or self.kept:
            return False
        return _is_word(self.new) and _NUMBER.sub("0", self.old.source) == _NUMBER.sub("0", self.new)


@dataclass(frozen=True, slots=True)
class Refit:
    pattern: str
    cost: int
    share_kept: float
    """Of its words and variables; a new or varied word counts as half a lost one."""
    lost_symbol: bool
    """An `@name` was changed."""


def refit(
    parts: Sequence[Part],
    line: str,
    variables: Mapping[str, str],
    escape: Callable[[str, str], str],
    *,
    whole: bool,
    strict: bool,
) -> Refit | None:
    """`escape` makes a pattern of new text, given what follows. Return None if every edit would check less."""
    tokens = [
        token
        for part in parts
        for token in ([Part("text", text) for text in _TOKEN.findall(part.source)] if part.kind == "text" else [part])
    ]
    defined = {part.name for part in parts if part.kind == "definition"}
    known = {name: text for name, text in variables.items() if name not in defined}
    found = _Search(tokens, line, known, whole, strict).cheapest()
    if found is None:
        return None
    cost, moves, start, end = found
    if not moves or _loosens_a_wildcard(moves):
        return None
    counted = [move for move in moves if move.old and (move.old.kind == "use" or _is_word(move.old.source))]
    added = sum(not move.old and _is_word(move.new) for move in moves)
    kept = sum(move.kept + move.varies / 2 for move in counted)
    has_kept_word = any(move.kept and move.old and move.old.kind == "text" for move in counted)
    lost_symbol = any(a.old and a.old.source == "@" and not (a.kept and b.kept) for a, b in itertools.pairwise(moves))
    if not whole:
        moves = [*_edge(moves, line[:start], leading=True), *moves, *_edge(moves, line[end:], leading=False)]
    share = kept / (len(counted) + added / 2) if has_kept_word else 0.0
    return Refit(_spell(moves, escape), (cost + 900) // 1000, share, lost_symbol)


def _is_word(text: str) -> bool:
    return text[:1].isalnum() or text[:1] == "_"


def _price(token: str, of_word: int, of_punctuation: int) -> int:
    return _BLANK if token.isspace() else of_word if _is_word(token) else of_punctuation


class _Search:
    """Dijkstra's, from any start in the line to any end."""

    def __init__(self, tokens: list[Part], line: str, known: Mapping[str, str], whole: bool, strict: bool) -> None:
        self._tokens = tokens
        self._line = line
        self._known = known
        self._whole = whole
        self._strict = strict
        self._steps = 0

    def cheapest(self) -> tuple[int, list[_Move], int, int] | None:
        starts = [0] if self._whole else [token.start() for token in _TOKEN.finditer(self._line)]
        order = itertools.count()
        queue: list[tuple[int, int, _State, _State | None, _Move | None]]
        queue = [(0, next(order), (0, start), None, None) for start in starts]
        reached: dict[_State, tuple[_State | None, _Move | None]] = {}
        while queue and self._steps < MAX_STEPS:
            cost, _, state, before, move = heapq.heappop(queue)
            if state in reached:
                continue
            reached[state] = before, move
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
                    heapq.heappush(queue, (cost + price, next(order), following, state, step))
        return None

    def _moves(self, index: int, at: int) -> Iterator[tuple[int, _Move]]:
        ahead = match[0] if (match := _TOKEN.match(self._line, at)) else ""
        token = self._tokens[index] if index < len(self._tokens) else None
        if token and token.kind != "text":
            yield from self._stretches(token, at)
        elif token:
            if ahead.isspace() and token.source.isspace() and not self._strict:
                yield 0, _Move(token, ahead, kept=True)
            elif ahead == token.source or (ahead.startswith(token.source) and self._is_wildcard(index + 1)):
                yield 0, _Move(token, token.source, kept=True)
            elif ahead and (_is_word(ahead), ahead.isspace()) == (_is_word(token.source), token.source.isspace()):
                move = _Move(token, ahead)
                yield _VARIED_WORD if move.varies else _price(ahead, _OTHER_WORD, 2 * _PUNCTUATION), move
            yield _price(token.source, _LOST_WORD, 2 * _PUNCTUATION), _Move(token, "")
        if ahead:
            yield _price(ahead, _NEW_WORD, _PUNCTUATION), _Move(None, ahead)

    def _is_wildcard(self, index: int) -> bool:
        return index < len(self._tokens) and self._tokens[index].kind != "text"

    def _stretches(self, token: Part, at: int) -> Iterator[tuple[int, _Move]]:
        matcher, line = token.matcher(self._known), self._line
        if not matcher.match(line, at):
            return
        self._steps += (len(line) - at) // 8
        for end in range(len(line), at - 1, -1):
            if matcher.fullmatch(line, at, end):
                splits_word = _is_word(line[end - 1 : end]) and _is_word(line[end : end + 1])
                yield (line.count(" ", at, end) + 20 * splits_word) * _ABSORB, _Move(token, line[at:end], kept=True)


def _loosens_a_wildcard(moves: Sequence[_Move]) -> bool:
    """With the text beside a `.*` gone, the pattern would pass the old output too. Other text there is a guess."""
    solid = [move for move in moves if not (move.old.source if move.old else move.new).isspace()]
    for wildcard, neighbour in (*itertools.pairwise(solid), *itertools.pairwise(reversed(solid))):
        if not (wildcard.old and neighbour.old and not neighbour.kept):
            continue
        regex = wildcard.old.regex
        is_open = regex.endswith((".*", ".+")) if solid.index(wildcard) < solid.index(neighbour) else regex[:1] == "."
        if is_open and not neighbour.varies:
            return True
    return False


def _edge(moves: Sequence[_Move], beyond: str, leading: bool) -> list[_Move]:
    """Text that is gone from an end must be seen to be gone: check the word beyond it, or the line's end."""
    outermost = moves[0 if leading else -1]
    if outermost.kept or outermost.new:
        return []
    if word := re.search(r"\S+\s*$" if leading else r"^\s*\S+", beyond):
        return [_Move(None, word[0])]
    return [_Move(Part("regex", "{{^ *}}" if leading else "{{ *$}}" if beyond else "{{$}}"), "", kept=True)]


def _spell(moves: Sequence[_Move], escape: Callable[[str, str], str]) -> str:
    pattern = ""
    for is_text, group in itertools.groupby(reversed(moves), lambda move: not move.old or move.old.kind == "text"):
        run = list(group)[::-1]
        text = "".join(move.old.source if move.kept and move.old else move.new for move in run)
        pattern = (escape(text, pattern) if is_text and not all(move.kept for move in run) else text) + pattern
    return pattern
