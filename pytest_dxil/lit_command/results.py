"""Turns a transcript into a JSON value in the worker, and that into lit's result in the main process."""

from __future__ import annotations

import base64
import copy
import os
import pickle
from typing import Any

import lit.Test

from pytest_dxil.report.annotation import annotation
from pytest_dxil.report.failure import describe
from pytest_dxil.report.junit import xml_text
from pytest_dxil.report.log import bounded_log
from pytest_dxil.report.result import Result
from pytest_dxil.transcript import Transcript, Verdict


def to_note(test: Any, transcript: Transcript, logs_passes: bool) -> dict[str, Any]:
    """`test` is the `lit.Test.Test` that ran, and so knows its directives."""
    verdict = transcript.verdict
    note: dict[str, Any] = {"code": verdict.value, "pid": os.getpid()}
    if transcript.lit_result:
        result = copy.copy(transcript.lit_result)
        result.output = xml_text(transcript.log)
        if verdict in (Verdict.XFAIL, Verdict.XPASS):
            result.code = getattr(lit.Test, verdict.value)
        note["result"] = base64.b64encode(pickle.dumps(result)).decode()
    elif verdict is Verdict.UNSUPPORTED:
        note.update(output=xml_text(transcript.reason), requires=test.requires)
        if test.exclude_xfail and not test.config.unsupported and test.isExpectedToFail():
            note["code"] = "EXCLUDED"
    elif verdict.is_failure or logs_passes or transcript.attempts > 1:
        exit_code = transcript.lines[-1].exit_code if transcript.lines else 0
        note["output"] = f"Exit Code: {exit_code}\n\n{bounded_log(transcript)}\n\n" if transcript.lines else ""
        note["attempts"] = [transcript.attempts, test.allowed_retries + 1]
    if verdict.is_failure:
        failure = describe(transcript)
        text = xml_text("\n".join(failure.details))
        note["output"] = f"{note.get('output', '')}{text}\n"
        where = Result(test.getFullName(), verdict, path=failure.path, line=failure.line, text=text)
        note["annotation"] = xml_text(annotation(where))
    return note


def from_note(note: dict[str, Any]) -> Any:
    if "result" in note:
        result = pickle.loads(base64.b64decode(note["result"]))
    else:
        result = lit.Test.Result(getattr(lit.Test, note["code"]), note.get("output", ""))
        result.attempts, result.max_allowed_attempts = note.get("attempts", (1, 1))
    result.pid = note.get("pid")
    return result


def unresolved(cause: str) -> dict[str, Any]:
    return {"code": "UNRESOLVED", "output": xml_text(cause)}
