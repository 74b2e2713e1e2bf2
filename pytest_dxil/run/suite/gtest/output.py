"""Reads what a GoogleTest binary writes: its list of cases, its progress lines and its JSON report."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from pytest_dxil.limits import MAX_OUTPUT_BYTES
from pytest_dxil.transcript import Transcript, Verdict

MAX_LOG_CHARACTERS = 64 << 10
"""Of one case's output in its report: half from its start and half from its end."""

_LISTED_SUITE = re.compile(r"(\S.*?)\.(?:  # TypeParam = .*)?")
_LISTED_CASE = re.compile(r"  (\S.*?)(?:  # GetParam\(\) = .*)?")
_DISABLED = re.compile(r"(?:^|[./])DISABLED_")
# A case may leave its last line open, so a mark can stand anywhere in a line.
_MARK = re.compile(r"\[( RUN      |       OK |  FAILED  |  SKIPPED |-{10}|={10})\] (.*)\n?")
_SUMMARY = re.compile(r"\[(?:  PASSED  |  FAILED  |-{10}|={10})\] .*\n?|^ *\d+ FAILED TESTS?$", re.MULTILINE)
_SUITE_EDGE = re.compile(r"\d+ tests? from (?P<suite>.+?)(?:, where .*|(?P<closes> \(\d+ ms total\)))?")
_FAILED_SUITE = re.compile(r"(.+): SetUpTestSuite or TearDownTestSuite")
_CASE_END = re.compile(r"(?:, where .*)? \((\d+) ms\)")
_VERDICT_OF_MARK = {"OK": Verdict.PASS, "FAILED": Verdict.FAIL, "SKIPPED": Verdict.SKIPPED}
_VERDICT_OF_STATE = {"COMPLETED": Verdict.PASS, "RUN": Verdict.PASS, "SKIPPED": Verdict.SKIPPED}
_GLOBAL_SUITE = "NonTestSuiteFailure"
_DAY_ZERO = ("1970-01-01T", "1969-12-31T")  # In local time.


class DamagedReport(Exception):
    """The argument says how."""


@dataclass(slots=True)
class CaseResult:
    verdict: Verdict
    reason: str = ""
    log: str = ""
    seconds: float = 0.0

    def as_transcript(self, path: str, expects_failure: bool) -> Transcript:
        transcript = Transcript(path, self.verdict, reason=self.reason, log=self.log, seconds=max(self.seconds, 1e-6))
        if expects_failure:
            transcript.expect_failure("*")
        return transcript


Results = dict[str, CaseResult]


@dataclass(slots=True)
class Progress:
    """How far a process came, by the lines that it printed."""

    began: bool = False
    """False for a binary that has replaced GoogleTest's printer."""
    finished: dict[str, CaseResult] = field(default_factory=dict)
    open_case: str | None = None
    open_suite: str | None = None
    outside_cases: dict[str | None, str] = field(default_factory=dict)
    """What each suite's set-up and tear-down printed. None is the global environment."""
    suite_failures: dict[str | None, str] = field(default_factory=dict)
    """Those of them that the summary names as failed. The JSON report leaves them out."""
    rest: str = ""
    """The output since the last case started or ended."""

    @property
    def outside_marks(self) -> str:
        """That output without GoogleTest's own lines."""
        return _SUMMARY.sub("", self.rest).strip()


@dataclass(slots=True)
class JsonReport:
    cases: dict[str, CaseResult] = field(default_factory=dict)
    suite_failures: dict[str | None, str] = field(default_factory=dict)
    """What failed outside any case, by suite. None is the global environment."""
    never_started: set[str] = field(default_factory=set)
    """When the global environment skips, GoogleTest calls every case completed, with a start at time zero."""


def suite_of(case: str) -> str:
    return case.partition(".")[0]


def read_listing(output: str, with_disabled: bool) -> list[str]:
    """Return each `Suite.Case` once, in the binary's order."""
    cases, suite = [], None
    for line in output.split("\n"):
        if heading := _LISTED_SUITE.fullmatch(line):
            suite = heading[1]
        elif suite and (entry := _LISTED_CASE.fullmatch(line)):
            cases.append(f"{suite}.{entry[1]}")
    return [case for case in dict.fromkeys(cases) if with_disabled or not _DISABLED.search(case)]


