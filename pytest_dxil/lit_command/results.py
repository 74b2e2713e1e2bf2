"""Turns a test's result into lit's. What only lit shows crosses from the worker beside it."""

from __future__ import annotations

import base64
import locale
import os
import pickle
from typing import Any, TypedDict

import lit.Test

from pytest_dxil.report.conclusion import conclude
from pytest_dxil.report.junit import xml_text
from pytest_dxil.report.result import Result
from pytest_dxil.transcript import Transcript, Verdict


class ForLit(TypedDict, total=False):
    pid: int
    exit_code: int
    most_attempts: int
    requires: list[str]
    excluded: bool
    is_fixed: bool
    of_format: str
    """A custom format's own `lit.Test.Result`, pickled."""


def sum_up(test: Any, transcript: Transcript, logs_passes: bool, logs_failures: bool) -> tuple[Result | None, ForLit]:
    """`test` is the `lit.Test.Test` that ran, and so knows its directives. A plain pass has no result."""
    verdict, extra = transcript.verdict, ForLit(pid=os.getpid())
    if transcript.lit_result:
        extra["of_format"] = base64.b64encode(pickle.dumps(transcript.lit_result)).decode()
    elif verdict is Verdict.PASS and not logs_passes:
        return None, extra
    elif verdict is Verdict.UNSUPPORTED:
        extra["requires"] = test.requires
        extra["excluded"] = bool(test.exclude_xfail and not test.config.unsupported and test.isExpectedToFail())
    extra["most_attempts"] = test.allowed_retries + 1
    with_log = bool(transcript.lines) and (
        logs_failures if verdict.is_failure else logs_passes or transcript.attempts > 1
    )
    if transcript.lines:
        extra["exit_code"] = transcript.lines[-1].exit_code
    return conclude(test.getFullName(), transcript, with_log=with_log), extra


def to_lit(result: Result | None, extra: ForLit) -> Any:
    if "of_format" in extra:
        shown = pickle.loads(base64.b64decode(extra["of_format"]))
        output = shown.output.decode(errors="replace") if isinstance(shown.output, bytes) else str(shown.output or "")
        if result and result.verdict in (Verdict.XFAIL, Verdict.XPASS):
            shown.code = getattr(lit.Test, result.verdict.value)
    elif result is None:
        shown, output = lit.Test.Result(lit.Test.PASS), ""
        shown.max_allowed_attempts = 1
    else:
        shown = lit.Test.Result(getattr(lit.Test, "EXCLUDED" if extra.get("excluded") else result.verdict.value))
        shown.attempts, shown.max_allowed_attempts = result.attempts, extra.get("most_attempts", 1)
        output = f"Exit Code: {extra['exit_code']}\n\n{result.log}\n\n" if result.log else ""
        output += {"failed": f"{result.text}\n", "skipped": result.reason}.get(result.outcome, "")
    if extra.get("is_fixed"):
        shown.code = lit.Test.FIXED
    shown.output, shown.pid = output and writable(output), extra.get("pid")
    return shown


def writable(text: str) -> str:
    """lit writes its reports in the locale's encoding."""
    encoding = locale.getpreferredencoding(False)
    return xml_text(text).encode(encoding, "backslashreplace").decode(encoding)
