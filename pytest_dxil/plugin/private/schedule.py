"""An xdist scheduler that starts the slowest tests of the last run first, and deals small ones in batches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pytest
from xdist.scheduler import LoadScheduling

_QUEUE_SECONDS = 0.4
"""How much work a worker holds. More would leave the others idle at the end, and less would starve it."""
_LONGEST_QUEUE = 1000
_USED = ("node2collection", "node2pending", "pending", "collection", "nodes", "check_schedule")


class SlowestFirst(LoadScheduling):  # type: ignore[misc]
    collection: list[str] | None

    @classmethod
    def can_replace(cls, scheduler: object) -> bool:
        return type(scheduler) is LoadScheduling and all(hasattr(scheduler, name) for name in _USED)

    def __init__(
        self, config: pytest.Config, log: Any, durations: Callable[[], dict[str, float] | None], keeps_order: bool
    ) -> None:
        """`durations` gives None in a run that has no tests of ours, which is then dealt as by the base class."""
        super().__init__(config, log)
        self._find_durations, self._keeps_order = durations, keeps_order
        self._durations: dict[str, float] | None = None
        self._usual_seconds = 0.05

    def schedule(self) -> None:
        first, *others = self.node2collection.values()
        is_ready = self.collection is None and first and all(first == ids for ids in others)
        if not is_ready or (durations := self._find_durations()) is None:
            super().schedule()
            return
        self.collection, self._durations = first, durations
        self.pending[:] = range(len(first))
        if not self._keeps_order:
            self.pending.sort(key=lambda index: -durations.get(first[index], 0))
        # One each at first, so that the slowest tests do not wait behind each other.
        for node in self.nodes:
            self._deal(node, 1)
        for node in self.nodes:
            self.check_schedule(node)
        if not self.pending:
            for node in self.nodes:
                if not node.shutting_down:
                    node.shutdown()

    def check_schedule(self, node: Any, duration: float = 0) -> None:
        if self._durations is None or self.collection is None or node.shutting_down or not self.pending:
            super().check_schedule(node, duration)
            return
        if duration:
            self._usual_seconds += (duration - self._usual_seconds) / 16
        seconds = max(self._usual_seconds, self._durations.get(self.collection[self.pending[0]], 0), 1e-6)
        share = len(self.pending) // (2 * len(self.node2pending))
        depth = max(2, min(int(_QUEUE_SECONDS / seconds), share, _LONGEST_QUEUE))
        held = len(self.node2pending[node])
        if held <= max(1, depth // 2):
            self._deal(node, depth - held)

    def _deal(self, node: Any, count: int) -> None:
        if dealt := self.pending[:count]:
            del self.pending[:count]
            self.node2pending[node].extend(dealt)
            node.send_runtest_some(dealt)
