"""Gives one command of a test to both compilers, and names the first pass at which they part."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any

from pytest_dxil.compilers.families import KNOWN, compiler_of
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.parting import first_parting
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.transcript import RunLine, Step, Transcript

_MOST_COMMANDS = 4


def where_they_part(
    theirs: Transcript,
    ours: Transcript,
    lines: Collection[int],
    sessions: tuple[Callable[[], Session], Callable[[], Session]],
    seconds: float,
    config: Any,
) -> str:
    """`lines` are the RUN lines whose output differs. Both compilers get the input that ours had."""
    causes = []
    for old, new in _candidates(theirs, ours, lines):
        twin = dataclasses.replace(new, argv=old.argv, executable=old.executable, env=old.env)
        steps = [twin if step is new else step for step in ours.steps]
        with_twin = dataclasses.replace(ours, lines=[RunLine(0, "", steps)])
        try:
            other = compiler_of(with_twin, twin, sessions[0], seconds, config)
            if not (other and (this := compiler_of(ours, new, sessions[1], seconds, config))):
                continue
            other.expected = None  # It has not run on this input.
            if (maker := first_parting(other.history().changes, this.history().changes)) is not None:
                return f"they part at the pass {maker}" if maker else "they part before the first pass"
            causes.append("the IR is the same after the last pass")
        except (InputError, LimitExceeded) as error:
            causes.append((error.cause if isinstance(error, InputError) else str(error)).partition("\n")[0])
        if len(causes) == _MOST_COMMANDS:
            break
    return f"no pass is named: {causes[0] if causes else f'they do not run {KNOWN}'}"


def _candidates(theirs: Transcript, ours: Transcript, lines: Collection[int]) -> Iterator[tuple[Step, Step]]:
    """The difference may come from an earlier line, through a file."""
    pairs = zip(theirs.lines, ours.lines, strict=False)
    for old, new in sorted(pairs, key=lambda pair: pair[1].line not in lines):
        yield from (pair for pair in zip(old.steps, new.steps, strict=False) if pair[1].argv)
