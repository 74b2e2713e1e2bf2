"""Finds the "possible intended match" of a pattern that failed."""

from __future__ import annotations

from collections.abc import Iterator

_REACH = 4096
_MAX_WORK = 4096 * 2048
_WORST_QUALITY = 50


def _distances(pattern: bytes, text: bytes, anywhere: bool) -> Iterator[int]:
    """Yield the edit distance from `pattern` to each prefix of `text`, or to its best suffix if `anywhere`.

    This is Myers's algorithm: the rises and falls of a column of the table are the bits of two integers.
    """
    places: dict[int, int] = {}
    for index, byte in enumerate(pattern):
        places[byte] = places.get(byte, 0) | 1 << index
    column, last = (1 << len(pattern)) - 1, 1 << len(pattern) >> 1
    rises, falls, distance = column, 0, len(pattern)
    for byte in text:
        equal = places.get(byte, 0) | falls
        diagonal = ((equal & rises) + rises ^ rises | equal) & column
        up, down = falls | (diagonal | rises) ^ column, rises & diagonal
        distance += 1 if up & last else -1 if down & last else 0
        up = up << 1 | (not anywhere)
        rises, falls = (down << 1 | ~(diagonal | up)) & column, up & diagonal
        yield distance


def edit_distance(first: bytes, second: bytes) -> int:
    return [len(first), *_distances(first, second, anywhere=False)][-1] if first else len(second)


def intended_match(example: bytes, text: bytes, start: int, end: int) -> int | None:
    """Return the offset where a line is most like `example`, unless it is `start` or no line is much like it."""
    if min(_REACH, end - start) * len(example) > _MAX_WORK:
        return None
    reach = text[start : min(end, start + _REACH + len(example))]
    # One backward pass gives each offset a lower bound, and few offsets then need their true distance.
    bounds = list(_distances(example[::-1], reach[::-1], anywhere=True))[::-1]
    candidates = []
    offset = 0
    for number, line in enumerate(reach.split(b"\n")):
        line_end = offset + len(line)
        if number and offset <= _REACH:
            candidates.append((len(example) + number / 100, offset - 1, offset - 1, number))
        candidates += [
            (max(bounds[at], len(example) - (line_end - at)) + number / 100, at, line_end, number)
            for at in range(offset, min(line_end, _REACH))
            if reach[at] not in b" \t"
        ]
        offset = line_end + 1
    best: tuple[float, int] = (_WORST_QUALITY, 0)
    for bound, at, line_end, number in sorted(candidates):
        if (bound, at) > best:
            break
        best = min(best, (edit_distance(example, reach[at : min(line_end, at + len(example))]) + number / 100, at))
    return start + best[1] if best[1] else None
