"""pytest-repeat's `--count` and pytest-flakefinder. Both repeat only functions, so we make the copies of our items."""

from __future__ import annotations

import contextlib
import copy
import types
from collections.abc import Generator

import pytest

from pytest_dxil.plugin.items import LitItem
from pytest_dxil.plugin.runtime import runtime_of
from pytest_dxil.run.suite.locks import take_place

_ORIGINAL = pytest.StashKey[str]()
_ALREADY_COPIED = types.SimpleNamespace(_pytest_duplicated=True)
"""pytest-flakefinder looks for this in each item's `function`."""


class Repeat:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        """Before any other plugin, so that they select and order the copies as they do a function's parameters."""
        runs = [self._runs_of(item) for item in items]
        # Workers take turns at one test, so its copies must be far apart to keep them all busy.
        by_round = hasattr(self.config, "workerinput") or self.config.getoption("repeat_scope", None) == "session"
        placed = [(number if by_round else 0, run) for copies in runs for number, run in enumerate(copies)]
        items[:] = [run for _, run in sorted(placed, key=lambda pair: pair[0])]
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        """Two copies that ran at once would share `%t`, and make a sound test look flaky."""
        with contextlib.ExitStack() as stack:
            if _ORIGINAL in item.stash and hasattr(self.config, "workerinput"):
                stack.enter_context(take_place(runtime_of(self.config).shared_folder, item.stash[_ORIGINAL], 1))
            return (yield)

    def _runs_of(self, item: pytest.Item) -> list[pytest.Item]:
        if not type(item).__module__.startswith("pytest_dxil."):
            return [item]
        config, count = self.config, 1
        if hasattr(config.option, "repeat_scope"):
            mark = item.get_closest_marker("repeat")
            count = max(int(mark.args[0]) if mark else config.option.count, 1)
        if config.getoption("flake_finder_enable", False):
            vars(item)["function"] = _ALREADY_COPIED
            count *= max(config.option.flake_runs, 1)
        return [_copy(item, f"{number + 1}-{count}") for number in range(count)] if count > 1 else [item]


def _copy(item: pytest.Item, label: str) -> pytest.Item:
    twin = copy.copy(item)
    # pytest would take a bracket straight after the path for a part of the file's name.
    nodeid = f"{item.nodeid}[{label}]" if "::" in item.nodeid else f"{item.nodeid}::run[{label}]"
    pytest.Item.__init__(twin, item.name, item.parent, path=item.path, nodeid=nodeid)
    twin.own_markers += item.own_markers
    twin.keywords.update({mark.name: mark for mark in item.own_markers})
    twin.extra_keyword_matches |= item.extra_keyword_matches
    twin.stash[_ORIGINAL] = item.nodeid
    if isinstance(twin, LitItem):
        twin.is_repeated = True
    return twin


PLUGIN = Repeat
