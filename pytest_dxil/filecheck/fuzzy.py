"""Finds the "possible intended match" of a pattern that failed."""

from __future__ import annotations

import itertools
import operator

_REACH = 4096
_MAX_WORK = 4096 * 2048
_WORST_QUALITY = 50


def _last_row(pattern: bytes, text: bytes, anywhere: bool) -> tuple[int, int]:
    """Return where the edit distance from `pattern` to the prefixes of `text` rises and falls, as bits.

    This is Myers's algorithm. If `anywhere`, each distance is to the prefix's best suffix.
    """
    backwards = b"\0" + text[::-1]
    row = (1 << len(text)) - 1
    places = {
        byte: int(backwards.translate(b"0" * byte + b"1" + b"0" * (255 - byte)), 2) & row for byte in set(pattern)
    }
    rises, falls = 0 if anywhere else row, 0
    for byte in pattern:
        equal = places[byte] | falls
        diagonal = ((equal & rises) + rises ^ rises | equal) & row
        up, down = (falls | (diagonal | rises) ^ row) << 1 | 1, rises & diagonal
        rises, falls = (down << 1 | ~(diagonal | up)) & row, up & diagonal
    return rises, falls


def edit_distance(first: bytes, second: bytes) -> int:
    rises, falls = _last_row(first, second, anywhere=False)
    return len(first) + rises.bit_count() - falls.bit_count()


def _lower_bounds(example: bytes, text: bytes) -> list[int]:
    """Return for each offset the least distance to any text that starts there. One backward pass gives them all."""
    rises, falls = (f"{bits:0{len(text)}b}".encode() for bits in _last_row(example[::-1], text[::-1], True))
    steps = map(operator.sub, rises[::-1], falls[::-1])
    return list(itertools.accumulate(steps, initial=len(example)))[:0:-1]


def intended_match(example: bytes, text: bytes, start: int, end: int) -> int | None:
    """Return the offset where a line is most like `example`, unless it is `start` or no line is much like it."""
    if start >= end or min(_REACH, end - start) * len(example) > _MAX_WORK:
        return None
    reach = text[start : min(end, start + _REACH + len(example))]
    bounds = _lower_bounds(example, reach)[:_REACH]
    best: tuple[float, int] = (_WORST_QUALITY, 0)
    for at in sorted(range(len(bounds)), key=bounds.__getitem__):
        if bounds[at] > best[0]:
            break
        line = reach[at : at + len(example)].partition(b"\n")[0]
        least = max(bounds[at], len(example) - len(line))
        if reach[at] not in b" \t" and least <= best[0]:
            penalty = reach.count(b"\n", 0, at + 1) / 100
            if (least + penalty, at) < best:
                best = min(best, (edit_distance(example, line) + penalty, at))
    return start + best[1] if best[1] else None
