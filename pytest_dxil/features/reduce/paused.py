"""A module in the IR of DXC, under the passes of DXC's optimizer."""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Sequence
from pathlib import Path

from pytest_dxil.checks.paused import defused
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, CompilerHung, InProcess
from pytest_dxil.dxc.jobs import parse_error
from pytest_dxil.errors import InputError
from pytest_dxil.extract.options import read_shader
from pytest_dxil.extract.reduced import mended
from pytest_dxil.features.reduce.goal import Request, quoted, run_line
from pytest_dxil.features.trace.ending import Kind, of_passes
from pytest_dxil.reduce import module
from pytest_dxil.reduce.search import Search
from pytest_dxil.run.suite.run_lines import written_commands

# `%opt` is the optimizer's name in DXC's HLSLFileCheck harness.
_OPTIMIZER = re.compile(r"(?:^|\s)(%dxopt|%opt|dxopt)\s+([^|&<>]*)")
_TRIPLE = re.compile(r'^target triple = "dxil-ms-dx"', re.MULTILINE)


def is_one(path: Path) -> bool:
    """Upstream LLVM's DirectX target has other triples."""
    return path.suffix == ".ll" and bool(_TRIPLE.search(read_shader(path)) or _command_of(path)[0].endswith("dxopt"))


def shrink(request: Request, compiler: InProcess) -> None:
    optimizer, recorded = _command_of(request.source)
    flags = [*(flag for flag in request.words or recorded if flag != "-S"), "-S"]
    if flags == ["-S"]:
        raise InputError("no RUN line has %dxopt with a pass: give its flags after --", request.source)
    mend = functools.partial(mended, compiler)
    text = _printed(request.source, compiler)
    first = of_passes(compiler, text, flags)
    guilty = _first_failing(compiler, text, flags) if first.kind is not Kind.SUCCESS else None
    failure = None if guilty is None else f"DXC's optimizer {first.kind.value} at {flags[guilty]}"
    request.watcher.begin(request.goal(failure, first.output + first.said), text)

    def holds(candidate: str) -> bool:
        if guilty is not None and of_passes(compiler, candidate, flags[:guilty]).kind is not Kind.SUCCESS:
            return False
        ending = of_passes(compiler, candidate, flags if guilty is None else flags[: guilty + 1])
        if request.keep:
            return ending.kind is first.kind and bool(request.keep.search(ending.output + ending.said))
        return first.is_like(ending)

    def file_of(best: str) -> str:
        return f"{run_line(';', [optimizer or '%dxopt', '%s', *map(quoted, flags)])}\n{defused(best)}"

    search = Search(text, holds, mend=mend, on_trial=request.reporter(text, file_of))
    module.shrink(search)


def _command_of(path: Path) -> tuple[str, list[str]]:
    """Return the name by which the first RUN line calls the optimizer, and its flags."""
    for _, text in written_commands(str(path)):
        if found := _OPTIMIZER.search(text):
            return found[1], [word for word in found[2].split() if word[0] == "-" and not word.startswith("-o=")]
    return "", []


def _printed(path: Path, compiler: InProcess) -> str:
    """The cuts know only the layout of DXC's own printer."""
    source = read_shader(path).encode()
    try:
        return compiler.optimize(source, ["-S"]).strip("\n") + "\n"
    except (CompilerFailed, CompilerHung) as failure:
        said = compiler.call(parse_error, source).decode(errors="replace").strip()
        raise InputError(f"DXC cannot read this module: {said or failure.cause}", path) from None


def _first_failing(compiler: InProcess, text: str, flags: Sequence[str]) -> int:
    def fails(index: int) -> bool:
        return of_passes(compiler, text, flags[: index + 1]).kind is not Kind.SUCCESS

    return bisect.bisect_left(range(len(flags) - 1), True, key=fails)
