"""Gives one command of a test to both compilers, and names the first pass at which they part."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator

from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.parting import first_parting
from pytest_dxil.features.trace.bisecting.commands import KNOWN, subject_of
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.transcript import Step, Transcript

_MOST_COMMANDS = 4


def where_they_part(
    theirs: Transcript,
    ours: Transcript,
    lines: Collection[int],
    sessions: tuple[Callable[[], Session], Callable[[], Session]],
    seconds: float,
) -> str:
    """`lines` are the RUN lines whose output differs. Both compilers get the input that ours had."""
    steps, causes = ours.steps, []
    for old, new in _candidates(theirs, ours, lines):
        twin = dataclasses.replace(new, argv=old.argv, executable=old.executable, env=old.env)
        try:
            other = subject_of([twin if step is new else step for step in steps], twin, sessions[0], seconds)
            if not (other and (this := subject_of(steps, new, sessions[1], seconds))):
                continue
            if (maker := first_parting(other.history(), this.history())) is not None:
                return f"they part at the pass {maker}" if maker else "they part before the first pass"
            causes.append("the IR is the same after the last pass")
        except (InputError, LimitExceeded) as error:
            causes.append((error.cause if isinstance(error, InputError) else str(error)).partition("\n")[0])
        if len(causes) == _MOST_COMMANDS:
            break
    return f"no pass is named: {causes[0] if causes else f'they run no {KNOWN}'}"


def _candidates(theirs: Transcript, ours: Transcript, lines: Collection[int]) -> Iterator[tuple[Step, Step]]:
    """The difference may come from an earlier line, through a file."""
    pairs = zip(theirs.lines, ours.lines, strict=False)
    for old, new in sorted(pairs, key=lambda pair: pair[1].line not in lines):
        yield from (pair for pair in zip(old.steps, new.steps, strict=False) if pair[1].argv)