def read_progress(output: str, cases: Collection[str]) -> Progress:
    """Marks count only where GoogleTest would print them, since a case may print the like."""
    progress, start, previous = Progress(), 0, 0
    for mark in _MARK.finditer(output):
        kind, text, case = mark[1].strip(), mark[2], progress.open_case
        if case is None and progress.began and (between := output[previous : mark.start()].strip()):
            outside = progress.outside_cases
            outside[progress.open_suite] = f"{outside.get(progress.open_suite, '')}{between}\n"
        previous = mark.end()
        if case is not None:
            if kind in _VERDICT_OF_MARK and text.startswith(case) and (end := _CASE_END.fullmatch(text, len(case))):
                result = CaseResult(
                    _VERDICT_OF_MARK[kind], log=shorten(output[start : mark.start()]), seconds=int(end[1]) / 1000
                )
                _keep_worst(progress.finished, case, result)
                progress.open_case, start = None, mark.end()
        elif kind == "RUN" and text in cases:
            progress.open_case, start = text, mark.end()
        elif kind.startswith("-") and (edge := _SUITE_EDGE.fullmatch(text)):
            progress.open_suite = None if edge["closes"] else edge["suite"]
        elif kind == "FAILED" and (failed := _FAILED_SUITE.fullmatch(text)):
            progress.suite_failures[failed[1]] = progress.outside_cases.get(failed[1], "")
        elif kind.startswith("=") and not progress.began:
            progress.began, start = True, mark.end()
    progress.rest = output[start:]
    return progress


def read_report(path: str) -> JsonReport | None:
    """Return None if there is none. Raises DamagedReport."""
    if not os.path.isfile(path):
        return None
    try:
        if os.path.getsize(path) > MAX_OUTPUT_BYTES:
            raise DamagedReport(f"it is larger than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
        with open(path, encoding="utf-8", errors="replace") as file:
            # GoogleTest 1.12 leaves out the comma before the failures of the global environment.
            text = re.sub(rf'\}}(?=\s*\{{\s*"name": "{_GLOBAL_SUITE}")', "},", file.read())
        if not text:
            raise DamagedReport("it is empty: is the temporary folder full?")
        report = JsonReport()
        for suite in json.loads(text, strict=False)["testsuites"]:
            for entry in suite["testsuite"]:
                _add_entry(report, suite["name"], entry)
    except (OSError, json.JSONDecodeError) as error:
        raise DamagedReport(str(error)) from None
    except KeyError as key:
        raise DamagedReport(f"{key} is missing") from None
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise DamagedReport("it does not have GoogleTest's form") from None
    return report


def shorten(log: str) -> str:
    half = MAX_LOG_CHARACTERS // 2
    return log.rstrip() if len(log) <= MAX_LOG_CHARACTERS else f"{log[: half - 5]}\n...\n{log[-half:].rstrip()}"


def _add_entry(report: JsonReport, suite: str, entry: dict[str, Any]) -> None:
    failures = shorten("\n".join(failure["failure"] for failure in entry.get("failures", ())))
    if not entry["name"]:
        report.suite_failures[None if suite == _GLOBAL_SUITE else suite] = failures
        return
    case = f"{suite}.{entry['name']}"
    state = entry.get("result") or entry["status"]  # Before GoogleTest 1.10 there is only the second.
    if state in ("SUPPRESSED", "NOTRUN"):
        return
    if not 0 <= (seconds := float(entry["time"].removesuffix("s"))) < math.inf:
        seconds = 0
    result = CaseResult(Verdict.FAIL, log=failures, seconds=seconds)
    if "failures" not in entry:
        result.verdict = _VERDICT_OF_STATE.get(state, Verdict.UNRESOLVED)
        result.reason = "" if state in _VERDICT_OF_STATE else f"has the unknown result {state!r} in the JSON report"
    _keep_worst(report.cases, case, result)
    if entry.get("timestamp", "").startswith(_DAY_ZERO):
        report.never_started.add(case)


def _keep_worst(results: dict[str, CaseResult], case: str, result: CaseResult) -> None:
    """Two cases can have one name, and GTEST_REPEAT runs each several times."""
    if case not in results or not results[case].verdict.is_failure:
        results[case] = result
