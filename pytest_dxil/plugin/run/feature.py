"""How a feature such as the lint or the updater takes part in a run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_dxil.plugin.options import FEATURES
from pytest_dxil.plugin.results import Attacher
from pytest_dxil.plugin.results import notes_of as notes_of

if TYPE_CHECKING:
    from pytest_dxil.plugin.items import LitItem
    from pytest_dxil.transcript import Transcript


class Feature:
    """A subclass is also registered as a pytest plugin, in the controller and in each worker.

    Its module has a `FEATURE` attribute that names it, and is imported only when its option is set.
    """

    reads_output = False
    """It needs all that each command printed. Otherwise only the last pipeline's large outputs are kept whole."""
    records = False
    """It needs the first run to be recorded, as by `Variant.record`."""
    fails = False
    """Set at the end of a run that must not exit with 0."""
    mended: Collection[str] = ()
    """Set at the end of a run: the tests that failed, and pass now."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.adds_items = type(self).extra_items is not Feature.extra_items
        Attacher.start(config)

    def select(self, items: Callable[[], Sequence[pytest.Item]]) -> None:
        """Choose among these tests. `left_out` then has the answer."""

    def left_out(self) -> dict[str, str]:
        """Return the tests that it keeps from running, each with the word that counts it."""
        return {}

    def before_run(self, item: LitItem) -> None:
        """Called in the process that is about to run the test."""

    def after_run(self, item: LitItem, transcript: Transcript) -> Transcript:
        """Look at a finished run, in the process that ran it, and return the transcript to report.

        `item.run()` runs the test again. JSON values put in `item.notes` reach `notes_of` in the controller.
        """
        return transcript

    def extra_items(self, parent: pytest.Collector, path: str) -> list[pytest.Item]:
        """Return more items for a file that is being collected. Called for every file, so test the path first."""
        return []


class _ExtraItems(pytest.File):
    """pytest looks for `file::name` only in a collector."""

    items: list[pytest.Item]

    def collect(self) -> list[pytest.Item]:
        return self.items


def extra_nodes(parent: pytest.Collector, path: str) -> list[pytest.Collector]:
    features = [each for each in parent.config.stash[FEATURES] if each.adds_items]
    if not features:
        return []
    file = _ExtraItems.from_parent(parent, path=Path(path))
    file.items = [item for feature in features for item in feature.extra_items(file, path)]
    return [file] if file.items else []
