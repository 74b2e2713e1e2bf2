"""Cuts a paused module down to what shows each kind of change that its pass makes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_dxil.compilers.dxc_drivers import CompilerFailed
from pytest_dxil.reduce import module
from pytest_dxil.reduce.kinds import kinds_of, oddities
from pytest_dxil.reduce.search import Search

Optimize = Callable[[str, tuple[str, ...]], str]


def showing_each_change(ir: str, optimize: Optimize, with_pass: Sequence[str], without_pass: Sequence[str]) -> str:
    """The last two are flags for `optimize`. If the pass fails on `ir`, it fails alike on the result."""

    def run(text: str) -> tuple[str, str | CompilerFailed]:
        before = optimize(text, tuple(without_pass))
        try:
            return before, optimize(text, tuple(with_pass))
        except CompilerFailed as failure:
            return before, failure

    start, end = run(ir)
    kinds, odd = (kinds_of(start, end), oddities(start) | oddities(end)) if isinstance(end, str) else (set(), set())

    def holds(text: str) -> bool:
        try:
            before, after = run(text)
        except CompilerFailed:
            return False
        if isinstance(end, str) and isinstance(after, str):
            return kinds_of(before, after) >= kinds and oddities(before) | oddities(after) <= odd
        return type(after) is type(end) and str(after) == str(end)

    search = Search(ir, holds, mend=mender(optimize))
    module.shrink(search)
    return search.best


def mender(optimize: Optimize) -> Callable[[str], str | None]:
    """DXC's printer drops the types, attributes and metadata that a cut left unused."""

    def mend(text: str) -> str | None:
        whole = module.mended(text)
        try:
            return whole and optimize(whole, ("-S",)).strip("\n") + "\n"
        except CompilerFailed:
            return None

    return mend
