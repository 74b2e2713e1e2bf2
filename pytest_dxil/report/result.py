"""A test's result: made from its transcript where it ran, and read by every report. A Python test gets one too."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from typing import Any

from pytest_dxil.errors import InputError
from pytest_dxil.report.text import printable
from pytest_dxil.transcript import Transcript, Verdict


@dataclass(slots=True)
class Result:
    name: str
    verdict: Verdict
    seconds: float = 0.0
    attempts: int = 1
    reason: str = ""
    """Why it was skipped or expected to fail, or one line on its failure."""
    path: str = ""
    line: int = 0
    """With `path`, the place of a failure."""
    text: str = ""
    """The failure, as the terminal showed it."""
    log: str = ""
    """A failed test's commands and their output."""
    cause: str = ""
    """A digest that is the same for failures with the same error."""
    findings: str = ""
    """The end of `text` that features added."""
    notes: dict[str, Any] = field(default_factory=dict)
    """The notes that features store, each under its key."""

    @property
    def outcome(self) -> str:
        """pytest's word for the verdict."""
        if self.verdict.is_failure:
            return "failed"
        if self.verdict in (Verdict.UNSUPPORTED, Verdict.SKIPPED):
            return "skipped"
        return "xfailed" if self.verdict is Verdict.XFAIL else "passed"

    def to_json(self) -> dict[str, Any]:
        """The form in which it leaves a worker, and that of a results file."""
        given = {key: value for key, default in _DEFAULTS.items() if (value := getattr(self, key)) != default}
        return {**self.notes, **given, "verdict": self.verdict.value}

    @classmethod
    def from_json(cls, value: Any) -> Result:
        match value:
            case {"name": str(), "verdict": str(verdict)} if verdict in Verdict.__members__:
                given = {key: value[key] for key in _DEFAULTS if key in value}
                plain = given.keys() - {"name", "verdict", "seconds"}
                if is_time(given.get("seconds", 0)) and all(type(given[key]) is type(_DEFAULTS[key]) for key in plain):
                    notes = {key: note for key, note in value.items() if key not in given}
                    return cls(**{**given, "verdict": Verdict(verdict)}, notes=notes)
        raise InputError(f"this is not the result of a test: {value!r:.100}")


_DEFAULTS = {each.name: each.default for each in fields(Result) if each.name != "notes"}


def is_time(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1e9


def path_within(folder: str | os.PathLike[str], path: str) -> str:
    """Return `path` relative to `folder` if it is inside, so that it holds on another machine."""
    for root in (os.fspath(folder), os.path.realpath(folder)):  # lit resolves the links to a suite.
        if path.startswith(prefix := os.path.join(root, "")):
            return path.removeprefix(prefix).replace(os.sep, "/")
    return path


def conclude(name: str, transcript: Transcript, dxc_source: str | None = None, with_log: bool = False) -> Result:
    verdict = transcript.verdict
    result = Result(
        printable(name), verdict, transcript.seconds or 0.0, transcript.attempts, printable(transcript.reason)
    )
    if verdict.is_failure:
        from pytest_dxil.report.failure import describe  # A run that passes need not import it.

        failure = describe(transcript, dxc_source)
        result.path, result.line, result.reason = printable(failure.path), failure.line, printable(failure.message)
        result.cause, result.findings = failure.cause, printable("\n".join(transcript.findings))
        result.text = "\n\n".join(filter(None, (printable("\n".join(failure.details)), result.findings)))
    if with_log:
        from pytest_dxil.report.failure import bounded_log

        result.log = printable(bounded_log(transcript))
    return result
