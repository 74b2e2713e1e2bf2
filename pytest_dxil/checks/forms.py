"""The forms of an output's lines in which a value that only got another number or name is the same value."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pytest_dxil.checks.ir import NAME, type_names, without_comment
from pytest_dxil.checks.listing import cut_alone

_UNORDERED = re.compile(r"[!@]|declare |attributes |%.* = type |; Function Attrs|$")
_TABLE_ENTRY = re.compile(r"(?:!|attributes #)\d+ = ")
_LABEL_COMMENT = "; <label>:"
_LOCAL = re.compile(rf"%({NAME})")
_NEEDS_CARE = re.compile(r'["!#:]|@\d')
"""A string, a reference, a label or a numbered global."""
# The values and blocks of MLIR, SPIR-V and machine IR, and an assembler's local labels. No register has such a name.
_VALUE = re.compile(r"%(?:\d+|arg\d+|bb\.\d+|\w+_\d+)\b|\^bb\d+|\bbb\.\d+|\.L[A-Za-z_]+\d+(?:_\d+)?\b|(?<![\w!])!\d+\b")
_DEFINITION = re.compile(r"\s*\0(?:[^=\s]*(?:, \0)* =|[^\s:]*:|\(.*\):)")

Origin = tuple[int, int]
"""The line that defines a value, and which of that line's values it is."""


class Forms(NamedTuple):
    """Each list has an entry for each line."""

    shapes: list[str]
    """The text with a mark for each value. In LLVM IR, those of the metadata and attributes that it names follow."""
    operands: list[list[Origin]]
    keys: list[Sequence[Hashable]]
    """Ways to pair lines, from the strictest to the loosest."""
    unordered: set[str]
    """The shapes of the lines whose order means nothing."""


class _Cut(NamedTuple):
    shape: str
    """The text, with a mark for each of the two below."""
    locals: tuple[str, ...]
    references: tuple[str, ...]
    """To metadata nodes and attribute groups."""


def llvm_forms(lines: list[str], owners: list[str], bodies: list[range]) -> Forms:
    types = _shared(frozenset(type_names("\n".join(lines))))
    cuts = [_cut(line, types) for line in lines]
    entries = (cut for line, cut in zip(lines, cuts, strict=True) if cut.references and _TABLE_ENTRY.match(line))
    tables = {cut.references[0]: cut.shape for cut in entries}
    shapes = [cut.shape for cut in cuts]
    for index, cut in enumerate(cuts):
        # One level deep, or a change to one node of debug information would reach every instruction.
        if cut.references:
            shapes[index] += "".join(f"\n{tables.get(each, each)}" for each in cut.references)
        if cut.locals and not owners[index]:  # Such as a register of assembly, which nothing defines.
            shapes[index] += "\n" + " ".join(cut.locals)
    operands: list[list[Origin]] = [[] for _ in lines]
    for body in bodies:
        operands[body.start : body.stop] = _llvm_origins(cuts, body)
    near = _with_operands([hash(each) for each in zip(owners, shapes, strict=True)], operands)
    # An altered definition is still paired, so that its users do not count as altered.
    roles = [
        owner if shape.startswith("define ") else _head(shape) for owner, shape in zip(owners, shapes, strict=True)
    ]
    keys = [_with_operands(near, operands), near, shapes, roles]
    return Forms(shapes, operands, keys, {shape for shape in shapes if _UNORDERED.match(shape)})


def text_forms(lines: list[str]) -> Forms:
    """Of any text but LLVM IR. Every line counts whole, and in its place."""
    shapes = [_VALUE.sub("\0", line) for line in lines]
    values = [_VALUE.findall(line) if "\0" in shape else [] for line, shape in zip(lines, shapes, strict=True)]
    shapes = [shape.strip() if "\0" in shape else shape for shape in shapes]  # SPIR-V aligns its `=`.
    operands = _text_origins(shapes, values)
    return Forms(shapes, operands, [_with_operands(shapes, operands), shapes, list(map(_head, shapes))], set())


def _head(shape: str) -> str:
    return " ".join(shape.split(" ", 3)[:3]) if shape.startswith("\0") else shape


def _with_operands(keys: Sequence[Hashable], operands: list[list[Origin]]) -> Sequence[Hashable]:
    return [hash((key, *[keys[line] for line, _ in own])) for key, own in zip(keys, operands, strict=True)]


def _llvm_origins(cuts: list[_Cut], body: range) -> list[list[Origin]]:
    origins = {name: (body.start, position) for position, name in enumerate(cuts[body.start].locals)}
    for index in body:
        if cuts[index].locals and cuts[index].shape.startswith("\0"):
            origins[cuts[index].locals[0]] = (index, 0)
    # Unnamed parameters and an unnamed first block have numbers that no line defines.
    unstated = sorted({name for index in body for name in cuts[index].locals} - origins.keys())
    origins.update({name: (body.start, -1 - position) for position, name in enumerate(unstated)})
    return [[origins[name] for name in cuts[index].locals] for index in body]


def _text_origins(shapes: list[str], values: list[list[str]]) -> list[list[Origin]]:
    """A value comes from its last definition, or else from the first line that has it."""
    latest: dict[str, Origin] = {}
    counts: Counter[str] = Counter()
    origins = []
    for index, (shape, names) in enumerate(zip(shapes, values, strict=True)):
        definition = _DEFINITION.match(shape) if names else None
        is_header = shape.endswith("{") and "@" in shape
        defined = definition[0].count("\0") if definition else len(names) if is_header else 0
        for position, name in enumerate(names):
            counts[name] += position < defined
            # The first definition of a value that was used ahead of it, as by a branch, is that same value.
            if name not in latest or (position < defined and counts[name] > 1):
                latest[name] = (index, position)
        origins.append([latest[name] for name in names])
    return origins


@functools.lru_cache(maxsize=64)
def _shared(types: frozenset[str]) -> frozenset[str]:
    """Return one object for equal sets, which the cache of `_cut` then need not compare."""
    return types


@functools.lru_cache(maxsize=1 << 17)  # The prints of one module share most of their lines.
def _cut(line: str, types: frozenset[str]) -> _Cut:
    code = without_comment(line).strip() or line.strip()
    if not _NEEDS_CARE.search(code):  # Most lines, and several times quicker.
        parts = _LOCAL.split(code)
        if not types or types.isdisjoint(f"%{name}" for name in parts[1::2]):
            return _Cut("\0".join(parts[::2]), tuple(parts[1::2]), ())
    shape, names, references = [], [], []
    for piece in cut_alone(code, types):
        if isinstance(piece, str):
            shape.append(piece)
        elif piece.shared:
            shape.append("\1" if piece.key else "!\1")
            references.append(piece.key + piece.text)
        else:
            shape.append("\0")
            names.append(piece.text.removeprefix("%"))
    return _Cut("".join(shape).replace(_LABEL_COMMENT + "\0", "\0:"), tuple(names), tuple(references))
