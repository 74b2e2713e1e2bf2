"""Names the values of enumerations and the bits of flags."""

from __future__ import annotations

from collections.abc import Mapping

Names = Mapping[int, str]


def numbered(words: str | Mapping[int, str], *, start: int = 0, prefix: str = "") -> dict[int, str]:
    """Name consecutive values. A mapping holds several runs of them, by their first value."""
    runs = {start: words} if isinstance(words, str) else words
    return {value: prefix + word for first, run in runs.items() for value, word in enumerate(run.split(), first)}


def bits(words: str, *, start: int = 0, prefix: str = "") -> dict[int, str]:
    """Name consecutive bits."""
    return {1 << position: name for position, name in numbered(words, start=start, prefix=prefix).items()}


def hexadecimal(value: int) -> str:
    return hex(value) if value else "0"


def enumerator(names: Names, value: int) -> str:
    return names.get(value) or f"<unknown: {hexadecimal(value)}>"


def flag_names(names: Names, value: int) -> tuple[str, ...]:
    return tuple(enumerator(names, 1 << bit) for bit in range(value.bit_length()) if value >> bit & 1)
