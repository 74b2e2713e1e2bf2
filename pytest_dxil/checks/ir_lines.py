"""The lines of one print of IR, in the forms by which `diff` compares them."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import NamedTuple

from pytest_dxil.checks.ir import DEFINE, NAME, type_names, without_comment
from pytest_dxil.checks.listing import cut_alone

_UNORDERED = re.compile(r"[!@]|declare |attributes |%.* = type |; Function Attrs|$")
_TABLE_ENTRY = re.compile(r"(?:!|attributes #)\d+ = ")
_LABEL_COMMENT = "; <label>:"
_LOCAL = re.compile(rf"%({NAME})")
_NEEDS_CARE = re.compile(r'["!#:]|@\d')
"""A string, a reference, a label or a numbered global."""


class _Cut(NamedTuple):
    shape: str
    """The text, with a mark for each of the two below."""
    locals: tuple[str, ...]
    references: tuple[str, ...]
    """To metadata nodes and attribute groups."""


class Reader:
    """Reads the prints of one module. They share most lines, so each is cut up once."""

    def __init__(self) -> None:
        self._cuts: dict[str, _Cut] = {}
        self._listings: dict[str, Listing] = {}

    def read(self, ir: str) -> Listing:
        if ir not in self._listings:
            lines = ir.strip("\n").split("\n")
            types = type_names(ir)
            self._cuts.update({line: _cut(line, types) for line in lines if line not in self._cuts})
            self._listings[ir] = Listing(lines, [self._cuts[line] for line in lines])
        return self._listings[ir]


class Listing:
    """Each list has an entry for each line."""

    def __init__(self, lines: list[str], cuts: list[_Cut]) -> None:
        self.lines = lines
        self.functions: list[str] = []
        """Empty outside one."""
        self.operands: list[list[tuple[int, int]]] = [[] for _ in lines]
        """For each local value, the line that defines it, and which of that line's values it is."""
        tables = {cut.references[0]: cut.shape for line, cut in zip(lines, cuts, strict=True) if _is_entry(line, cut)}
        # One level deep, or a change to one node of debug information would reach every instruction.
        self.shapes = [
            "\n".join([cut.shape, *(tables.get(each, each) for each in cut.references)])
            if cut.references
            else cut.shape
            for cut in cuts
        ]
        self._find_functions(cuts)
        self.unordered = {shape for shape in self.shapes if _UNORDERED.match(shape)}
        """The shapes of the lines whose order means nothing."""
        near = self._with_operands([hash(each) for each in zip(self.functions, self.shapes, strict=True)])
        roles = [self._role(index) for index in range(len(lines))]
        self.keys: list[list[Hashable]] = [self._with_operands(near), near, [*self.shapes], [*self.shapes], roles]
        """Ways to pair lines, from the strictest to the loosest."""

    def _find_functions(self, cuts: list[_Cut]) -> None:
        name, start = "", 0
        for index, line in enumerate(self.lines):
            if line.endswith("{") and (header := DEFINE.match(line)):
                if name:  # The one before was cut short, as by a crash.
                    self._find_operands(cuts, range(start, index))
                name, start = header[1], index
            self.functions.append(name)
            if name and line == "}":
                self._find_operands(cuts, range(start, index))
                name = ""
            elif not name and cuts[index].locals:  # Such as a register of assembly, which nothing defines.
                self.shapes[index] += "\n" + " ".join(cuts[index].locals)
        if name:
            self._find_operands(cuts, range(start, len(cuts)))

    def _find_operands(self, cuts: list[_Cut], body: range) -> None:
        origins = {name: (body.start, position) for position, name in enumerate(cuts[body.start].locals)}
        for index in body:
            if cuts[index].locals and cuts[index].shape.startswith("\0"):
                origins[cuts[index].locals[0]] = (index, 0)
        # Unnamed parameters and an unnamed first block have numbers that no line defines.
        unstated = sorted({name for index in body for name in cuts[index].locals} - origins.keys())
        origins.update({name: (body.start, -1 - position) for position, name in enumerate(unstated)})
        for index in body:
            self.operands[index] = [origins[name] for name in cuts[index].locals]

    def _with_operands(self, keys: list[Hashable]) -> list[Hashable]:
        return [
            hash((key, *[keys[line] for line, _ in operands]))
            for key, operands in zip(keys, self.operands, strict=True)
        ]

    def _role(self, index: int) -> Hashable:
        """An altered definition is still paired, so that its users do not count as altered."""
        shape = self.shapes[index]
        if shape.startswith("define "):
            return self.functions[index]
        return " ".join(shape.split(" ", 3)[:3]) if shape.startswith("\0 = ") else shape


def _is_entry(line: str, cut: _Cut) -> bool:
    return bool(cut.references and _TABLE_ENTRY.match(line))


def _cut(line: str, types: set[str]) -> _Cut:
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
            shape.append("!" * (not piece.key) + "\1")
            references.append(piece.key + piece.text)
        else:
            shape.append("\0")
            names.append(piece.text.removeprefix("%"))
    return _Cut("".join(shape).replace(_LABEL_COMMENT + "\0", "\0:"), tuple(names), tuple(references))
