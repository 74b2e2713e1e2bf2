"""The smallest edit of a pattern's plain text that makes it match a given line. Regexes and variables stay."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pytest_dxil.features.update.handwritten.search import TOKEN, Move, Search, is_word
from pytest_dxil.features.update.pattern import Part, occurs, parse, squeeze

_SIGILS = ("%", "!", "#", "@", "^", "$")


@dataclass(frozen=True, slots=True)
class Refit:
    pattern: str
    cost: int
    share_kept: float
    """Of its words and variables; a new or varied word counts as half a lost one."""
    lost_symbol: bool
    """An `@name` was changed."""
    old_line: str
    """The line as the old pattern would have matched it."""
    rest: str
    """What follows the match on the line, if the pattern's end was changed."""


def refit(
    parts: Sequence[Part],
    line: str,
    variables: Mapping[str, str],
    escape: Callable[[str, str], str],
    *,
    whole: bool,
    strict: bool,
    limit: float,
) -> Refit | None:
    """Return None if every edit would check less, or cost more than `limit`.

    `escape` makes a pattern of new text, given what follows.
    """
    tokens = [
        token
        for part in parts
        for token in ([Part("text", text) for text in TOKEN.findall(part.source)] if part.kind == "text" else [part])
    ]
    defined = {part.name for part in parts if part.kind == "definition"}
    known = {name: text for name, text in variables.items() if name not in defined}
    found = Search(tokens, line, known, whole, strict).cheapest(limit * 1000)
    if found is None:
        return None
    cost, moves, start, end = found
    if not moves or _loosens_a_wildcard(moves) or _moves_a_wildcard(moves):
        return None
    counted = [move for move in moves if move.old and (move.old.kind == "use" or is_word(move.old.source))]
    added = sum(not move.old and is_word(move.new) for move in moves)
    kept = sum(move.kept + move.varies / 2 for move in counted)
    has_kept_word = any(move.kept and move.old and move.old.kind == "text" for move in counted)
    lost_symbol = any(a.old and a.old.source == "@" and not (a.kept and b.kept) for a, b in itertools.pairwise(moves))
    old_text = "".join(move.new if move.kept else move.old.source if move.old else "" for move in moves)
    old_line, rest = line[:start] + old_text + line[end:], "" if moves[-1].kept else line[end:]
    if not whole:
        moves = _anchored(moves, line, start, end)
    share = kept / (len(counted) + added / 2) if has_kept_word else 0.0
    pattern = _spell(moves, escape)
    is_changed = squeeze(old_line) != squeeze(line)
    is_literal = any(part.kind == "text" and re.search(r"\[\[.*\]\]|\{\{.*\}\}", part.source) for part in parts)
    new_parts = [Part("text", pattern)] if is_literal else parse(pattern)
    if is_changed and not whole and "{{^" not in pattern and occurs(new_parts, old_line, known):
        return None
    return Refit(pattern, (cost + 900) // 1000, share, lost_symbol, old_line, rest)


def _loosens_a_wildcard(moves: Sequence[Move]) -> bool:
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


def _moves_a_wildcard(moves: Sequence[Move]) -> bool:
    """Without its sigil, or run together with its neighbour, it would stand for something else."""
    for before, wildcard in itertools.pairwise(moves):
        if wildcard.old and wildcard.old.kind != "text" and not before.kept:
            old = before.old.source if before.old else ""
            if old in _SIGILS or is_word(before.new) > before.varies or (old.isspace() and not before.new):
                return True
    return False


def _anchored(moves: list[Move], line: str, start: int, end: int) -> list[Move]:
    """A blank at an end is left over from a word that is gone."""
    solid = [index for index, move in enumerate(moves) if move.new.strip() or (move.old and move.old.kind != "text")]
    if not solid:
        return moves
    first, last = solid[0], solid[-1] + 1
    before = line[:start] + "".join(move.new for move in moves[:first])
    after = "".join(move.new for move in moves[last:]) + line[end:]
    return [*_edge(moves, before, leading=True), *moves[first:last], *_edge(moves, after, leading=False)]


def _edge(moves: Sequence[Move], beyond: str, leading: bool) -> list[Move]:
    """Text that is gone from an end must be seen to be gone: check the word beyond it, or the line's end."""
    outermost = moves[0 if leading else -1]
    old = outermost.old.source if outermost.old else ""
    if outermost.kept or not (old.endswith if leading else old.startswith)(outermost.new):
        return []
    if word := re.search(r"\S+\s*$" if leading else r"^\s*\S+", beyond):
        return [Move(None, word[0])]
    return [Move(Part("regex", "{{^ *}}" if leading else "{{ *$}}" if beyond else "{{$}}"), "", kept=True)]


def _spell(moves: Sequence[Move], escape: Callable[[str, str], str]) -> str:
    pattern = ""
    for is_text, group in itertools.groupby(reversed(moves), lambda move: not move.old or move.old.kind == "text"):
        run = list(group)[::-1]
        text = "".join(move.old.source if move.kept and move.old else move.new for move in run)
        pattern = (escape(text, pattern) if is_text and not all(move.kept for move in run) else text) + pattern
    return pattern
