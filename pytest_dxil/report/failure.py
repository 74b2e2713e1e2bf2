"""The text of a failed test: a short one by default, and the whole log on request."""

from __future__ import annotations

import os
from dataclasses import dataclass

from pytest_dxil.errors import InputError
from pytest_dxil.report import check_excerpt, crash
from pytest_dxil.report.text import shown_path, to_lines, to_text
from pytest_dxil.system.exit_codes import ending_of, shown_code
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import RunLine, Step, Transcript, Verdict

_LOG_LINES = 5000


@dataclass(frozen=True, slots=True)
class Failure:
    path: str
    line: int
    """The place to look: the failed CHECK line, or else the RUN line."""
    message: str
    """One line."""
    details: list[str]


def describe(transcript: Transcript, dxc_source: str | None = None) -> Failure:
    path = transcript.path
    last = next(
        (line for line in transcript.lines if line.exit_code), transcript.lines[-1] if transcript.lines else None
    )
    if last and "\r" in last.text and transcript.verdict is not Verdict.XPASS:
        message = "the failed RUN line holds a bare CR, which ends no line for lit: save the file with LF or CRLF"
        return Failure(path, last.line, message, [f"{shown_path(path)}:{last.line}: {message}", *_command(last)])
    if error := transcript.error:
        shown = InputError(error.cause, shown_path(error.path or path), error.line)
        details = [to_text(os.fsencode(line), 1000) for line in str(shown).splitlines()[:15]]
        details += _command(last) if last else []
        details += [f"note: {transcript.reason}"] if transcript.reason else []
        return Failure(error.path or path, error.line or 1, error.cause.partition("\n")[0], details)
    if transcript.verdict is Verdict.XPASS:
        message = f"passed, but is expected to fail ({transcript.reason})"
        return Failure(path, 1, message, [f"{shown_path(path)}: {message}"])
    if last is None:
        message = transcript.reason or transcript.verdict.value
        log = to_lines(transcript.log.encode(errors="replace"), 22)
        return Failure(path, 1, message, [f"{shown_path(path)}: {message}", *log])
    return _describe_line(transcript, last, dxc_source)


def whole_log(transcript: Transcript) -> list[str]:
    """Return every command that ran, with its output, and FileCheck's input where that is no command's output."""
    log = to_lines(transcript.log.encode(errors="replace"), _LOG_LINES, None)
    for line in transcript.lines:
        log += [f"# RUN: at line {line.line}", to_text(os.fsencode(line.text), None)]
        for before, step in zip([None, *line.steps], line.steps, strict=False):
            log.append(f"# {to_text(os.fsencode(to_paste(step.prefix + step.argv)), None)}")
            log.append(f"#   {step.route.value}, {ending_of(step.exit_code)}")
            shown = (before.stdout, before.stderr) if before else ()
            unseen = step.check.input if step.check and step.check.input not in shown else b""
            for name, data in (("input", unseen), ("stdout", step.stdout), ("stderr", step.stderr)):
                log += [f"#   {name}:"] * bool(data) + [f"#   | {text}" for text in to_lines(data, _LOG_LINES, 4000)]
    return log


def _describe_line(transcript: Transcript, line: RunLine, dxc_source: str | None) -> Failure:
    path = transcript.path
    if transcript.verdict is Verdict.TIMEOUT:
        message = "RUN line timed out" + f": {transcript.reason}" * bool(transcript.reason)
        output = [text for step in line.steps for text in _output(step, 6)]
        return Failure(
            path, line.line, message, [f"{shown_path(path)}:{line.line}: {message}", *_command(line), *output]
        )
    message = f"RUN line failed with exit code {shown_code(line.exit_code)}"
    message += f" on each of {transcript.attempts} attempts" * (transcript.attempts > 1)
    details = [f"{shown_path(path)}:{line.line}: {message}", *_command(line)]
    place, causes = (path, line.line), []
    culprits = _culprits(line)
    for step in culprits:
        if step.check and step.exit_code and step.check.failures:
            failure = step.check.failures[0]
            causes.append(failure.message)
            if len(culprits) > 1 and not step.check.input:
                continue  # That the tool before it printed nothing is no news.
            details += ["", *check_excerpt.describe(step.check, dxc_source)]
            if failure.line and len(causes) == 1:
                place = (step.check.check_file, failure.line)
        else:
            causes.append(_account(step))
            details += ["", f"{causes[-1]}{':' * bool(step.stderr or step.stdout)}"]
            details += _output(step, 14 // len(culprits)) + _line_ending_hint(step) + crash.advice(step)
    details += [f"note: {transcript.reason}"] if transcript.verdict is Verdict.FAIL and transcript.reason else []
    return Failure(*place, causes[0] if causes else message, details)


def first_culprit(transcript: Transcript) -> Step | None:
    """Return the command that the report of this failure blames."""
    failed = next((line for line in transcript.lines if line.exit_code), None)
    return next(iter(_culprits(failed)), None) if failed else None


def _culprits(line: RunLine) -> list[Step]:
    """Return the failed steps of the last pipeline, the earliest first, since it is the likely cause of the rest."""
    start = max((index for index, step in enumerate(line.steps) if not step.piped), default=0)
    failed = [step for step in line.steps[start:] if step.status] or [step for step in line.steps if step.status][-1:]
    return failed[:1] + failed[1:][-1:]


def _account(step: Step) -> str:
    name = os.path.basename(step.argv[0])
    if "--crash" in step.prefix:
        return f"{name} was expected to crash, but {ending_of(step.exit_code)}"
    if step.exit_code == 0:
        return f"{name} was expected to fail, but {ending_of(0)}"
    return f"{name} {ending_of(step.exit_code)}"


def _command(line: RunLine) -> list[str]:
    text = line.text.replace(os.path.join(os.getcwd(), ""), "") if os.getcwd() != os.sep else line.text
    return [f"  {to_text(os.fsencode(text), 600)}"]


def _output(step: Step, most: int) -> list[str]:
    data = step.stderr or step.stdout
    if not data and (path := step.stderr_path) and os.path.isfile(path):
        with open(path, "rb") as file:
            data = file.read(1 << 16)
    return [f"  {line}" for line in crash.condensed(data) or to_lines(data, most)]


def _line_ending_hint(step: Step) -> list[str]:
    """Lines that differ only in their endings look equal."""
    if os.path.basename(step.argv[0]) != "diff":
        return []
    changed = [line for line in step.stdout.split(b"\n") if line[:1] in b"-+!<>" and line[:3] not in (b"---", b"+++")]
    with_return = {line[1:-1] for line in changed if line.endswith(b"\r")}
    if any(line[1:] in with_return for line in changed):
        return [
            "note: the line endings differ: one side has CRLF and the other LF (diff --strip-trailing-cr ignores that)"
        ]
    if any(line[1:].lstrip().startswith(b"\xef\xbb\xbf") for line in changed):
        return ["note: one side starts with a byte order mark"]
    return []
