"""What a report of pytest's carries for us from where the test ran: its result, and the notes of features.

A plain pass carries nothing, since there may be very many.
"""

from __future__ import annotations

import json
from collections.abc import Generator
from typing import Any

import pytest

from pytest_dxil.report.result import Result


def cargo_of(item: pytest.Item) -> dict[str, Any]:
    """Return the attributes for the report of the item's call. They are JSON values."""
    result, notes = getattr(item, "result", None), getattr(item, "notes", None)
    cargo = {"lit_result": result.to_json()} if isinstance(result, Result) else {}
    # As text, since xdist cannot send the stray bytes of a file's name.
    return {**cargo, "lit_notes": json.dumps(notes)} if notes else cargo


def result_of(report: pytest.TestReport) -> Result | None:
    return Result.from_json(report.lit_result) if hasattr(report, "lit_result") else None


def notes_of(report: pytest.TestReport) -> dict[str, Any]:
    """Return what features put in the `notes` of the item behind a report of its call."""
    return json.loads(report.lit_notes) if hasattr(report, "lit_notes") else {}


class Carrier:
    @classmethod
    def start(cls, config: pytest.Config) -> None:
        if not config.pluginmanager.has_plugin("dxil-cargo"):
            config.pluginmanager.register(cls(), "dxil-cargo")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "call" and (cargo := cargo_of(item)):
            vars(report).update(cargo)
            report.duration = cargo.get("lit_result", {}).get("seconds", report.duration)  # Its own share of a batch.
        return report
