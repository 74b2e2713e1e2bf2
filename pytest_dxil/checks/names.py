"""Names for variables that tell a reader what a value is."""

from __future__ import annotations

import re
from collections import Counter

_LONGEST = 32
_WORD = re.compile(r"[A-Z]*[a-z0-9]+|[A-Z]+(?![a-z])")


def in_capitals(name: str) -> str:
    """Return `LOAD_INPUT` for `loadInput`, and `LR_PH` for `.lr.ph`. A name that says nothing, as `7`, gives none."""
    capitals = "_".join(_WORD.findall(name)).upper()[:_LONGEST].rstrip("_")
    return capitals if capitals[:1].isalpha() else ""


class Namer:
    """Numbers the values of one function that would have the same name: `FMUL`, `FMUL2`, `FMUL3`."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def __call__(self, name: str) -> str:
        self._uses[name] += 1
        gap = "_" if name[-1].isdigit() else ""
        return name if self._uses[name] == 1 else f"{name}{gap}{self._uses[name]}"
