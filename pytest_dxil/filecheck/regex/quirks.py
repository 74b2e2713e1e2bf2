"""Recognises the regexes on which LLVM's matcher may stray from POSIX."""

from __future__ import annotations

from pytest_dxil.filecheck.regex.tree import Anchor, BackReference, Choice, Items, Loop, Mark, Node, Run, walk


def may_stray(items: Items) -> bool:
    nodes = list(walk(items))
    edges = [node.edge for node in nodes if isinstance(node, Anchor)]
    references = [node for node in nodes if isinstance(node, BackReference)]
    if len(edges) > 1 and {"<", ">"} & {*edges}:
        return True  # LLVM tests a position for the edge of a word once, and after the edge of a line.
    if any(isinstance(node, Anchor) for reference in references for node in walk(reference.body)):
        return True  # It tests the anchor again at the reference.
    return any(isinstance(node, Choice) and _hides_its_start(node) for node in nodes)


def _hides_its_start(choice: Choice) -> bool:
    """After the last branch of `(a*|b)`, LLVM's automaton looks as if it had not begun, and the match starts late."""
    *others, last = choice.branches
    return bool(last) and any(all(map(_may_be_empty, branch)) for branch in others)


def _may_be_empty(node: Node) -> bool:
    if isinstance(node, Run):
        return not node.least
    if isinstance(node, Choice):
        return any(all(map(_may_be_empty, branch)) for branch in node.branches)
    if isinstance(node, Loop):
        return node.may_skip or all(map(_may_be_empty, node.body))
    return isinstance(node, Mark | BackReference)
