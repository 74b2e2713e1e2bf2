"""Prepares two outputs for `trace`'s diff, in which a value that only got another number is the same value."""

from __future__ import annotations

import re
from collections import defaultdict

from pytest_dxil.checks.ir_diff import Diff
from pytest_dxil.checks.ir_lines import Listing, Reader

MOST_LINES = 20_000
"""Of a longer output, this many are compared, from its first difference on."""
_DEFINE = re.compile(r"^define .*\{(?: *;.*)?$", re.MULTILINE)
_FUNCTION = re.compile(r"^(define .*\{\n)((?:(?!\}|define ).*\n)+)\}", re.MULTILINE)
_REFERENCE = re.compile(r"[!#]\d")
# The values and blocks of MLIR, SPIR-V and machine IR, and an assembler's local labels. No register has such a name.
_VALUE = re.compile(r"%(?:\d+|arg\d+|bb\.\d+|\w+_\d+)\b|\^bb\d+|\bbb\.\d+|\.L[A-Za-z_]+\d+(?:_\d+)?\b|(?<![\w!])!\d+\b")
_DEFINITION = re.compile(r"\s*\0(?:[^=\s]*(?:, \0)* =|[^\s:]*:|\(.*\):)")


def is_ir(text: str) -> bool:
    return "define " in text and _DEFINE.search(text) is not None


def diff_of(old: list[str], new: list[str], as_ir: bool) -> Diff:
    if as_ir:
        old, new = _without_same_bodies(old, new)
    if max(len(old), len(new)) > MOST_LINES:
        first = next((at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), None)
        start = max((min(len(old), len(new)) if first is None else first) - MOST_LINES // 10, 0)
        old, new = old[start : start + MOST_LINES], new[start : start + MOST_LINES]
    if as_ir:
        reader = Reader()
        return Diff(reader.read("\n".join(old)), reader.read("\n".join(new)))
    return Diff(_Text(old), _Text(new))


def _without_same_bodies(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Most of a diff's cost is in reading lines, and most functions have not changed.

    One that refers to metadata or attributes stays, since their numbers may stand for other things on each side.
    """
    texts = "\n".join(old), "\n".join(new)
    same = set(_FUNCTION.findall(texts[0])).intersection(_FUNCTION.findall(texts[1]))
    same = {(header, body) for header, body in same if not _REFERENCE.search(body)}

    def shortened(found: re.Match[str]) -> str:
        return f"{found[1]}  ; the same in both\n}}" if found.groups() in same else found[0]

    return _FUNCTION.sub(shortened, texts[0]).split("\n"), _FUNCTION.sub(shortened, texts[1]).split("\n")


class _Text(Listing):
    """Any text but LLVM IR. Every line counts whole, and in its place."""

    def __init__(self, lines: list[str]) -> None:
        self.lines, self.functions, self.unordered = lines, [""] * len(lines), set()
        self.shapes = [_VALUE.sub("\0", line) for line in lines]
        values = [_VALUE.findall(line) if "\0" in shape else [] for line, shape in zip(lines, self.shapes, strict=True)]
        self.shapes = [shape.strip() if "\0" in shape else shape for shape in self.shapes]  # SPIR-V aligns its `=`.
        self.operands = _origins(self.shapes, values)
        heads = [" ".join(shape.split(" ", 3)[:3]) if shape.startswith("\0") else shape for shape in self.shapes]
        self.keys = [self._with_operands([*self.shapes]), [*self.shapes], [*heads]]


def _origins(shapes: list[str], values: list[list[str]]) -> list[list[tuple[int, int]]]:
    """A value comes from its last definition, or else from the first line that has it."""
    latest: dict[str, tuple[int, int]] = {}
    counts: dict[str, int] = defaultdict(int)
    origins = []
    for index, (shape, names) in enumerate(zip(shapes, values, strict=True)):
        definition = _DEFINITION.match(shape) if names else None
        defined = definition[0].count("\0") if definition else len(names) * shape.endswith("{") * ("@" in shape)
        for position, name in enumerate(names):
            counts[name] += position < defined
            # The first definition of a value that was used ahead of it, as by a branch, is that same value.
            if name not in latest or (position < defined and counts[name] > 1):
                latest[name] = (index, position)
        origins.append([latest[name] for name in names])
    return origins
