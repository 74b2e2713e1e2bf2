"""How DXC's printers spell values. Text is Latin-1 here, so that each byte of a name survives."""

from __future__ import annotations

import re
from collections.abc import Mapping

Names = Mapping[int, str]

_DEEPEST_INDENT = 16
_UNPRINTABLE = re.compile(r'[^ -~]|["\\]')


class Page:
    """Collects indented lines."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, depth: int, *lines: str) -> None:
        indent = "  " * min(depth, _DEEPEST_INDENT)
        self._lines += [f"{indent}{line}\n" for line in lines]

    def __bytes__(self) -> bytes:
        return "".join(self._lines).encode("latin-1")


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


def flags(names: Names, value: int) -> str:
    if not value:
        return f"0 ({names[0]})" if 0 in names else "0"
    return f"({' | '.join(flag_names(names, value))})"


def flag_names(names: Names, value: int) -> tuple[str, ...]:
    return tuple(enumerator(names, 1 << bit) for bit in range(value.bit_length()) if value >> bit & 1)


def escaped(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\{ord(found[0]):02X}", text)
