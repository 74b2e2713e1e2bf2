"""The list of passes that `dxc -Odump` prints, and the ways to cut it in two."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_dxil.errors import InputError, nearest_names

PAUSE = "-hlsl-passes-pause"
RESUME = "-hlsl-passes-resume"
NO_PAUSE = "-hlsl-passes-nopause"
_PREPASSES = "-opt-fn-passes"
_MODULE_PASSES = "-opt-mod-passes"
# They change nothing, but stay alive for every later pass. Without them `gvn` and `dse` may find nothing to do.
_ANALYSES = frozenset({"targetlibinfo", "tbaa", "scoped-noalias", "basicaa", "cfl-aa"})


@dataclass(frozen=True, slots=True)
class Invocation:
    """One run of a pass. Prepasses and module passes are numbered apart, as DXC's script numbers them."""

    flag: str
    """As `dxopt` takes it: `-name,key=value`."""
    number: int
    is_prepass: bool

    @property
    def name(self) -> str:
        return _name_of(self.flag)

    @property
    def selector(self) -> str:
        """The flags of `dxil-extract` that choose it."""
        number = f" -n {self.number}" if self.number > 1 else ""
        return f"-p {self.name}{number}{' --prepass' if self.is_prepass else ''}"


class Pipeline:
    def __init__(self, listing: str) -> None:
        self.invocations: list[Invocation] = []
        seen: Counter[tuple[str, bool]] = Counter()
        is_prepass = False
        for line in map(str.strip, listing.splitlines()):
            if line in (_PREPASSES, _MODULE_PASSES):
                is_prepass = line == _PREPASSES
            elif line.startswith("-"):
                seen[_name_of(line), is_prepass] += 1
                self.invocations.append(Invocation(line, seen[_name_of(line), is_prepass], is_prepass))

    def find(self, wanted: str, number: int, prepass: bool) -> Invocation:
        """Return the `number`th run of a pass, counting only those with its options if `wanted` has any."""
        name = _name_of(wanted)
        named = [each for each in self.invocations if each.name == name]
        if not named:
            raise InputError(self._absent(name))
        prepass = prepass or all(each.is_prepass for each in named)
        options = set(wanted.split(",")[1:])
        runs = [each for each in named if each.is_prepass == prepass and options <= set(each.flag.split(",")[1:])]
        if not 1 <= number <= len(runs):
            kind = "prepass" if prepass else "pass"
            there = "".join(f"\n  {each.selector:<32} {each.flag}" for each in named)
            raise InputError(f"there is no invocation {number} of the {kind} '{wanted}'. The pipeline has:{there}")
        return runs[number - 1]

    def split(self, at: Invocation) -> tuple[list[Invocation], list[Invocation]]:
        """Return the passes before `at`, and the rest."""
        index = self.invocations.index(at)
        return self.invocations[:index], self.invocations[index:]

    def _absent(self, name: str) -> str:
        names = sorted({each.name for each in self.invocations})
        near = nearest_names(name, names)
        guess = f" Did you mean {', '.join(near)}?" if near else ""
        return f"with these options the pipeline has no pass '{name}'.{guess}\nIt has: {', '.join(names)}"


def flags_to_pause(before: list[Invocation]) -> list[str]:
    # After `NO_PAUSE` a pause would save nothing, so it waits for the resume.
    return [flag for flag in flags_of(before) if flag != NO_PAUSE] + [PAUSE]


def flags_to_resume(before: list[Invocation], remaining: list[Invocation]) -> list[str]:
    kept = [each for each in before if each.flag == NO_PAUSE or each.name in _ANALYSES]
    return [RESUME, *flags_of(kept + remaining)]


def flags_to_run_alone(invocation: Invocation, before: list[Invocation]) -> list[str]:
    """Return the flags that run one pass on a pause, with the analyses that are alive in its own pass manager."""
    alive = [each.flag for each in before if each.name in _ANALYSES and each.is_prepass == invocation.is_prepass]
    return [RESUME, *alive, invocation.flag, PAUSE, "-S"]


def flags_of(invocations: Iterable[Invocation]) -> list[str]:
    """Return arguments for `dxopt`, after which module passes may follow."""
    prepasses: list[str] = []
    module_passes: list[str] = []
    for each in invocations:
        (prepasses if each.is_prepass else module_passes).append(each.flag)
    return [_PREPASSES, *prepasses, _MODULE_PASSES, *module_passes] if prepasses else module_passes


def _name_of(flag: str) -> str:
    return flag.lstrip("-").partition(",")[0]
