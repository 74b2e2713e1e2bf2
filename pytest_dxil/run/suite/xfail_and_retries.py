"""What ALLOW_RETRIES and XFAIL make of a script's verdict."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_dxil.errors import InputError
from pytest_dxil.transcript import Transcript, Verdict


def with_retries(attempt: Callable[[], Transcript], retries: int) -> Transcript:
    """Only FAIL is tried again, with `%t` as it was left. A later pass is FLAKYPASS."""
    for count in range(1, max(retries, 0) + 2):
        transcript = attempt()
        transcript.attempts = count
        if transcript.verdict is not Verdict.FAIL:
            break
    if transcript.attempts > 1 and transcript.verdict is Verdict.PASS:
        transcript.verdict = Verdict.FLAKYPASS
    return transcript


def apply_xfail(test: Any, transcript: Transcript) -> None:
    try:
        expected = test.xfails and test.isExpectedToFail()
    except ValueError as error:
        raise InputError(str(error)) from None
    if expected:
        transcript.expect_failure(", ".join(test.xfails))
