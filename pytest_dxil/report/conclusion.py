"""Turns a transcript into the result that reports read."""

from __future__ import annotations

from pytest_dxil.report.result import Result
from pytest_dxil.report.text import printable
from pytest_dxil.transcript import Transcript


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
