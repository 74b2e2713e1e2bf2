"""How a feature such as the lint or the updater takes part in a run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pytest_dxil.plugin.items import ScriptItem
    from pytest_dxil.transcript import Transcript

FEATURES = pytest.StashKey[list["Feature"]]()


class Feature:
    """A subclass is also registered as a pytest plugin, in the controller and in each worker.

    Its module in this package has a `FEATURE` attribute that names it, and is imported only when its option is set.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.config = config

    def after_run(self, item: ScriptItem, transcript: Transcript) -> Transcript:
        """Look at a finished run, in the process that ran it, and return the transcript to report.

        `item.run()` runs the test again. JSON values put in `item.notes` reach `notes_of` in the controller.
        """
        return transcript

    def extra_items(self, parent: pytest.Collector, path: str) -> list[pytest.Item]:
        """Return more items for a file that is being collected. Called for every file, so test the path first."""
        return []


def notes_of(report: pytest.TestReport) -> dict[str, Any]:
    """Return the notes of the item behind a report of its call phase."""
    return getattr(report, "lit_notes", {})
