"""Runs a test's RUN lines, in lit's shell or as bash would, and gives the transcript."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from pytest_dxil.errors import InputError
from pytest_dxil.limits import MAX_OUTPUT_BYTES, LimitExceeded
from pytest_dxil.run.shell.pipeline import PipelineRun
from pytest_dxil.run.shell.stage import Job, ScriptAborted, Stage
from pytest_dxil.run.shell.syntax import Chain, ScriptLine, Words
from pytest_dxil.run.shell.written import Written
from pytest_dxil.run.tools.unbuilt import NeedsProgram, with_bare_names
from pytest_dxil.transcript import RunLine, Step, Transcript, Verdict

_COMPARER = re.compile(r"\b(?:diff|cmp|(?:md5|sha\d+|ck)sum)\b")
_NAMESAKE = re.compile(r"\s-[\w=,.+-]{1,200}(?<!llvm)-(?:diff|cmp)\b")  # An option such as `--trace-cmp`.
_NUL = "the RUN line holds a NUL byte, which no command can be given"


class Rules(Protocol):
    """What the words of a stage mean in one shell: lit's or bash."""

    drains_pipes: bool
    """Whether output that nobody reads is read to its end, where bash would send SIGPIPE."""

    def start_line(self, text: str) -> None: ...

    def prepare(self, words: Words, alone: bool, files: contextlib.ExitStack) -> Stage | Step: ...


def run_chains(job: Job, rules: Rules, lines: Sequence[ScriptLine], chains: Sequence[Chain]) -> Transcript:
    job.compares_files = any(_COMPARER.search(_NAMESAKE.sub(" ", line.text.replace(job.path, ""))) for line in lines)

    def run(transcript: Transcript) -> None:
        last_steps: list[Step] = []
        for line, chain in zip(lines, chains, strict=True):
            record = RunLine(line.number, with_bare_names(line.text, job.config))
            transcript.lines.append(record)
            _run_chain(job, rules, chain, record, last_steps)
            if record.exit_code:
                transcript.verdict = Verdict.FAIL
                if not (job.keep_going and _is_mismatch(record.steps)):
                    break

    return record_run(job, run)


def record_run(job: Job, run: Callable[[Transcript], None]) -> Transcript:
    """Return the transcript that `run` fills in, with whatever stopped it as its verdict and error."""
    transcript = Transcript(job.path, Verdict.PASS)
    try:
        run(transcript)
    except TimeoutError as timeout:
        transcript.verdict, transcript.reason = Verdict.TIMEOUT, str(timeout)
    except NeedsProgram as need:
        if transcript.verdict is Verdict.PASS:  # The updater goes on after a failure.
            transcript.verdict, transcript.reason = Verdict.UNSUPPORTED, str(need)
    except ScriptAborted as abort:
        transcript.lines[-1].exit_code = 127
        _stop(transcript, Verdict.FAIL, str(abort))
    except (InputError, LimitExceeded) as error:
        _stop(transcript, Verdict.UNRESOLVED, str(error))
    except UnicodeEncodeError as error:
        cause = f"this locale's encoding, {error.encoding}, has no {error.object[error.start]!a}: set PYTHONUTF8=1"
        _stop(transcript, Verdict.UNRESOLVED, cause)
    except OSError as error:
        _stop(transcript, Verdict.UNRESOLVED, f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        is_nul = isinstance(error, ValueError) and transcript.lines and "\0" in transcript.lines[-1].text
        _stop(transcript, Verdict.UNRESOLVED, _NUL if is_nul else _describe_fault(error))
    return transcript


def _describe_fault(error: Exception) -> str:
    """A tool from a hook may raise anything. Its last frame is the place to look."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" (raised at {frame.tb_frame.f_code.co_filename}:{frame.tb_lineno})" if frame else ""
    return f"{type(error).__name__}: {error}{place}"


def _stop(transcript: Transcript, verdict: Verdict, cause: str) -> None:
    transcript.verdict = verdict
    transcript.error = InputError(cause, transcript.path, transcript.lines[-1].line if transcript.lines else None)


def _run_chain(job: Job, rules: Rules, chain: Chain, record: RunLine, last_steps: list[Step]) -> None:
    with job.time_limit():
        rules.start_line(record.text)
    if any(operator == "&" for operator, _ in chain):
        raise InputError("lit's shell cannot run a command in the background with '&'")
    for operator, pipeline in chain:
        if operator == ";" or (operator == "||") == bool(record.exit_code):
            while last_steps and not job.keeps_output:
                last_steps.pop().shorten()
            first = len(record.steps)
            record.exit_code = _run_pipeline(job, rules, pipeline, record.steps)
            last_steps[:] = record.steps[first:]


def _run_pipeline(job: Job, rules: Rules, pipeline: list[Words], steps: list[Step]) -> int:
    first = len(steps)
    with contextlib.ExitStack() as files:
        stages: list[Stage] = []
        for words in pipeline:
            with job.time_limit():
                prepared = rules.prepare(words, len(pipeline) == 1, files)
            if isinstance(prepared, Step):
                steps.append(prepared)
                if job.record:
                    Written(prepared, job.temporary).note()
                return prepared.status
            stages.append(prepared)
        PipelineRun(job, steps, rules.drains_pipes).run(stages)
    if job.keep_going:
        _keep_compared_files(steps[first:])
    if not job.config.pipefail:
        return steps[-1].status
    return next((step.status for step in reversed(steps[first:]) if step.status), 0)


def _keep_compared_files(steps: list[Step]) -> None:
    for step in filter(_is_checker, steps):
        paths = (path for path in step.named_files() if os.path.isfile(path))
        step.compared = {path: Path(path).read_bytes() for path in paths if os.path.getsize(path) <= MAX_OUTPUT_BYTES}


def _is_checker(step: Step) -> bool:
    return step.is_filecheck or step.name == "diff"


def _is_mismatch(steps: list[Step]) -> bool:
    failed = [step for step in steps if step.status]
    return bool(failed) and all(step.exit_code > 0 and _is_checker(step) for step in failed)
