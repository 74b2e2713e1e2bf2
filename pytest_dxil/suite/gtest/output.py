"""Reads what a GoogleTest binary writes: its list of cases, its progress lines and its JSON report."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from pytest_dxil.transcript import Verdict

_LISTED_SUITE = re.compile(r"(\S.*?)\.(?:  # TypeParam = .*)?")
_LISTED_CASE = re.compile(r"  (\S.*?)(?:  # GetParam\(\) = .*)?")
_DISABLED = re.compile(r"(?:^|[./])DISABLED_")
# A case may leave its last line open, so a mark can stand anywhere in a line.
_MARK = re.compile(r"\[( RUN      |       OK |  FAILED  |  SKIPPED |-{10}|={10})\] (.*)\n?")
_SUITE_EDGE = re.compile(r"\d+ tests? from (?P<suite>.+?)(?:, where .*|(?P<closes> \(\d+ ms total\)))?")
_FAILED_SUITE = re.compile(r"(.+): SetUpTestSuite or TearDownTestSuite")
_CASE_END = re.compile(r"(?:, where .*)? \((\d+) ms\)")
_VERDICT_OF_MARK = {"OK": Verdict.PASS, "FAILED": Verdict.FAIL, "SKIPPED": Verdict.SKIPPED}
_GLOBAL_SUITE = "NonTestSuiteFailure"


@dataclass(slots=True)
class CaseResult:
    verdict: Verdict
    reason: str = ""
    log: str = ""
    seconds: float = 0.0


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


@dataclass(slots=True)
class JsonReport:
    cases: dict[str, CaseResult] = field(default_factory=dict)
    suite_failures: dict[str | None, str] = field(default_factory=dict)
    """What failed outside any case, by suite. None is the global environment."""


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
                    _VERDICT_OF_MARK[kind], log=output[start : mark.start()], seconds=int(end[1]) / 1000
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
    """Return None if the binary wrote no whole report."""
    report = JsonReport()
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            # GoogleTest 1.12 leaves out the comma before the failures of the global environment.
            text = re.sub(rf'\}}(?=\s*\{{\s*"name": "{_GLOBAL_SUITE}")', "},", file.read())
        suites = json.loads(text, strict=False)["testsuites"]
        for suite in suites:
            for entry in suite["testsuite"]:
                failures = "\n".join(failure["failure"] for failure in entry.get("failures", ()))
                if not entry["name"]:
                    report.suite_failures[None if suite["name"] == _GLOBAL_SUITE else suite["name"]] = failures
                elif entry["result"] != "SUPPRESSED":
                    known = {"COMPLETED": Verdict.PASS, "SKIPPED": Verdict.SKIPPED}
                    verdict = Verdict.FAIL if "failures" in entry else known.get(entry["result"], Verdict.UNRESOLVED)
                    result = CaseResult(verdict, log=failures, seconds=float(entry["time"].removesuffix("s")))
                    _keep_worst(report.cases, f"{suite['name']}.{entry['name']}", result)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return report


def _keep_worst(results: dict[str, CaseResult], case: str, result: CaseResult) -> None:
    """Two cases can have one name, and GTEST_REPEAT runs each several times."""
    if case not in results or not results[case].verdict.is_failure:
        results[case] = result
