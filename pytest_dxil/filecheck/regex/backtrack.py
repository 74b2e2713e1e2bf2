"""Decides a match that has back-references, by trying the choices in LLVM's order."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_dxil.filecheck.regex.tree import Anchor, BackReference, Choice, Items, Loop, Mark, Node, Run, Slot
from pytest_dxil.filecheck.regex.window import Window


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
