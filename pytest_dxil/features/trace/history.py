"""A shader's IR after each pass of DXC."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from pytest_dxil.checks.ir_diff import Diff
from pytest_dxil.checks.read import Language, Output, read
from pytest_dxil.compilers.dxc_drivers import InProcess
from pytest_dxil.compilers.dxc_pipeline import Invocation, flags_of
from pytest_dxil.errors import InputError
from pytest_dxil.extract.shader import Shader
from pytest_dxil.features.trace.ending import Ending, Kind, of_passes

FRONT_END = "the front end"
_SHOW = "-print-module:next"
_SHOWN = re.compile(r"^MODULE-PRINT next\n", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Stage:
    """One run of a pass that changed the IR."""

    invocation: Invocation
    diff: Diff

    @property
    def label(self) -> str:
        return label_of(self.invocation)


@dataclass(frozen=True, slots=True)
class Replay:
    """Runs the first passes of a shader's pipeline in DXC's optimizer, on what the front end made."""

    compiler: InProcess
    shader: Shader

    @property
    def invocations(self) -> list[Invocation]:
        return self.shader.pipeline.invocations

    def run(self, count: int, *more: str) -> Ending:
        return of_passes(self.compiler, self.shader.high_level, [*flags_of(self.invocations[:count]), *more])

    def first_failing(self, count: int, *more: str) -> tuple[int, Ending] | None:
        """Return which of the first `count` passes fails, and how. The optimizer prints nothing once one does."""
        endings: dict[int, Ending] = {}

        def fails(index: int) -> bool:
            endings[index] = self.run(index + 1, *more)
            return endings[index].kind is not Kind.SUCCESS

        index = bisect.bisect_left(range(count), True, key=fails)
        return (index, endings[index]) if index in endings else None

    def hurried(self) -> Replay:
        """A search for a pass that hangs waits several times, so each wait is shorter."""
        seconds = self.compiler.seconds
        return replace(self, compiler=replace(self.compiler, seconds=seconds and max(seconds / 4, min(seconds, 1))))

    def prints(self, count: int) -> list[str] | None:
        """Return the IR before the first pass and after each of the first `count`, or None if they fail."""
        prepasses = [each for each in self.invocations[:count] if each.is_prepass]
        flags = [flag for each in self.invocations[len(prepasses) : count] for flag in (each.flag, _SHOW)]
        first, rest = self.run(0, _SHOW), self.run(len(prepasses), _SHOW, *flags)
        if first.kind is not Kind.SUCCESS or rest.kind is not Kind.SUCCESS:
            return None
        start, later = _SHOWN.split(first.output)[1], _SHOWN.split(rest.output)[1:]
        return [*self._among_prepasses(start, later[0], len(prepasses)), *later]

    def _among_prepasses(self, start: str, end: str, count: int) -> Iterator[str]:
        """The optimizer cannot print between them, so each needs a run of its own."""
        ir = start
        for index in range(count):
            yield ir
            if ir != end and index + 1 < count:
                ir = _SHOWN.split(self.run(index + 1, _SHOW).output)[-1]


class History:
    """The passes before the one at `stop`, or all of them. It ends early if the optimizer fails on one."""

    def __init__(self, replay: Replay, stop: Invocation | None = None) -> None:
        invocations = replay.invocations
        count = invocations.index(stop) if stop else len(invocations)
        prints = replay.prints(count)
        self.unreplayable: Invocation | None = None
        if prints is None:
            count, ending = replay.first_failing(count, _SHOW) or (0, Ending(Kind.ERROR))
            self.unreplayable, prints = invocations[count], replay.prints(count)
            if prints is None:
                raise InputError(
                    f"DXC's optimizer cannot load what its front end made: {ending.said}", replay.shader.path
                )
        self.invocations = invocations[:count]
        self._prints = prints

    @property
    def start(self) -> Output:
        return read(self._prints[0])

    @property
    def end(self) -> Output:
        return read(self._prints[-1])

    def texts(self) -> Iterator[tuple[str, str]]:
        """Yield who made each different print, and the print."""
        yield FRONT_END, self._prints[0]
        yield from ((label_of(invocation), after) for invocation, _, after in self._steps())

    def stages(self, among: Container[Invocation] | None = None) -> Iterator[Stage]:
        for invocation, before, after in self._steps():
            if (among is None or invocation in among) and (
                diff := Diff(read(before, Language.LLVM), read(after, Language.LLVM))
            ):
                yield Stage(invocation, diff)

    def _steps(self) -> Iterator[tuple[Invocation, str, str]]:
        pairs = zip(self.invocations, itertools.pairwise(self._prints), strict=True)
        return ((invocation, before, after) for invocation, (before, after) in pairs if before != after)


def label_of(invocation: Invocation) -> str:
    """The pass's name, with the flags that tell this run of it from the others."""
    return invocation.selector.removeprefix("-p ")
