"""Folds pytest's reports, one for each phase and attempt, into one result for each test."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

import pytest

from pytest_dxil import features
from pytest_dxil.plugin.run.cargo import notes_of, result_of
from pytest_dxil.report.result import Result, path_within
from pytest_dxil.transcript import Verdict

_STORED = set(map(features.stored_as, features.FEATURES))


def fold(results: dict[str, Result], report: pytest.TestReport, root: Path) -> Result:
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
