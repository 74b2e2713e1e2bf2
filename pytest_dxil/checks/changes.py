"""Finds the lines that a pass added, altered and removed, whatever it did to the numbers of values."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import replace

from pytest_dxil.checks import Value
from pytest_dxil.checks.forms import Forms
from pytest_dxil.checks.ir import symbol_of
from pytest_dxil.checks.ir_diff import is_same_line, partners_of, without_table_numbers
from pytest_dxil.checks.listing import Line, Listing, is_in_table
from pytest_dxil.checks.module import Module
from pytest_dxil.checks.read import Language, Output
from pytest_dxil.checks.render import Pieces
from pytest_dxil.diff import gaps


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
        self.after = Listing(after, _view(depth))
        self.deleted: list[tuple[int, Line]] = []
        """Lines that nothing replaced, each with the line that now follows its place."""
        self.gone: set[str] = set()
        """The shapes of all deleted and replaced lines."""
        unordered = set() if depth is Depth.CODE else _unordered_nodes(before) & _unordered_nodes(after)
        places = [index for index, line in enumerate(self.after.lines) if _counts(line, depth, unordered)]
        now = [self.after.lines[index] for index in places]
        was = [line for line in Listing(before, _view(depth)).lines if _counts(line, depth, unordered)]
        old, new = _forms(was, depth), _forms(now, depth)
        # A test also checks the users of an altered line, so that line has no partner, unless it is a header.
        partners = {
            i: j
            for i, j in partners_of(old, new).items()
            if was[i].function == now[j].function and (was[i].is_header or old.shapes[i] == new.shapes[j])
        }
        same = {j for i, j in partners.items() if is_same_line(old, new, i, j, partners)}
        self.changed = {index for j, index in enumerate(places) if j not in same}
        """New and altered lines."""
        for went, came in gaps(partners.items(), range(len(was)), range(len(now))):
            place = places[came.start] if came.start < len(places) else len(self.after.lines)
            for line in was[went.start : went.stop]:
                self.gone.add(line.shape)
                is_in_deleted_function = line.function and line.function not in self.after.bodies
                if line.is_header if is_in_deleted_function else not (came or line.is_header):
                    self.deleted.append((place, line))


def _forms(lines: list[Line], depth: Depth) -> Forms:
    texts = [without_table_numbers(line.text) if depth is Depth.CODE else line.text for line in lines]
    if depth is Depth.NAMES:  # Nothing is a value.
        return Forms(texts, [[] for _ in texts], [texts], set())
    return Output(texts, Language.LLVM).forms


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


def _unordered_nodes(ir: str) -> set[str]:
    """Return the nodes that DXC prints in the order of a hash table of pointers."""
    module = Module.parse(ir)
    return {module.nodes[number] for number in module.named_nodes.get("!dx.fnprops", ())}


def _counts(line: Line, depth: Depth, unordered: set[str]) -> bool:
    """Return whether a change to the line counts at this depth."""
    if line.function:
        return True
    if depth is Depth.CODE:
        return line.text.startswith("@") and symbol_of(line.text) != "@llvm.used"
    return not line.text.startswith("!dx.fnprops") and line.text.partition(" = ")[2] not in unordered
