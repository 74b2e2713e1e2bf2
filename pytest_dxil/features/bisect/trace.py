"""What `dxil-trace` prints and draws."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_dxil.checks.ir_diff import Diff, diff
from pytest_dxil.compilers.compiler import Compiler, History, Kind, Pass, Stage
from pytest_dxil.compilers.dxc import Dxopt
from pytest_dxil.errors import InputError, nearest_names
from pytest_dxil.features.bisect.feature import Claim
from pytest_dxil.report.page import Entry, page
from pytest_dxil.system.quoting import to_paste

_SHOWN_LINES, _SHOWN_CHARACTERS, _SHOWN_SIGHTINGS = 8, 140, 12


class Sighting(NamedTuple):
    """A pass after which another number of lines match."""

    maker: str
    before: int
    after: int
    line: str
    """One of those that came."""

    def __str__(self) -> str:
        if not self.before:
            clipped = self.line if len(self.line) <= _SHOWN_CHARACTERS else self.line[:_SHOWN_CHARACTERS] + "..."
            return f"appears in {self.maker} ({_lines(self.after)}): {clipped}"
        if not self.after:
            return f"goes in {self.maker}"
        return f"{'grows' if self.after > self.before else 'shrinks'} in {self.maker} to {_lines(self.after)}"


def table(compiler: Compiler) -> Iterator[str]:
    history = compiler.history()
    rows = [
        f"{f'+{len(change.added)}':>7}{f'-{len(change.removed)}':>9}{len(change.new.lines):>7}  {_label(maker)}"
        for maker, change in _diffs(history.stages)
    ]
    yield f"{len(rows)} of {len(compiler.passes())} passes change the IR:"
    yield f"{'added':>7}{'removed':>9}{'lines':>7}  pass"
    yield f"{'':16}{len(_lines_of(history.start)):>7}  {compiler.origin}"
    yield from rows


def sightings(compiler: Compiler, regex: re.Pattern[str]) -> list[str]:
    """Return a line for each pass that changes how many lines match. Of many, only comings and goings are kept."""
    found, total = [], 0
    changes = sorted(compiler.history().changes, key=lambda each: bool(each.maker))
    for _, group in itertools.groupby(changes, key=lambda each: (each.maker, id(each.stage))):
        own = list(group)
        old = [line for each in own for line in each.before.split("\n") if line and regex.search(line)]
        new = [line for each in own for line in each.after.split("\n") if line and regex.search(line)]
        if len(old) != len(new):
            maker = _label(own[0].stage.maker) if own[0].stage else own[0].maker or compiler.origin
            found.append(Sighting(maker, total, total + len(new) - len(old), (new or old)[0].strip()))
            total = found[-1].after
    if not found:
        return ["no line of the IR matches, before or after any pass"]
    shown = found if len(found) <= _SHOWN_SIGHTINGS else [each for each in found if not (each.before and each.after)]
    return [*map(str, shown), *([f"stays to the end ({_lines(total)})"] if total else [])]


def differences(compiler: Compiler, name: str, number: int | None, *, is_prepass: bool) -> Iterator[str]:
    wanted = _runs_of(compiler, name, number, is_prepass)
    blame = compiler.blame()
    if blame and blame.failing and 0 <= blame.failing.index <= wanted[0].index:
        raise InputError(f"there is no IR after {wanted[0]}, since {compiler.name} does not get that far")
    indices = {each.index for each in wanted}
    changes = list(_diffs([stage for stage in compiler.history().stages if stage.maker.index in indices]))
    if not changes:
        yield f"{wanted[0]} changes nothing"
    for maker, change in changes:
        yield f"--- before {_label(maker)}"
        yield f"+++ after {_label(maker)}"
        yield from change.unified()


def verdict(claim: Claim) -> Iterator[str]:
    yield re.sub(r"^(?:the|no) ", lambda found: found[0].capitalize(), claim.sentence) + "."
    said = re.split(r"(?m)^PLEASE submit", claim.blame.ending.said)[0].splitlines() if claim.blame else []
    if claim.blame and claim.blame.ending.kind is Kind.HANG:
        said = ["It gave no answer in the time allowed, which --timeout sets."]
    yield from (f"  {line}" for line in said[:_SHOWN_LINES])
    if len(said) > _SHOWN_LINES:
        yield f"  ... {len(said) - _SHOWN_LINES} more lines"
    yield from (f"  {line}" for line in (*claim.change, claim.proof) if line)


def html(compiler: Compiler, history: History | None, claim: Claim | None) -> str:
    source = compiler.source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    is_source = compiler.origin != Compiler.origin
    name = "the shader" if compiler.suffix == ".hlsl" else "the source"
    first = [Entry(name, _lines_of(source), is_searched=False)] if is_source or not history else []
    summary = "\n".join(verdict(claim)) if claim else f"{name.capitalize() if is_source else 'The input'} compiles."
    words = [re.split(r"[/\\]", compiler.input)[-1], *(word for word in compiler.argv[1:] if word != compiler.input)]
    entries = itertools.chain(first, _entries(compiler, history, claim) if history else ())
    return page(to_paste(list(filter(None, words))), summary, entries)


def _entries(compiler: Compiler, history: History, claim: Claim | None) -> Iterator[Entry]:
    """Yield the page's entries one by one, since a diff takes many times the memory of its texts."""
    yield Entry(compiler.origin, _lines_of(history.start))
    blamed = claim.blamed if claim and claim.compiler is compiler else None
    for maker, change in _diffs(history.stages):
        yield Entry(
            _label(maker), change, _heading(compiler, maker), blamed is not None and blamed.index == maker.index
        )
    if claim and claim.blame and (failing := claim.blame.failing):
        given = history.stages[-1].after if history.stages else history.start
        lines = _lines_of(given if isinstance(compiler, Dxopt) else history.text_of(failing.function or None))
        yield Entry(str(failing), lines, f"{claim.blame}, given this IR", is_failure=True, is_searched=False)


def _runs_of(compiler: Compiler, name: str, number: int | None, is_prepass: bool) -> list[Pass]:
    passes = compiler.passes()
    if isinstance(compiler, Dxopt) and passes and passes[0].number is not None:
        chosen = compiler.pipeline.find(name, 1 if number is None else number, is_prepass)
        if number is not None or is_prepass or "," in name:
            return [passes[compiler.pipeline.invocations.index(chosen)]]
        name = chosen.name
    if not (runs := [each for each in passes if name in (each.name, each.title)]):
        near = nearest_names(name, (each.name for each in passes))
        raise InputError(
            f"{compiler.name} runs no pass '{name}'." + (f" Did you mean {', '.join(near)}?" if near else "")
        )
    if number is not None and not 1 <= number <= len(runs):
        raise InputError(f"there is no run {number} of the pass '{name}', which runs {len(runs)} times")
    return runs if number is None else [runs[number - 1]]


def _diffs(stages: Sequence[Stage]) -> Iterator[tuple[Pass, Diff]]:
    return ((stage.maker, change) for stage in stages if (change := diff(stage.before, stage.after)))


def _heading(compiler: Compiler, maker: Pass) -> str:
    if isinstance(compiler, Dxopt) and maker.number is not None:
        return compiler.pipeline.invocations[maker.index].flag[1:]
    return ""


def _label(maker: Pass) -> str:
    return f"{maker} on @{maker.function}" if maker.function else str(maker)


def _lines_of(text: str) -> list[str]:
    return text.strip("\n").split("\n")


def _lines(count: int) -> str:
    return f"{count} line" if count == 1 else f"{count} lines"
