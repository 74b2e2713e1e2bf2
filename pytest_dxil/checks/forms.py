"""The forms of an output's lines in which a value that only got another number or name is the same value."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pytest_dxil.checks.ir import ANY_NAME, STRING, without_comment

_UNORDERED = re.compile(r"[!@]|declare |attributes |\0 = type |; Function Attrs|$")
_TABLE_ENTRY = re.compile(r"(?:!|attributes #)\d+ = ")
_LABEL = re.compile(rf"({ANY_NAME}):|; <label>:(\d+)")
_TOKEN = re.compile(rf"(%{ANY_NAME}|{STRING}|[!#@](?<![\w$.].)\d+(?![-\w$.]))")
_MARK = re.compile(r"(?<!,) (\0)(?=[,)])|\0")
"""In a function's header. The group is there for a parameter's name, which follows its type."""
_INCOMING_BLOCK = re.compile(rf", %({ANY_NAME}) \]")
# The values and blocks of MLIR, SPIR-V and machine IR, and an assembler's local labels. No register has such a name.
_VALUE = re.compile(r"%(?:\d+|arg\d+|bb\.\d+|\w+_\d+)\b|\^bb\d+|\bbb\.\d+|\.L[A-Za-z_]+\d+(?:_\d+)?\b|(?<![\w!])!\d+\b")
_DEFINITION = re.compile(r"\s*\0(?:[^=\s]*(?:, \0)* =|[^\s:]*:|\(.*\):)")

Origin = tuple[int, int]
"""The line that defines a value, and which of that line's values it is."""


class Forms(NamedTuple):
    """Each list has an entry for each line."""

    shapes: list[str]
    """The text with a mark for each value. In LLVM IR the types, metadata and attributes that it names follow."""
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
    """Return the forms of LLVM IR. `owners` has each line's function, and `bodies` each function's lines."""
    cuts = list(map(_cut, lines))
    entries = (cut for line, cut in zip(lines, cuts, strict=True) if cut.references and _TABLE_ENTRY.match(line))
    tables = {cut.references[0]: cut.shape + "".join(cut.locals) for cut in entries}
    origins: list[dict[str, Origin]] = [{}] * len(lines)
    for body in bodies:
        origins[body.start : body.stop] = [_llvm_origins(lines, cuts, body)] * len(body)
    shapes, operands = [], []
    for (shape, names, references), known in zip(cuts, origins, strict=True):
        operands.append([known[name] for name in names if name in known])
        if len(operands[-1]) < len(names):  # What no line defines is text: a type, or the number of a parameter.
            shape += "\n" + " ".join(name for name in names if name not in known)
        if references:  # One level deep, or a change to one node of debug information would reach every instruction.
            shape += "".join(f"\n{tables.get(each, each)}" for each in references)
        shapes.append(shape)
    near = _with_operands([hash(each) for each in zip(owners, shapes, strict=True)], operands)
    # An altered definition is still paired, so that its users do not count as altered.
    roles = [
        owner if shape.startswith("define ") else _head(shape) for owner, shape in zip(owners, shapes, strict=True)
    ]
    keys = [_with_operands(near, operands), near, shapes, roles]
    return Forms(shapes, operands, keys, {shape for shape in shapes if _UNORDERED.match(shape)})


def text_forms(lines: list[str]) -> Forms:
    """Return the forms of any text but LLVM IR. Every line counts whole, and in its place."""
    shapes = [_VALUE.sub("\0", line) for line in lines]
    values = [_VALUE.findall(line) if "\0" in shape else [] for line, shape in zip(lines, shapes, strict=True)]
    shapes = [shape.strip() if "\0" in shape else shape for shape in shapes]  # SPIR-V aligns its `=`.
    operands = _text_origins(shapes, values)
    return Forms(shapes, operands, [_with_operands(shapes, operands), shapes, list(map(_head, shapes))], set())


def _head(shape: str) -> str:
    return " ".join(shape.split(" ", 3)[:3]) if shape.startswith("\0") else shape


def _with_operands(keys: Sequence[Hashable], operands: list[list[Origin]]) -> Sequence[Hashable]:
    return [hash((key, *[keys[line] for line, _ in own])) for key, own in zip(keys, operands, strict=True)]


def _llvm_origins(lines: list[str], cuts: list[_Cut], body: range) -> dict[str, Origin]:
    """Return where each value and block of a function is defined."""
    marks = zip(cuts[body.start].locals, _MARK.findall(cuts[body.start].shape), strict=False)
    origins = {name: (body.start, place) for place, name in enumerate(name for name, is_value in marks if is_value)}
    for index in body:
        if cuts[index].locals and cuts[index].shape.startswith("\0"):
            origins[cuts[index].locals[0]] = (index, 0)
    # A block that a phi names and that has no label is the first.
    incoming = _INCOMING_BLOCK.findall("\n".join(lines[body.start : body.stop]))
    return dict.fromkeys(incoming, (body.start, -1)) | origins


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


@functools.lru_cache(maxsize=1 << 16)  # The prints of one module share most of their lines.
def _cut(line: str) -> _Cut:
    code = without_comment(line).strip() or line.strip()
    if label := _LABEL.fullmatch(code):
        return _Cut("\0:", (label[1] or label[2],), ())
    parts, names, references = _TOKEN.split(code), [], []
    for index in range(1, len(parts), 2):
        if (token := parts[index])[0] == "%":
            parts[index] = "\0"
            names.append(token[1:])
        elif token[0] != '"':
            parts[index] = token[0] + "\1"
            references.append(token)
    return _Cut("".join(parts), tuple(names), tuple(references))
