"""Finds the lines that a pass added, altered and removed, whatever it did to the numbers of values."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import replace

from pytest_dxil import diff
from pytest_dxil.checks import Value
from pytest_dxil.checks.ir import symbol_of
from pytest_dxil.checks.listing import Line, Listing, is_in_table
from pytest_dxil.checks.module import Module
from pytest_dxil.checks.render import Pieces


class Depth(enum.Enum):
    """What counts as a change."""

    CODE = enum.auto()
    """Functions and global variables."""
    TABLES = enum.auto()
    """Also types, declarations, attributes and metadata."""
    NAMES = enum.auto()
    """Also the names and numbers of values."""


class Changes:
    def __init__(self, before: str, after: str, depth: Depth) -> None:
        self._before = Listing(before, _view(depth))
        self.after = Listing(after, _view(depth))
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
        self._aligned.update((old[i], new[j]) for i, j in diff.pairs(old_keys, new_keys))
        for went, came in diff.changes(old_keys, new_keys):
            self.changed.update(new[index] for index in came)
            place = new[came.start] if came.start < len(new) else len(self.after.lines)
            for line in (self._before.lines[old[index]] for index in went):
                self.gone.add(line.shape)
                if line.function not in self.after.bodies if line.is_header else not came:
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


def _view(depth: Depth) -> Callable[[str, Pieces], Pieces]:
    def view(text: str, pieces: Pieces) -> Pieces:
        if depth is Depth.NAMES or (depth is Depth.CODE and text.startswith("!")):
            return [text]
        # A variable for a node or an attribute group is of use only where its definition may be checked.
        if depth is Depth.CODE:
            return [
                replace(each, name="") if isinstance(each, Value) and is_in_table(each) else each for each in pieces
            ]
        return pieces

    return view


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
