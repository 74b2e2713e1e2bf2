"""A test's result and notes travel on pytest's report of its call, and are folded into one result for each test.

A plain pass carries nothing, since there may be very many.
"""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from pytest_dxil import features
from pytest_dxil.plugin.options import plugin_of
from pytest_dxil.report.result import Result, path_within
from pytest_dxil.transcript import Verdict

_STORED = set(map(features.stored_as, features.FEATURES))


def attachments_of(item: pytest.Item) -> dict[str, Any]:
    """Return the attributes for the report of the item's call. They are JSON values."""
    result, notes = getattr(item, "result", None), getattr(item, "notes", None)
    attachments = {"lit_result": result.to_json()} if isinstance(result, Result) else {}
    # As text, since xdist cannot send the stray bytes of a file's name.
    return {**attachments, "lit_notes": json.dumps(notes)} if notes else attachments


def result_of(report: pytest.TestReport) -> Result | None:
    return Result.from_json(report.lit_result) if hasattr(report, "lit_result") else None


def notes_of(report: pytest.TestReport) -> dict[str, Any]:
    """Return what features put in the `notes` of the item behind a report of its call."""
    return json.loads(report.lit_notes) if hasattr(report, "lit_notes") else {}


class Attacher:
    @classmethod
    def start(cls, config: pytest.Config) -> None:
        plugin_of(config, "dxil-attacher", lambda _: cls())

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "call" and (attachments := attachments_of(item)):
            vars(report).update(attachments)
            if seconds := attachments.get("lit_result", {}).get("seconds"):
                report.duration = seconds  # Its own share of a batch.
        return report


def fold(results: dict[str, Result], report: pytest.TestReport, root: Path) -> Result:
    """Add a report, of which there is one for each phase and attempt."""
    before = results.get(report.nodeid) or Result(report.nodeid, Verdict.PASS)
    phase = _as_pytest_has_it(report)
    # An `xfail` mark or another plugin may have overruled ours.
    if (ours := result_of(report)) and ours.outcome == phase.outcome:
        phase = ours
    is_rerun = str(report.outcome) == "rerun"  # pytest-rerunfailures.
    decides = phase.verdict is not Verdict.PASS and not (is_rerun or before.verdict.is_failure)
    notes = notes_of(report)
    result = results[report.nodeid] = dataclasses.replace(
        phase if decides else before,
        seconds=before.seconds + max(report.duration, 0),
        attempts=before.attempts + (ours.attempts - 1 if ours else 0) + is_rerun,
        text="\n".join(filter(None, (before.text, report.longreprtext if report.failed else ""))),
        notes=before.notes | {key: note for key, note in notes.items() if key in _STORED},
    )
    result.path = _from_root(root, result.path, report.nodeid.partition("::")[0])
    return result


def is_plain_pass(report: pytest.TestReport) -> bool:
    return report.passed and not hasattr(report, "lit_result")


def _as_pytest_has_it(report: pytest.TestReport) -> Result:
    name = report.nodeid
    if report.failed:
        verdict = Verdict.FAIL if report.when == "call" else Verdict.UNRESOLVED
        if crash := getattr(report.longrepr, "reprcrash", None):
            return Result(
                name, verdict, path=str(crash.path), line=crash.lineno, reason=crash.message.partition("\n")[0]
            )
        return Result(name, verdict, reason=report.longreprtext.partition("\n")[0])
    if not report.skipped or hasattr(report, "context"):  # A skipped subtest does not skip its test.
        return Result(name, Verdict.PASS)
    if hasattr(report, "wasxfail"):
        return Result(name, Verdict.XFAIL, reason=str(report.wasxfail).removeprefix("reason: "))
    reason = report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
    return Result(name, Verdict.SKIPPED, reason=reason)


def _from_root(root: Path, path: str, test_file: str) -> str:
    """A remote worker has its checkout somewhere else."""
    path = path and path_within(root, path)
    return test_file if os.path.isabs(path) and path.replace("\\", "/").endswith(f"/{test_file}") else path
