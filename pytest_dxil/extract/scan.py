"""Tells whether a pass changed a module, and finds those that do without pausing before every one of them."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_dxil.checks.ir_diff import Diff, diff
from pytest_dxil.checks.module import Module, operands_of, tuple_of
from pytest_dxil.compilers.dxc_drivers import CompilerFailed
from pytest_dxil.compilers.dxc_pipeline import NO_PAUSE, Invocation
from pytest_dxil.extract.shader import Shader, make_repeatable

_ROOT_SIGNATURE_KINDS = ("i32 1", "i32 2")
# The options that made it, and the state of the pause itself.
_NOT_PROGRAM = ("!dx.source.args", "!pauseresume")
_NAMED_VALUE = re.compile(r"%[A-Za-z_.$][-\w.$]*")


def is_same(one: str, other: str) -> bool:
    """Tell whether two pauses differ only in their numbering. A pass that renames a value has changed something."""
    if one == other:
        return True
    one, other = (_comparable(Module.parse(text)) for text in (one, other))
    return sorted(_NAMED_VALUE.findall(one)) == sorted(_NAMED_VALUE.findall(other)) and not diff(one, other)


def program_diff(one: str, other: str) -> Diff:
    """Return how two finished modules differ as programs."""
    modules = Module.parse(one), Module.parse(other)
    for module in modules:
        module.named_nodes = {name: nodes for name, nodes in module.named_nodes.items() if name not in _NOT_PROGRAM}
        # A container keeps only the compiled form of a root signature subobject.
        for number in module.named_nodes.get("!dx.subobjects", ()):
            if (operands := operands_of(module.nodes[number]))[1] in _ROOT_SIGNATURE_KINDS:
                module.nodes[number] = tuple_of(operands[:-1])
    return diff(*map(_comparable, modules))


def _comparable(module: Module) -> str:
    """Return its text without unused metadata, and with all in one order that DXC prints in any."""
    make_repeatable(module)
    module.functions = dict(sorted(module.functions.items()))
    for index, line in enumerate(module.globals):
        if line.startswith("@llvm.used "):
            module.globals[index] = "@llvm.used " + " ".join(sorted(re.split(r"[][, ]+", line)))
    module.drop_unused_nodes()
    return module.text()


class Scan(NamedTuple):
    changing: list[Invocation]
    unpausable: list[Invocation]
    """The optimizer fails on the way to a pause before each of these."""


def scan(shader: Shader) -> Scan:
    """Compare pauses, which also show what a pass did to DXC's module in memory, such as binding a resource."""
    invocations = shader.pipeline.invocations

    @functools.cache
    def state(count: int) -> str | None:
        try:
            return shader.paused_after(invocations[:count])
        except CompilerFailed:
            return None

    def differs(start: int, end: int) -> bool:
        one, other = state(start), state(end)
        if one is None or other is None:
            return one != other
        return any(each.flag == NO_PAUSE for each in invocations[start:end]) or not is_same(one, other)

    def steps(start: int, end: int) -> Iterator[int]:
        """Yield the passes among these after which the state differs. None is taken to undo another's change."""
        if differs(start, end):
            middle = (start + end) // 2
            yield from (*steps(start, middle), *steps(middle, end)) if middle > start else [start]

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
    """Return the passes after which the IR prints differently. There are none if the optimizer fails."""
    invocations = shader.pipeline.invocations
    prints = itertools.pairwise(shader.prints(len(invocations)) or ())
    return [each for each, (old, new) in zip(invocations, prints, strict=False) if old != new]
