"""Runs a test through its suite's own format: any but lit's plain `ShTest`.

A subclass of `ShTest`, and most other formats that have RUN lines, end by handing the expanded script to lit's
`_runShTest`. Our shell takes its place there, so they get the shortcuts and a transcript.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import shlex
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import lit.Test
from lit import TestRunner

from pytest_dxil.errors import InputError
from pytest_dxil.process.time_limit import time_limit
from pytest_dxil.run.shell.syntax import ScriptLine
from pytest_dxil.run.suite.discovery import why_only_lit_runs
from pytest_dxil.run.suite.settings import Settings, fault_of
from pytest_dxil.run.suite.substitution import script_line
from pytest_dxil.transcript import RunLine, Step, Transcript, Verdict


class OurShell:
    """Stands in for `_runShTest` while one test's format runs."""

    def __init__(self, settings: Settings, run: Callable[[Any, list[ScriptLine], bool, str], Transcript]) -> None:
        """`run` gets a test, its commands, whether they are for bash, and its `%t` less the suffix."""
        self._settings, self._run = settings, run
        self._last: tuple[Transcript, str] | None = None
        self.why_unused = "it hands no script to lit's runner"

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        stock, thread = TestRunner._runShTest, threading.current_thread()

        def run(test: Any, litConfig: Any, useExternalSh: bool, script: list[str], tmpBase: str) -> Any:
            TestRunner._runShTest = stock
            try:
                self.why_unused = why_only_lit_runs(useExternalSh)
                if litConfig is not self._settings or threading.current_thread() is not thread:
                    self.why_unused = "it runs scripts with settings or in a thread of its own"
                if self.why_unused:
                    return stock(test, litConfig, useExternalSh, script, tmpBase)
                return self._result(test, script, useExternalSh, tmpBase)
            finally:
                TestRunner._runShTest = run

        TestRunner._runShTest = run
        try:
            yield
        finally:
            if TestRunner._runShTest is run:
                TestRunner._runShTest = stock

    def transcript_for(self, result: Any, verdict: Verdict) -> Transcript | None:
        """Return the last script's transcript with what the format added to it, unless the format overruled it."""
        if not self._last or self._last[0].verdict is not verdict:
            return None
        transcript, log = self._last
        added = _text(result.output).replace(log, "").strip()
        if added or result.metrics or result.microResults or result.code.name != verdict.name:
            transcript.lit_result, transcript.findings = result, tuple(added.splitlines())
        return transcript

    def _result(self, test: Any, script: list[str], is_bash: bool, base: str) -> Any:
        os.makedirs(os.path.dirname(base), exist_ok=True)
        transcript = self._run(test, [script_line(command) for command in script], is_bash, base)
        log = _log_as_lit(transcript, is_bash, int(self._settings.params.get("output_limit", 10240)))
        self._last = transcript, log
        code, allowed = getattr(lit.Test, transcript.verdict.name), test.allowed_retries + 1
        return lit.Test.Result(code, log, attempts=transcript.attempts, max_allowed_attempts=allowed)


def run_format(test: Any, settings: Settings, seconds: float, shell: OurShell) -> Transcript:
    """`seconds` is the time limit, or 0. It holds whether or not the format looks at it."""
    path = test.getSourcePath()
    if test.config.test_format is None:
        raise InputError("the config sets no test_format")
    settings.faults.clear()
    settings.suite_timeout = math.ceil(seconds) or None  # Where formats looked for it before lit 23.
    try:
        with _within(seconds, test), shell.in_place():
            result = _execute(test, settings)
    except TimeoutError:
        return Transcript(path, Verdict.TIMEOUT, reason=f"timed out: the limit is {seconds:g} s")
    finally:
        settings.suite_timeout = None
    fallback = Verdict.FAIL if result.code.isFailure else Verdict.SKIPPED if result.code.name == "EXCLUDED" else None
    verdict = Verdict.__members__.get(result.code.name, fallback or Verdict.PASS)
    if transcript := shell.transcript_for(result, verdict):
        return transcript
    log = _text(result.output)
    reason = log.strip() if verdict in (Verdict.UNSUPPORTED, Verdict.SKIPPED) else ""
    return Transcript(path, verdict, reason=reason, log=log, attempts=result.attempts, lit_result=result)


def _log_as_lit(transcript: Transcript, is_bash: bool, limit: int) -> str:
    """Return the log that lit would give, since a format may judge a test by the output in it."""
    out, err = [], [transcript.log]
    for line in transcript.lines:
        place = f"RUN: at line {line.line}" if line.line else "preamble command line"
        if is_bash:
            err.append(f"{line.text} # {place}\n")
        else:
            out.append(f"# {place}\n{line.text}\n")
        for step, stdout in _with_unread_output(line):
            if is_bash:
                out.append(stdout)
                err.append(_text(step.stderr))
                continue
            out.append(f"# executed command: {shlex.join((*step.prefix, *step.argv))}\n")
            shown = TestRunner.formatOutput("command stdout", stdout, limit)
            out.append(shown := shown + TestRunner.formatOutput("command stderr", _text(step.stderr), limit))
            if step.status:
                out.append("" if shown else "# note: command had no output on stdout or stderr\n")
                out.append(f"# error: command failed with exit status: {step.status}\n")
    out.append(f"# {transcript.error}\n" if transcript.error else "")
    log = f"Exit Code: {transcript.lines[-1].exit_code if transcript.lines else 1}\n\n"
    for name, text in (("stdout", "".join(out)), ("stderr", "".join(err))):
        log += f"Command Output ({name}):\n--\n{text}\n--\n" if text else ""
    return log


def _with_unread_output(line: RunLine) -> Iterator[tuple[Step, str]]:
    for step, following in itertools.zip_longest(line.steps, line.steps[1:]):
        yield step, "" if following and following.piped else _text(step.stdout)


def _text(output: object) -> str:
    return output.decode(errors="replace") if isinstance(output, bytes) else str(output or "")


def _execute(test: Any, settings: Settings) -> Any:
    try:
        result = test.config.test_format.execute(test, settings)
        return result if isinstance(result, lit.Test.Result) else lit.Test.Result(*result)
    except (Exception, SystemExit) as error:
        raise settings.faults[0] if settings.faults else fault_of(error, sys.exc_info()[2]) from None


def _within(seconds: float, test: Any) -> contextlib.AbstractContextManager[None]:
    if not seconds:
        return contextlib.nullcontext()
    from pytest_dxil.process.spawner import child_pids, kill_trees

    ours, start = child_pids(), time.monotonic()

    def end_processes() -> None:
        kill_trees(child_pids() - ours)

    # Each attempt has the whole limit, and the format reads ALLOW_RETRIES as it runs.
    return time_limit(lambda: start + math.ceil(seconds) * (max(test.allowed_retries, 0) + 1), end_processes)
