"""Finds the first pass at which two compilers, given the same command, come to different IR."""

from __future__ import annotations

import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from pytest_dxil.checks.ir_diff import Code
from pytest_dxil.compilers.compiler import Change
from pytest_dxil.compilers.families import KNOWN, compiler_of
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.noise import Noise
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.transcript import RunLine, Step, Transcript

_MOST_COMMANDS = 4
# DXC numbers the runs of a pass, and one more run in one compiler renumbers the rest.
_RUN_NUMBER = re.compile(r" -n \d+")


class _State(NamedTuple):
    """One function after one pass."""

    maker: str
    progress: float
    """How far along the compiler's history it is."""
    text: Code


def divergence_of(
    theirs: Transcript,
    ours: Transcript,
    lines: Collection[int],
    sessions: tuple[Callable[[], Session], Callable[[], Session]],
    seconds: float,
    config: Any,
) -> str:
    """Return in words where the compilers diverge on the input that ours had. The output of `lines` differs."""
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
            if (maker := first_divergence(other.history().changes, this.history().changes)) is not None:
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


def first_divergence(one: Sequence[Change], other: Sequence[Change]) -> str | None:
    """Return the pass, or an empty name if the two differ from the start.

    A difference that later passes undo does not count, so None means the same final IR. Text outside functions counts
    only if no function differs.
    """
    sides = _by_function(one), _by_function(other)
    found = [
        (not name, state.progress, state.maker)
        for name in {*sides[0], *sides[1]}
        for state in _divergence_in(sides[0][name], sides[1][name])
    ]
    return min(found)[2] if found else None


def _by_function(history: Sequence[Change]) -> dict[str, list[_State]]:
    states: dict[str, list[_State]] = defaultdict(lambda: [_State("", 0, Code(""))])
    for index, change in enumerate(history):
        if (text := _code_of(change.after, change.function)) != states[change.function][-1].text:
            states[change.function].append(_State(change.maker, bool(change.maker) * index / len(history), text))
    return states


def _divergence_in(one: list[_State], other: list[_State]) -> Iterator[_State]:
    """Yield the first change after the last state that both reach."""
    if one[-1].text == other[-1].text:
        return
    places = {state.text: index for index, state in enumerate(other)}
    last = max(index for index, state in enumerate(one) if state.text in places)
    rests = [one[last + 1 :], other[places[one[last].text] + 1 :]]
    names = [[_RUN_NUMBER.sub("", state.maker) for state in rest] for rest in rests]

    def suspicion(side: int) -> tuple[bool, float]:
        """Where one goes on with a pass that the other comes to later, the other's extra pass is the cause."""
        return names[side][0] in names[1 - side][1:], rests[side][0].progress

    yield rests[min((side for side in (0, 1) if rests[side]), key=suspicion)][0]


def _code_of(text: str, function: str) -> Code:
    """Outside functions, two compilers also differ in their versions."""
    return Code(text if function else "\n".join(Noise((), ()).without(text, "")[0]))
