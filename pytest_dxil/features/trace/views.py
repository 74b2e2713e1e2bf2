"""What `dxil-trace` prints and draws."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_dxil.compilers.dxc_pipeline import Invocation
from pytest_dxil.errors import InputError
from pytest_dxil.extract.options import read_shader
from pytest_dxil.extract.shader import Shader
from pytest_dxil.features.page.page import Entry, page
from pytest_dxil.features.trace.blame import Blame
from pytest_dxil.features.trace.ending import Kind
from pytest_dxil.features.trace.history import FRONT_END, History, label_of
from pytest_dxil.system.quoting import to_paste

_SHOWN_LINES = 8


def table(history: History) -> Iterator[str]:
    stages = list(history.stages())
    yield f"{len(stages)} of {len(history.invocations)} passes change the IR:"
    yield f"{'added':>7}{'removed':>9}{'lines':>7}  pass"
    yield f"{'':16}{len(history.start.lines):>7}  {FRONT_END}"
    for stage in stages:
        diff = stage.diff
        yield f"{f'+{len(diff.added)}':>7}{f'-{len(diff.removed)}':>9}{len(diff.new.lines):>7}  {stage.label}"


def differences(history: History, wanted: list[Invocation], shader: Shader) -> Iterator[str]:
    if not (reached := [each for each in wanted if each in history.invocations]):
        raise InputError(f"there is no IR after {label_of(wanted[0])}, since DXC does not get that far", shader.path)
    stages = list(history.stages(reached))
    if not stages:
        yield f"{label_of(wanted[0])} changes nothing"
    for stage in stages:
        yield f"--- before {stage.label}"
        yield f"+++ after {stage.label}"
        yield from stage.diff.unified()


def verdict(blame: Blame) -> Iterator[str]:
    yield f"{blame}."
    said = blame.ending.said.splitlines()
    if blame.ending.kind is Kind.HANG:
        said = ["It gave no answer in the time allowed, which --timeout sets."]
    yield from (f"  {line}" for line in said[:_SHOWN_LINES])
    if len(said) > _SHOWN_LINES:
        yield f"  ... {len(said) - _SHOWN_LINES} more lines"


def next_steps(blame: Blame, shader: Shader, options: Sequence[str]) -> Iterator[str]:
    """`options` are as the user gave them, since `shader` has made their paths absolute."""
    rest = [("./" * str(shader.path).startswith("-")) + str(shader.path), *["--"] * bool(options), *options]
    yield "To shrink the shader:"
    yield "  " + to_paste(["dxil-reduce", "-o", f"{shader.path.stem.lstrip('-')}.small.hlsl", *rest])
    if blame.invocation:
        test = f"{shader.path.stem.lstrip('-')}.{blame.invocation.name}.ll"
        choice = [*blame.invocation.selector.split(), "--checks", "none"]
        yield "To write a test of that pass:"
        yield "  " + to_paste(["dxil-extract", *choice, "-o", test, *rest])


def html(shader: Shader, history: History | None, blame: Blame | None) -> str:
    entries = [Entry("the shader", read_shader(shader.path).rstrip("\n").split("\n"), is_searched=False)]
    if history:
        entries.append(Entry(FRONT_END, history.start.lines))
        for stage in history.stages():
            is_guilty = bool(blame and blame.invocation == stage.invocation)
            entries.append(Entry(stage.label, stage.diff, stage.invocation.flag[1:], is_guilty))
        if blame and blame.stop:
            heading = f"{blame}, given this IR"
            entries.append(Entry(label_of(blame.stop), history.end.lines, heading, is_failure=True, is_searched=False))
    summary = "\n".join(verdict(blame)) if blame else "The shader compiles."
    return page(to_paste([shader.path.name, *shader.options]), summary, entries)
