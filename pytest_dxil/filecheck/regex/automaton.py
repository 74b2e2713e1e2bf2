"""LLVM's own automaton, state for state. It reads a byte at a time, so it serves only where `may_stray` holds."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from pytest_dxil.filecheck.bounds import Budget
from pytest_dxil.filecheck.regex.syntax import repeat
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
    walk,
)

_OUTSIDE = -1
_NEWLINE = ord("\n")
_MEMBER = ord("1")
_SMALL = 62
"""With more states than this, LLVM passes a chain of anchors in one step."""
_BYTES_PER_STEP = 16


class Automaton:
    """A set of states is an integer. A state that reads a byte or tests an anchor leads to the next state."""

    def __init__(self, items: Items, literals: Sequence[bytes], budget: Budget) -> None:
        self._literals = literals
        self._budget = budget
        self._tests: list[bytes | str | None] = []
        self._jumps: list[list[int]] = []
        self._add_all(items)
        self._accepting = 1 << len(self._tests)
        self._edges = [node.edge for node in walk(items) if isinstance(node, Anchor)]
        self._fresh = self._close(1, "")
        self._read = functools.lru_cache(4096)(self._after_byte)
        self._pass = functools.lru_cache(4096)(self._after_anchors)

    def earliest_start(self, text: bytes, region: range, at: int) -> int | None:
        """Return the last offset before the first match's end where the automaton was as new; None for no match."""
        states, cold = self._fresh, at
        while True:
            if states == self._fresh:
                cold = at
            states = self._pass(states, *_neighbours(text, region, at))
            if states & self._accepting:
                return cold
            if at == region.stop:
                return None
            states = self._read(states, text[at]) | self._fresh
            at += 1
            if not at % 4096:
                self._budget.check_time()

    def ends(self, text: bytes, region: range, start: int) -> int:
        """Return the lengths of the matches at `start`, as the bits of an integer."""
        states, accepted = self._fresh, []
        for at in range(start, region.stop + 1):
            states = self._pass(states, *_neighbours(text, region, at))
            accepted.append("1" if states & self._accepting else "0")
            if at == region.stop or not (states := self._read(states, text[at])):
                break
        self._budget.spend(len(accepted) // _BYTES_PER_STEP)
        return int("".join(reversed(accepted)), 2)

    def _after_byte(self, states: int, byte: int) -> int:
        self._budget.spend(len(self._tests))
        reading = (i for i, test in enumerate(self._tests) if isinstance(test, bytes) and test[byte] == _MEMBER)
        return self._close((states & sum(1 << index for index in reading)) << 1, "")

    def _after_anchors(self, states: int, before: int, after: int) -> int:
        line = ("^" if before in (_OUTSIDE, _NEWLINE) else "") + ("$" if after in (_OUTSIDE, _NEWLINE) else "")
        was_word, is_word = (byte != _OUTSIDE and WORD[byte] == _MEMBER for byte in (before, after))
        word = "" if was_word == is_word else "<" if is_word else ">"
        for edges in [line] * sum(edge in line for edge in self._edges) + [word]:
            passing = sum(1 << i for i, test in enumerate(self._tests) if isinstance(test, str) and test in edges)
            states = self._close(states | (states & passing) << 1, edges if len(self._tests) > _SMALL else "")
        return states

    def _close(self, states: int, free_edges: str) -> int:
        self._budget.spend(len(self._tests))
        pending = [index for index in range(len(self._tests)) if states >> index & 1]
        while pending:
            index = pending.pop()
            test = self._tests[index]
            for target in [index + 1] if isinstance(test, str) and test in free_edges else self._jumps[index]:
                if not states >> target & 1:
                    states |= 1 << target
                    pending += [target] if target < len(self._tests) else []
        return states

    def _state(self, test: bytes | str | None = None) -> int:
        self._budget.spend(1)
        self._tests.append(test)
        self._jumps.append([] if test else [len(self._tests)])
        return len(self._tests) - 1

    def _add_all(self, items: Items) -> None:
        for node in items:
            self._add(node)

    def _add(self, node: Node) -> None:
        if isinstance(node, Run):
            if node.least == node.most == 1:
                self._state(node.members)
            else:
                self._add_all(repeat((Run(node.members),), node.least, node.most))
        elif isinstance(node, Slot):
            self._add_all(tuple(Run(members_of({byte})) for byte in self._literals[node.index]))
        elif isinstance(node, Anchor | Mark):
            self._state(node.edge if isinstance(node, Anchor) else None)
        elif isinstance(node, Choice):
            self._add_choice(node)
        else:
            self._add_enclosed(node)

    def _add_choice(self, choice: Choice) -> None:
        fork, exits = self._state(), []
        for branch in choice.branches[:-1]:
            self._add_all(branch)
            exits.append(self._state())
            self._jumps[fork].append(fork := self._state())
        self._add_all(choice.branches[-1])
        join = self._state()
        for state in exits:
            self._jumps[state] = [join]

    def _add_enclosed(self, node: Loop | BackReference) -> None:
        skip = self._state() if isinstance(node, Loop) and node.may_skip else None
        top = self._state()
        self._add_all(node.body)
        bottom = self._state()
        if isinstance(node, Loop):
            self._jumps[bottom].append(top)
        if skip is not None:
            self._jumps[skip].append(self._state())


def _neighbours(text: bytes, region: range, at: int) -> tuple[int, int]:
    return text[at - 1] if at > region.start else _OUTSIDE, text[at] if at < region.stop else _OUTSIDE


def may_stray(items: Items) -> bool:
    """Tell whether LLVM's matcher may stray from POSIX on this regex."""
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
