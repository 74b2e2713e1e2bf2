"""A parsed regex. As in LLVM, a group is two marks in its sequence, so that its items choose their lengths in turn."""

from __future__ import annotations

import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Run(NamedTuple):
    """From `least` to `most` bytes of a set; `most` is None for no bound."""

    members: bytes
    """256 bytes: the digit 1 at each member, and 0 elsewhere."""
    least: int = 1
    most: int | None = 1


@dataclass(frozen=True, slots=True)
class Slot:
    """Literal text, which each search supplies."""

    index: int


class Anchor(NamedTuple):
    edge: Literal["^", "$", "<", ">"]


class Mark(NamedTuple):
    group: int
    is_end: bool


class Choice(NamedTuple):
    branches: tuple[Items, ...]


class Loop(NamedTuple):
    body: Items
    may_skip: bool


class BackReference(NamedTuple):
    group: int
    body: Items
    """The group's items, which match all that the reference can."""


Node = Run | Slot | Anchor | Mark | Choice | Loop | BackReference
Items = tuple[Node, ...]


def members_of(values: bytes | set[int]) -> bytes:
    table = bytearray(b"0" * 256)
    for value in values:
        table[value] = ord("1")
    return bytes(table)


WORD = members_of((string.ascii_letters + string.digits + "_").encode())


def walk(items: Items) -> Iterator[Node]:
    """Yield each distinct node once. Counted repetitions share theirs."""
    seen = set()
    pending = list(items)
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            if isinstance(node, Choice):
                pending += (item for branch in node.branches for item in branch)
            elif isinstance(node, Loop):
                pending += node.body
