"""Folds pytest's reports, one for each phase and attempt, into one result for each test."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from pytest_dxil.plugin.run.feature import notes_of
from pytest_dxil.report.result import Result, path_within
from pytest_dxil.transcript import Verdict


def fold(results: dict[str, Result], report: pytest.TestReport, root: Path) -> Result:
    notes = notes_of(report)
    result = results.setdefault(report.nodeid, Result(report.nodeid, Verdict.PASS))
    # A GoogleTest case has a time of its own, since its report has that of a whole batch or none.
    result.seconds += max(notes.get("seconds", report.duration), 0)
    result.attempts += notes.get("attempts", 1) - 1
    result.coverage = notes.get("coverage", result.coverage)
    if str(report.outcome) == "rerun":  # pytest-rerunfailures.
        result.attempts += 1
    elif report.failed:
        if not result.verdict.is_failure:
            result.verdict = _verdict(report, Verdict.FAIL if report.when == "call" else Verdict.UNRESOLVED)
            path, result.line, result.reason = notes.get("failure") or _crash(report)
            result.path = _from_root(root, path, report.nodeid.partition("::")[0])
            result.log = notes.get("log", "")
        result.text += "\n" * bool(result.text) + report.longreprtext
    elif report.skipped and not result.verdict.is_failure and not hasattr(report, "context"):  # Not of a subtest.
        expected = hasattr(report, "wasxfail")
        result.verdict = _verdict(report, Verdict.XFAIL if expected else Verdict.SKIPPED)
        result.reason = notes.get("reason") or _reason(report)
    elif "verdict" in notes and result.verdict is Verdict.PASS:
        result.verdict = _verdict(report, Verdict.PASS)
    return result


def is_plain_pass(report: pytest.TestReport) -> bool:
    return report.passed and "verdict" not in notes_of(report)


def _from_root(root: Path, path: str, test_file: str) -> str:
    """A remote worker has its checkout somewhere else."""
    path = path_within(root, path)
    return test_file if os.path.isabs(path) and path.replace("\\", "/").endswith(f"/{test_file}") else path


def _verdict(report: pytest.TestReport, plain: Verdict) -> Verdict:
    """An `xfail` mark or another plugin may have overruled our verdict."""
    ours = Verdict(notes_of(report).get("verdict", plain.value))
    return ours if Result("", ours).outcome == Result("", plain).outcome else plain


def _crash(report: pytest.TestReport) -> tuple[str, int, str]:
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.path), crash.lineno, crash.message.partition("\n")[0]
    return "", 0, report.longreprtext.partition("\n")[0]


def _reason(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return str(report.wasxfail).removeprefix("reason: ")
    return report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else ""
