"""Matches without backtracking: a set of positions in a stretch of input is one integer, and an item maps set to set.

Bit `i` is the position before the window's byte `i`. A back-reference counts as its group's items, and only
`longest_match` then backtracks, in LLVM's order, to decide it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_dxil.filecheck.bounds import Budget
from pytest_dxil.filecheck.regex.tree import (
    WORD,
    Anchor,
    BackReference,
    Choice,
    Items,
    Loop,
    Mark,
    Node,
    Run,
    Slot,
    members_of,
)

_NEWLINE = members_of(b"\n")
_BYTES_PER_STEP = 4096


class Window:
    """`text` follows the byte `before`. If it `is_cut`, the input goes on and the last position is undecided."""

    def __init__(self, text: bytes, before: bytes, is_cut: bool, literals: Sequence[bytes], budget: Budget) -> None:
        self.text = text
        self.literals = literals
        self.budget = budget
        self.everywhere = (2 << len(text)) - 1
        self.cut = is_cut << len(text)
        self._before = before
        self._reversed = text[::-1]
        self._weight = 1 + len(text) // _BYTES_PER_STEP
        self._members: dict[bytes, int] = {}
        self._occurrences: dict[bytes, int] = {}

    def ends(self, items: Items, starts: int) -> int:
        """Return where the items can end. That includes the cut if they could go on past it."""
        return self._sequence(items, starts, forward=True)

    def starts(self, items: Items, ends: int) -> int:
        """Return where the items can start, so as to reach one of the ends or the cut."""
        return self._sequence(items, ends | self.cut, forward=False)

    def _sequence(self, items: Items, positions: int, forward: bool) -> int:
        self.budget.spend((len(items) + 1) * self._weight)
        for node in items if forward else reversed(items):
            if not positions:
                break
            positions = self._step(node, positions, forward) | positions & self.cut
        return positions

    def _step(self, node: Node, positions: int, forward: bool) -> int:
        if isinstance(node, Run):
            return self._run(node, positions, forward)
        if isinstance(node, Slot):
            return self._literal(self.literals[node.index], positions, forward)
        if isinstance(node, Mark):
            return positions
        if isinstance(node, Anchor):
            return positions & self.anchors(node)
        if isinstance(node, Choice):
            reached = 0
            for branch in node.branches:
                reached |= self._sequence(branch, positions, forward)
            return reached
        if isinstance(node, Loop):
            reached = positions if node.may_skip else 0
            while positions := self._sequence(node.body, positions, forward) & ~reached:
                reached |= positions
            return reached
        return self._sequence(node.body, positions, forward)

    def _run(self, run: Run, positions: int, forward: bool) -> int:
        members, cut = self._where(run.members), self.cut
        if (counted := run.most or run.least) > 1:
            self.budget.spend(counted * self._weight)
        for _ in range(run.least):
            positions = ((positions & members) << 1 if forward else positions >> 1 & members) | positions & cut
        if run.most is not None:
            for _ in range(run.most - run.least):
                positions |= (positions & members) << 1 if forward else positions >> 1 & members
        elif forward:
            # The carry of an addition runs to the end of each stretch of members.
            positions |= (positions & members) + members ^ members
        else:
            stride = 1
            while more := positions >> stride & members:
                positions |= more
                members &= members >> stride
                stride *= 2
        return positions

    def _literal(self, literal: bytes, positions: int, forward: bool) -> int:
        if not literal:
            return positions
        found = self._occurrences.get(literal)
        if found is None:
            found = self._occurrences[literal] = self._find_all(literal)
        near_cut = self.everywhere ^ self.everywhere >> len(literal) if self.cut else 0
        if forward:
            return (positions & found) << len(literal) | (self.cut if positions & near_cut else 0)
        return positions >> len(literal) & found | near_cut

    def _find_all(self, literal: bytes) -> int:
        if len(literal) == 1:
            return self._where(members_of(literal))
        digits = bytearray(b"0" * (len(self.text) + 1))
        at = -1
        while (at := self.text.find(literal, at + 1)) >= 0:
            digits[~at] = ord("1")
        return int(digits, 2)

    def _where(self, members: bytes) -> int:
        found = self._members.get(members)
        if found is None:
            found = self._members[members] = int(self._reversed.translate(members) or b"0", 2)
        return found

    def anchors(self, anchor: Anchor) -> int:
        if anchor.edge == "$":
            return self._where(_NEWLINE) | 1 << len(self.text)
        members = _NEWLINE if anchor.edge == "^" else WORD
        before = self._where(members)
        after = before << 1 | int(self._before.translate(members))
        if anchor.edge == "^":
            return after
        return before & ~after if anchor.edge == "<" else after & ~before

    def groups(self, items: Items, start: int, end: int) -> dict[Mark, int]:
        """Return where the outer groups lie in a match, when each item in turn takes all that it can."""
        rest_starts = [1 << end]
        for node in reversed(items[1:]):
            rest_starts.append(self._sequence((node,), rest_starts[-1], forward=False))
        marks = {}
        for node in items:
            start = (self.ends((node,), 1 << start) & rest_starts.pop()).bit_length() - 1
            if isinstance(node, Mark):
                marks[node] = start
        return marks


@dataclass(frozen=True, slots=True)
class _Again:
    """The end of one pass through a loop."""

    loop: Loop
    pass_start: int


_Rest = tuple["tuple[Node | _Again, ...]", int, "_Rest"] | None
"""What is left to match: some items from an index on, and then the rest."""


def longest_match(
    window: Window, exact: bytes, items: Items, start: int, possible_ends: int, old: bool
) -> tuple[int, dict[Mark, int]] | None:
    """Return the end and the groups of the match at `start`. `exact` is the window's text in its own letter case.

    In DXC's `old` matcher nothing follows an alternative, so it has to reach an end of the whole regex by itself.
    """
    best: tuple[int, dict[Mark, int]] | None = None
    untried: list[tuple[int, _Rest, dict[Mark, int]]] = [(start, (items, 0, None), {})]
    while untried:
        window.budget.spend(1)
        at, rest, marks = untried.pop()
        if rest is None:
            if possible_ends >> at & 1 and (best is None or at > best[0]):
                best = at, marks
            if at + 1 == possible_ends.bit_length():
                break
            continue
        nodes, index, outer = rest
        if index == len(nodes):
            untried.append((at, outer, marks))
            continue
        node, rest = nodes[index], (nodes, index + 1, outer)
        if old and isinstance(node, Run) and node.most not in (None, node.least):
            node, rest = Run(node.members, max(node.least - 1, 0), max(node.least, 1)), None
        if isinstance(node, Mark):
            untried.append((at, rest, {**marks, node: at}))
        elif isinstance(node, Choice):
            untried += [(at, (branch, 0, None if old else rest), marks) for branch in reversed(node.branches)]
        elif isinstance(node, Loop | _Again):
            untried += [(at, onward, marks) for onward in _loop_choices(node, at, rest)]
        else:
            ends = _ends(window, exact, node, at, marks)
            window.budget.spend(len(ends) // 8)
            untried += [(end, rest, marks) for end in ends]
    return best


def _loop_choices(node: Loop | _Again, at: int, rest: _Rest) -> list[_Rest]:
    """Return the ways to go on, with the preferred one last."""
    loop = node if isinstance(node, Loop) else node.loop
    another_pass = (loop.body, 0, ((_Again(loop, at),), 0, rest))
    if isinstance(node, Loop):
        return [rest, another_pass] if loop.may_skip else [another_pass]
    return [rest] if node.pass_start == at else [rest, another_pass]


def _ends(
    window: Window, exact: bytes, node: Run | Slot | Anchor | BackReference, at: int, marks: dict[Mark, int]
) -> range:
    if isinstance(node, Run):
        return range(at + node.least, window.ends((node,), 1 << at).bit_length())
    if isinstance(node, Anchor):
        return range(at, at + (window.anchors(node) >> at & 1))
    if isinstance(node, Slot):
        text, wanted = window.text, window.literals[node.index]
    elif (end := marks.get(Mark(node.group, is_end=True))) is None:
        return range(0)
    else:
        text, wanted = exact, exact[marks[Mark(node.group, is_end=False)] : end]
    return range(at + len(wanted), at + len(wanted) + text.startswith(wanted, at))
