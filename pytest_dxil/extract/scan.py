"""Finds the passes that change a shader, without pausing before every one of them."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_dxil.compilers.dxc_drivers import CompilerFailed
from pytest_dxil.compilers.dxc_pipeline import NO_PAUSE, Invocation, flags_of
from pytest_dxil.extract.canonical import canonical_lines
from pytest_dxil.extract.shader import Shader


class Scan(NamedTuple):
    changing: list[Invocation]
    unpausable: list[Invocation]
    """The optimizer fails on the way to a pause before each of these."""


def scan(shader: Shader) -> Scan:
    """Compare pauses, which also show what a pass did to DXC's module in memory, such as binding a resource."""
    invocations = shader.pipeline.invocations

    @functools.cache
    def state(count: int) -> int | None:
        before = invocations[:count]
        try:
            lines = canonical_lines(shader.paused_after(before), keep_names=True)
        except CompilerFailed:
            return None
        return hash((*lines, any(each.flag == NO_PAUSE for each in before)))

    def steps(start: int, end: int) -> Iterator[int]:
        """Yield the passes among these after which the state differs. None is taken to undo another's change."""
        if end - start > 1 and state(start) != state(end):
            middle = (start + end) // 2
            yield from (*steps(start, middle), *steps(middle, end))
        elif state(start) != state(end):
            yield start

    printed = {invocations.index(each) for each in printed_changes(shader)}
    bounds = sorted({0, len(invocations), *printed, *(index + 1 for index in printed)})
    changed = {index for start, end in itertools.pairwise(bounds) for index in steps(start, end)}
    found = Scan([], [])
    can_pause = state(0) is not None
    for index, invocation in enumerate(invocations):
        if not can_pause:
            found.unpausable.append(invocation)
        if index in changed or (index in printed and not can_pause):
            found.changing.append(invocation)
            can_pause = state(index + 1) is not None
    return found


def printed_changes(shader: Shader) -> list[Invocation]:
    """Return the module passes after which the IR prints differently, in one run. There are none if that run fails."""
    prepasses = [each for each in shader.pipeline.invocations if each.is_prepass]
    module_passes = shader.pipeline.invocations[len(prepasses) :]
    show = "-print-module:next"
    flags = [*flags_of(prepasses), show, *(flag for each in module_passes for flag in (each.flag, show))]
    try:
        output = shader.optimize(shader.high_level, tuple(flags))
    except CompilerFailed:
        return []
    prints = re.split(r"^MODULE-PRINT next\n", output, flags=re.MULTILINE)[1:]
    return [each for each, (old, new) in zip(module_passes, itertools.pairwise(prints), strict=False) if old != new]
