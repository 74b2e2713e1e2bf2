"""Runs a test through its suite's own format: any but lit's plain `ShTest`."""

from __future__ import annotations

import contextlib
import math
import sys
import time
from typing import Any

import lit.Test

from pytest_dxil.errors import InputError
from pytest_dxil.process.time_limit import time_limit
from pytest_dxil.run.suite.settings import Settings, fault_of
from pytest_dxil.transcript import Transcript, Verdict


def run_format(test: Any, settings: Settings, seconds: float) -> Transcript:
    """`seconds` is the time limit, or 0. It holds whether or not the format looks at it."""
    path = test.getSourcePath()
    if test.config.test_format is None:
        raise InputError("the config sets no test_format")
    settings.faults.clear()
    settings.suite_timeout = math.ceil(seconds) or None  # Where formats looked for it before lit 23.
    try:
        with _within(seconds, test):
            result = _execute(test, settings)
    except TimeoutError:
        return Transcript(path, Verdict.TIMEOUT, reason=f"timed out: the limit is {seconds:g} s")
    finally:
        settings.suite_timeout = None
    fallback = Verdict.FAIL if result.code.isFailure else Verdict.SKIPPED if result.code.name == "EXCLUDED" else None
    verdict = Verdict.__members__.get(result.code.name, fallback or Verdict.PASS)
    log = result.output.decode(errors="replace") if isinstance(result.output, bytes) else str(result.output or "")
    reason = log.strip() if verdict in (Verdict.UNSUPPORTED, Verdict.SKIPPED) else ""
    return Transcript(path, verdict, reason=reason, log=log, attempts=result.attempts, lit_result=result)


def _execute(test: Any, settings: Settings) -> Any:
    try:
        result = test.config.test_format.execute(test, settings)
        return result if isinstance(result, lit.Test.Result) else lit.Test.Result(*result)
    except (Exception, SystemExit) as error:
        raise settings.faults[0] if settings.faults else fault_of(error, sys.exc_info()[2]) from None


def _within(seconds: float, test: Any) -> contextlib.AbstractContextManager[None]:
    if not seconds:
        return contextlib.nullcontext()
    from pytest_dxil.process.tree import child_pids, kill_trees

    ours, start = child_pids(), time.monotonic()

    def end_processes() -> None:
        kill_trees(child_pids() - ours)

    # Each attempt has the whole limit, and the format reads ALLOW_RETRIES as it runs.
    return time_limit(lambda: start + math.ceil(seconds) * (max(test.allowed_retries, 0) + 1), end_processes)
