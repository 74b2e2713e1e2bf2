"""How DXC's printers spell values. Text is Latin-1 here, so that each byte of a name survives."""

from __future__ import annotations

import re

from pytest_dxil.dxc.reflection.enums import Names, flag_names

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


def flags(names: Names, value: int) -> str:
    if not value:
        return f"0 ({names[0]})" if 0 in names else "0"
    return f"({' | '.join(flag_names(names, value))})"


def escaped(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\{ord(found[0]):02X}", text)
