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


def longest_match(window: Window, exact: bytes, items: Items, start: int) -> tuple[int, dict[Mark, int]] | None:
    """Return the end and the groups of the match at `start`. `exact` is the window's text in its own letter case."""
    best: tuple[int, dict[Mark, int]] | None = None
    furthest = window.ends(items, 1 << start).bit_length() - 1
    untried: list[tuple[int, _Rest, dict[Mark, int]]] = [(start, (items, 0, None), {})]
    while untried:
        window.budget.spend(1)
        at, rest, marks = untried.pop()
        if rest is None:
            if best is None or at > best[0]:
                best = at, marks
            if at == furthest:
                break
            continue
        nodes, index, outer = rest
        if index == len(nodes):
            untried.append((at, outer, marks))
            continue
        node, rest = nodes[index], (nodes, index + 1, outer)
        if isinstance(node, Mark):
            untried.append((at, rest, {**marks, node: at}))
        elif isinstance(node, Choice):
            untried += [(at, (branch, 0, rest), marks) for branch in reversed(node.branches)]
        elif isinstance(node, Loop | _Again):
            loop = node if isinstance(node, Loop) else node.loop
            if node is not loop or loop.may_skip:
                untried.append((at, rest, marks))
            if isinstance(node, Loop) or node.pass_start != at:
                untried.append((at, (loop.body, 0, ((_Again(loop, at),), 0, rest)), marks))
        else:
            ends = _ends(window, exact, node, at, marks)
            window.budget.spend(len(ends) // 8)
            untried += [(end, rest, marks) for end in ends]
    return best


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
