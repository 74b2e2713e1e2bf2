"""Finds the pass in which DXC crashes, hangs, reports an error or makes DXIL that is not valid."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pytest_dxil.checks.ir import functions
from pytest_dxil.compilers.dxc_pipeline import Invocation
from pytest_dxil.features.trace.ending import Ending, Kind, of_compile
from pytest_dxil.features.trace.history import Replay, label_of
from pytest_dxil.features.trace.validation import first_invalid

_IN_FRONT_END = "in the front end"
_NOWHERE = "in a way that does not repeat when the passes are run one by one"
_BANNER = re.compile(r"\*\*\* IR Dump (Before|After) .*?\(([^()\n]+)\) \*\*\*")


@dataclass(frozen=True, slots=True)
class Blame:
    ending: Ending
    """Of an ordinary compile."""
    invocation: Invocation | None = None
    function: str = ""
    place: str = ""
    """Where it fails, if that is no pass that can be run alone."""

    @property
    def is_front_end(self) -> bool:
        return self.place == _IN_FRONT_END

    @property
    def stop(self) -> Invocation | None:
        """The pass that does not come to its end."""
        return None if self.ending.kind is Kind.INVALID else self.invocation

    def __str__(self) -> str:
        place = self.place
        if self.invocation:
            opening = "after" if self.ending.kind is Kind.INVALID else "in"
            place = f"{opening} the pass {label_of(self.invocation)}"
        return f"DXC {self.ending.kind.value} {place}" + f", on the function {self.function}" * bool(self.function)


def repeats(ending: Ending, replayed: Ending) -> bool:
    """What is a diagnostic in a compile may be fatal in the optimizer, which has nobody to report it to."""
    return replayed.kind is ending.kind or (ending.kind, replayed.kind) == (Kind.ERROR, Kind.CRASH)


def in_front_end(replay: Replay, ending: Ending) -> bool:
    return of_compile(replay.compiler, replay.shader.path, [*replay.shader.options, "-fcgl"]).kind is ending.kind


def find_blame(replay: Replay) -> Blame | None:
    """Return None if the shader compiles."""
    compiler, shader = replay.compiler, replay.shader
    ending = of_compile(compiler, shader.path, shader.options)
    if ending.kind is Kind.SUCCESS:
        return None
    if ending.kind is Kind.HANG:
        replay = replay.hurried()
    if in_front_end(replay, ending):
        return Blame(ending, place=_IN_FRONT_END)
    if ending.kind is Kind.INVALID:
        invocation, function, is_from_start = first_invalid(replay, ending)
        place = "from the first DXIL on: look at the front end, and at dxilgen" if is_from_start else _NOWHERE
        return Blame(ending, invocation, function, "" if invocation else place)
    index, again = replay.first_failing(len(replay.invocations)) or (-1, ending)
    invocation = replay.invocations[index] if index >= 0 and repeats(ending, again) else None
    if ending.kind is Kind.CRASH:
        return _of_crash(replay, ending, invocation)
    return Blame(ending, invocation, place="" if invocation else _NOWHERE)


def _of_crash(replay: Replay, ending: Ending, suspect: Invocation | None) -> Blame:
    """A crash may depend on the state of memory, so the replay's answer is checked against a real compile."""
    if suspect:
        name, function = _unfinished(replay, "-print-before", suspect.name, "-print-after", suspect.name)
        if name:
            return Blame(ending, suspect, function)
    name, function = _unfinished(replay, "-print-before-all", "-print-after-all")
    invocations = replay.invocations
    later = {each.name for each in invocations[invocations.index(suspect) + 1 if suspect else 0 :]}
    if name in later:
        return Blame(ending, function=function, place=f"in the pass {name} (but not when the passes are run again)")
    return Blame(ending, suspect, place="" if suspect else _NOWHERE)


def _unfinished(replay: Replay, *printing: str) -> tuple[str, str]:
    """Return the pass that DXC announced and did not finish, and the function that it had, if only one."""
    crash = of_compile(replay.compiler, replay.shader.path, [*replay.shader.options, *printing])
    banners = list(_BANNER.finditer(crash.said)) if crash.kind is Kind.CRASH else []
    if not banners or banners[-1][1] == "After":
        return "", ""
    defined = functions(crash.said[banners[-1].end() :])
    return banners[-1][2], defined[0].name if len(defined) == 1 else ""
