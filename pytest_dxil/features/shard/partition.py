"""Gives each test one shard. The answer depends on the set of names and on the timings, and on nothing else."""

from __future__ import annotations

import bisect
import heapq
import re
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pytest_dxil.errors import InputError

_MAX_SWAPS = 1000
_Tests = list[tuple[int, str]]
"""The tests of one shard as (microseconds, name). Sums of whole numbers are equal on every machine."""


@dataclass(frozen=True, slots=True)
class Shard:
    number: int
    """From 1."""
    count: int

    @classmethod
    def parse(cls, text: str) -> Shard:
        match = re.fullmatch(r"\s*(-?[0-9]{1,9})\s*/\s*(-?[0-9]{1,9})\s*", text)
        if not match:
            raise InputError(f"expected K/N, two whole numbers such as 2/4, not {text!r}")
        number, count = map(int, match.groups())
        if count < 1:
            raise InputError(f"there is no shard {number}/{count}: the number of shards must be at least 1")
        if not 1 <= number <= count:
            raise InputError(f"there is no shard {number}/{count}: shards are numbered from 1 to {count}")
        return cls(number, count)

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    def select(self, names: Iterable[str], timings: Mapping[str, float]) -> set[str]:
        shards = _divide(_weigh(set(names), timings), self.count)
        return {name for _, name in shards[self.number - 1]} if self.number <= len(shards) else set()


def _weigh(names: set[str], timings: Mapping[str, float]) -> _Tests:
    known = {name: max(round(timings[name] * 1e6), 1) for name in names if name in timings}
    usual = statistics.median_low(known.values()) if known else 1
    return [(known.get(name, usual), name) for name in names]


def _divide(tests: _Tests, count: int) -> list[_Tests]:
    """Give the longest test left to the shortest shard. Without timings that is lit's rotation through the names."""
    shards: list[_Tests] = [[] for _ in range(min(count, len(tests)))]
    loads = [(0, index) for index in range(len(shards))]
    for test in sorted(tests, key=lambda test: (-test[0], test[1])):
        load, index = loads[0]
        shards[index].append(test)
        heapq.heapreplace(loads, (load + test[0], index))
    _level(shards)
    return shards


def _level(shards: list[_Tests]) -> None:
    """Swap tests until the shards are even. Without that, 3, 3, 2, 2, 2 comes out as 7 and 5."""
    loads = [sum(time for time, _ in shard) for shard in shards]
    for _ in range(_MAX_SWAPS if shards else 0):
        *others, longest = sorted(range(len(shards)), key=loads.__getitem__)
        if 100 * loads[longest] * len(shards) <= 101 * sum(loads):
            return
        for other in others:
            if moved := _swap(shards[longest], shards[other], loads[longest] - loads[other]):
                loads[longest] -= moved
                loads[other] += moved
                break
        else:
            return


def _swap(long: _Tests, short: _Tests, gap: int) -> int:
    """Make the move or swap of one test that best closes `gap`. Return the time that changed sides."""
    offers = [(0, ""), *sorted(short)]
    swaps = []
    for given in long:
        place = bisect.bisect(offers, (given[0] - gap // 2, ""))
        for taken in offers[max(place - 1, 0) : place + 1]:
            if 0 < (moved := given[0] - taken[0]) < gap:
                swaps.append((abs(2 * moved - gap), given, taken))
    if not swaps:
        return 0
    _, given, taken = min(swaps)
    long.remove(given)
    short.append(given)
    if taken[0]:
        short.remove(taken)
        long.append(taken)
    return given[0] - taken[0]
