"""Finds the first pass at which two compilers, given the same command, come to different IR."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_dxil.trace.bisecting.changes import Change
from pytest_dxil.trace.bisecting.subject import on_function

# The compiler's own version, and the path of a file that is in each build's own folder.
_IDENTITY = re.compile(r'^; ModuleID = .*|^source_filename = .*|"[^"\n]*(?:dxc|clang version)[ (][^"\n]*"', re.M)
# DXC numbers the runs of a pass, and one more run in one compiler renumbers the rest.
_RUN_NUMBER = re.compile(r" -n \d+")


class Parting(NamedTuple):
    maker: str
    """The pass. It is empty if they differ before the first."""
    function: str
    one: str
    other: str
    """The function's text in each compiler, after that pass."""

    def __str__(self) -> str:
        where = f"at the pass {self.maker}" if self.maker else "before the first pass"
        return f"they part {where}{on_function(self.function)}"


def first_parting(one: Sequence[Change], other: Sequence[Change], function: str | None = None) -> Parting | None:
    """Take two histories. A difference that later passes undo does not count, so None means the same final IR.

    With `function`, look only at that one. Text outside functions counts only if no function differs.
    """
    functions = dict.fromkeys(each.function for each in (*one, *other)) if function is None else [function]
    found = [each for name in functions for each in _parting_in(name, one, other)]
    return min(found, key=lambda each: (not each[1].function, each[0]))[1] if found else None


def _parting_in(function: str, *histories: Sequence[Change]) -> Iterator[tuple[float, Parting]]:
    """Yield the first change after the last state that both reach, with how far along its history that is."""
    sides = [
        [(at / len(all_), each) for at, each in enumerate(all_) if each.function == function] for all_ in histories
    ]
    states = [["", *(_state(change.after) for _, change in side)] for side in sides]
    if states[0][-1] == states[1][-1]:
        return
    last = difflib.SequenceMatcher(None, *states, autojunk=False).get_matching_blocks()[-2]
    rests = [sides[0][last.a + last.size - 1 :], sides[1][last.b + last.size - 1 :]]
    names = [[_RUN_NUMBER.sub("", change.maker) for _, change in rest] for rest in rests]
    # Where one compiler goes on with a pass that the other comes to later, the other's extra pass is the cause.
    index = min(
        (each for each in (0, 1) if rests[each]),
        key=lambda each: (names[each][0] in names[1 - each][1:], rests[each][0][0]),
    )
    progress, change = rests[index][0]
    texts = [
        rest[0][1].after if rest and each[0] == names[index][0] else change.before
        for rest, each in zip(rests, names, strict=True)
    ]
    yield progress, Parting(change.maker, function, *texts)


def _state(text: str) -> str:
    """Numbers of metadata and attribute groups shift with changes elsewhere."""
    return re.sub(r"([!#])\d+", r"\1", _IDENTITY.sub("", text)).strip()
