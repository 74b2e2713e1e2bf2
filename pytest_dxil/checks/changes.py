"""Finds the lines that a pass added, altered and removed, whatever it did to the numbers of values."""

from __future__ import annotations

import difflib
import enum
from dataclasses import dataclass, field, replace

from pytest_dxil.checks import Value
from pytest_dxil.checks.ir import ValueFinder, functions
from pytest_dxil.checks.module import Module, code_of, symbol_of

_BEFORE_DEFINITION = ("; <label>:", "attributes #", "@")
_EXACT_DIFF_LINES = 1500
"""Past it, the commonest lines are left out of the search for matches, which would take quadratic time."""


class Depth(enum.Enum):
    """What counts as a change."""

    CODE = enum.auto()
    """Functions and global variables."""
    TABLES = enum.auto()
    """Also types, declarations, attributes and metadata."""
    NAMES = enum.auto()
    """Also the names and numbers of values."""


@dataclass(slots=True)
class Line:
    number: int
    text: str
    """Without its comment."""
    has_comment: bool
    function: str
    """Empty outside one."""
    pieces: list[str | Value]
    shape: str = field(init=False)
    """The text with a mark for each value."""

    def __post_init__(self) -> None:
        self.shape = "".join(piece if isinstance(piece, str) else "\0" for piece in self.pieces)

    @property
    def is_header(self) -> bool:
        return bool(self.function) and self.text.startswith("define ")

    @property
    def variables(self) -> list[Value]:
        return [piece for piece in self.pieces if isinstance(piece, Value) and piece.name]


class Listing:
    """The lines of one print of a module. Everywhere below, a line is known by its index in `lines`."""

    def __init__(self, ir: str, depth: Depth) -> None:
        self.lines: list[Line] = []
        self.bodies: dict[str, range] = {}
        """From each function's header to its closing brace."""
        self._origins: dict[tuple[str, str, str], tuple[int, int]] = {}
        finder = ValueFinder(ir)
        by_header = {each.header: each for each in functions(ir)}
        name, start = "", 0
        for number, raw in enumerate(ir.split("\n")):
            text = code_of(raw)
            if function := by_header.get(text):
                finder.enter(function)
                name, start = function.name, len(self.lines)
            if text:
                is_plain = depth is Depth.NAMES or (depth is Depth.CODE and text.startswith("!"))
                pieces = [text] if is_plain else [_at(depth, piece) for piece in finder.pieces(text)]
                self._add(Line(number, text, text != raw.strip(), name, list(pieces)))
            if name and text == "}":
                self.bodies[name], name = range(start, len(self.lines)), ""

    def origin(self, line: Line, value: Value) -> tuple[int, int] | None:
        """Return the line that defines a value, and which of that line's values it is."""
        return self._origins.get(_identity(line, value))

    def _add(self, line: Line) -> None:
        first = line.pieces[0]
        if line.is_header:
            defined = [value for value in line.variables if not value.shared]
        else:
            defined = line.variables[:1] if isinstance(first, Value) or first in _BEFORE_DEFINITION else []
        for position, value in enumerate(defined):
            self._origins[_identity(line, value)] = (len(self.lines), position)
        self.lines.append(line)


class Changes:
    def __init__(self, before: str, after: str, depth: Depth) -> None:
        self._before = Listing(before, depth)
        self.after = Listing(after, depth)
        self.changed: set[int] = set()
        """New and altered lines, and those that define an operand which an altered line did not have before."""
        self.deleted: list[tuple[int, Line]] = []
        """Lines that nothing replaced, each with the line that now follows its place."""
        self.gone: set[str] = set()
        """The shapes of all deleted and replaced lines."""
        self._aligned: dict[int, int] = {}
        unordered = set() if depth is Depth.CODE else _unordered_nodes(before) & _unordered_nodes(after)
        self._compare(*(_outside(each, depth, unordered) for each in (self._before, self.after)))
        for name, body in self.after.bodies.items():
            self._compare_function(self._before.bodies.get(name), body)
        for old, new in self._aligned.items():
            self._compare_operands(self._before.lines[old], new)

    def _compare_function(self, old: range | None, new: range) -> None:
        if old is None:
            self.changed.update(new)
            return
        self._aligned[old[0]] = new[0]
        if self._before.lines[old[0]].shape != self.after.lines[new[0]].shape:
            self.changed.add(new[0])
        self._compare(list(old[1:]), list(new[1:]))

    def _compare(self, old: list[int], new: list[int]) -> None:
        old_keys = [_key(self._before.lines[index]) for index in old]
        new_keys = [_key(self.after.lines[index]) for index in new]
        if old_keys == new_keys:
            self._aligned.update(zip(old, new, strict=True))
            return
        matcher = difflib.SequenceMatcher(None, old_keys, new_keys, autojunk=len(new) > _EXACT_DIFF_LINES)
        for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            if tag == "equal":
                self._aligned.update(zip(old[old_start:old_end], new[new_start:new_end], strict=True))
                continue
            self.changed.update(new[new_start:new_end])
            place = new[new_start] if new_start < len(new) else len(self.after.lines)
            for line in (self._before.lines[index] for index in old[old_start:old_end]):
                self.gone.add(line.shape)
                if line.function not in self.after.bodies if line.is_header else tag == "delete":
                    self.deleted.append((place, line))

    def _compare_operands(self, old: Line, index: int) -> None:
        new = self.after.lines[index]
        if old.shape != new.shape:
            return
        for old_value, new_value in zip(old.variables, new.variables, strict=False):
            was, now = self._before.origin(old, old_value), self.after.origin(new, new_value)
            is_same = (self._aligned.get(was[0]), was[1]) == now if was else not now and old_value == new_value
            if not is_same:
                self.changed.update((index, now[0] if now else index))


def _at(depth: Depth, piece: str | Value) -> str | Value:
    """A variable for a node or an attribute group is of use only where its definition may be checked."""
    is_unchecked = depth is Depth.CODE and isinstance(piece, Value) and piece.shared and piece.key != "@"
    return replace(piece, name="") if is_unchecked and isinstance(piece, Value) else piece


def _identity(line: Line, value: Value) -> tuple[str, str, str]:
    return "" if value.shared else line.function, value.key, value.text


def _key(line: Line) -> str:
    return line.function if line.is_header else line.shape


def _unordered_nodes(ir: str) -> set[str]:
    """DXC prints these in the order of a hash table of pointers."""
    module = Module.parse(ir)
    return {module.nodes[number] for number in module.named_nodes.get("!dx.fnprops", ())}


def _outside(listing: Listing, depth: Depth, unordered: set[str]) -> list[int]:
    """Return the lines outside the bodies of functions that count at this depth."""

    def counts(line: Line) -> bool:
        if line.function:
            return line.is_header
        if depth is Depth.CODE:
            return line.text.startswith("@") and symbol_of(line.text) != "@llvm.used"
        return not line.text.startswith("!dx.fnprops") and line.text.partition(" = ")[2] not in unordered

    return [index for index, line in enumerate(listing.lines) if counts(line)]
