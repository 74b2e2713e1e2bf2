"""Changes to lit's GoogleTest format, for `dxil-lit`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import lit.formats

Tests = list[Any]


def take_over_googletest(
    is_ours: Callable[[Any], bool],
    count: Callable[[str, Any, Any], int | None],
    fill: Callable[[Tests], Iterable[Any]],
    unfold: Callable[[Tests], Tests],
) -> None:
    """lit cuts each binary into pieces by its number of cases, and after the run puts the cases in their place.

    `count` gets a binary's path, `lit_config` and `config`. `fill` gets the pieces of a folder and returns those to
    keep. `unfold` replaces the pieces that it knows in a list of tests. `is_ours` chooses the configs for this.
    """
    kind = lit.formats.GoogleTest
    stock_count, stock_list, stock_unfold = (
        kind.get_num_tests,
        kind.getTestsInDirectory,
        kind.post_process_shard_results,
    )

    def counting(self: Any, path: str, settings: Any, config: Any) -> Any:
        return count(path, settings, config) if is_ours(config) else stock_count(self, path, settings, config)

    @functools.wraps(stock_list)
    def listing(*arguments: Any) -> Iterator[Any]:
        return iter(fill(list(stock_list(*arguments))))

    def unfolding(selected: Tests, discovered: Tests) -> Any:
        unfolded, before = unfold(selected), set(selected)
        cases = [test for test in unfolded if test not in before]
        return stock_unfold(unfolded, discovered + cases)

    kind.get_num_tests, kind.getTestsInDirectory = counting, listing
    kind.post_process_shard_results = staticmethod(unfolding)
