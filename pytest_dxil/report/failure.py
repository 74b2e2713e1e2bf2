"""The text of a failed test: a short one by default, and the whole log on request."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_dxil.errors import InputError
from pytest_dxil.report import check_excerpt, crash, tool_error
from pytest_dxil.report.text import one_line, shown_path, to_lines
from pytest_dxil.system.exit_codes import ending_of, is_crash, shown_code
from pytest_dxil.system.quoting import to_paste
from pytest_dxil.transcript import RunLine, Step, Transcript, Verdict

MAX_LOG_CHARACTERS = 1 << 18
_LOG_LINES = 5000
_OUTPUT_LINES = 14


@dataclass(frozen=True, slots=True)
class Failure:
    path: str
    line: int
    """The place to look: the failed CHECK line, or else the RUN line."""
    message: str
    """One line."""
    details: list[str]
    cause: str = ""
    """What two failures must have in common to be shown as one. Without it, that is all of `details`."""


def describe(transcript: Transcript, dxc_source: str | None = None) -> Failure:
    failure = _describe(transcript, dxc_source)
    # The test's own name and line numbers differ, though the error is the same.
    own = re.escape(one_line(os.path.basename(transcript.path), None))
    cause = re.sub(rf"(?<![^\s'\"=(])(?:\S*[/\\])?{own}(?::\d+)*", "", failure.cause or "\n".join(failure.details))
    digest = hashlib.sha256(f"{transcript.verdict} {cause}".encode(errors="backslashreplace")).hexdigest()
    return dataclasses.replace(failure, cause=digest[:16])


def _describe(transcript: Transcript, dxc_source: str | None) -> Failure:
    path = transcript.path
    last = _failed_line(transcript) or (transcript.lines[-1] if transcript.lines else None)
    if last and "\r" in last.text and transcript.verdict is not Verdict.XPASS:
        message = "the failed RUN line holds a bare CR, which ends no line for lit: save the file with LF or CRLF"
        return _at_line(path, last, message, cause=message)
    if error := transcript.error:
        shown = InputError(error.cause, shown_path(error.path or path), error.line)
        lines = [one_line(line, 1000) for line in str(shown).splitlines()[:15]]
        details = [*lines, _command(last)] if last else list(lines)
        details += [f"note: {transcript.reason}"] if transcript.reason else []
        return Failure(error.path or path, error.line or 1, error.cause.partition("\n")[0], details, "\n".join(lines))
    if transcript.verdict is Verdict.XPASS:
        message = f"passed, but is expected to fail ({transcript.reason})"
        return Failure(path, 1, message, [f"{shown_path(path)}: {message}"])
    if last is None:
        message = transcript.reason or transcript.verdict.value
        log = to_lines(transcript.log.encode(errors="replace"), 22)
        return Failure(path, 1, message, [f"{shown_path(path)}: {message}", *log])
    if transcript.verdict is Verdict.TIMEOUT:
        message = f"RUN line timed out: {transcript.reason}" if transcript.reason else "RUN line timed out"
        output = [f"  {text}" for step in last.steps for text in to_lines(step.stderr or step.stdout, 6)]
        return _at_line(path, last, message, output)
    return _describe_line(transcript, last, dxc_source)


def _at_line(path: str, line: RunLine, message: str, more: Sequence[str] = (), cause: str = "") -> Failure:
    details = [f"{shown_path(path)}:{line.line}: {message}", _command(line), *more]
    return Failure(path, line.line, message, details, cause)


def _failed_line(transcript: Transcript) -> RunLine | None:
    return next((line for line in transcript.lines if line.exit_code), None)


def whole_log(transcript: Transcript) -> list[str]:
    """Return every command that ran, with its output, and FileCheck's input where that is no command's output."""
    log = to_lines(transcript.log.encode(errors="replace"), _LOG_LINES, None)
    for line in transcript.lines:
        log += [f"# RUN: at line {line.line}", one_line(line.text, None)]
        for before, step in zip([None, *line.steps], line.steps, strict=False):
            log.append(f"# {one_line(to_paste(step.prefix + step.argv), None)}")
            log.append(f"#   {step.route.value}, {ending_of(step.exit_code)}")
            shown = (before.stdout, before.stderr) if before else ()
            unseen = step.check.input if step.check and step.check.input not in shown else b""
            for name, data in (("input", unseen), ("stdout", step.stdout), ("stderr", step.stderr)):
                if data:
                    log += [f"#   {name}:", *(f"#   | {text}" for text in to_lines(data, _LOG_LINES, 4000))]
    return log


def bounded_log(transcript: Transcript) -> str:
    """Return the whole log, cut to a size that report files and their readers can bear."""
    log, half = "\n".join(whole_log(transcript)), MAX_LOG_CHARACTERS // 2
    if len(log) <= MAX_LOG_CHARACTERS:
        return log
    return f"{log[:half]}\n[{len(log) - 2 * half} more characters]\n{log[-half:]}"


def _describe_line(transcript: Transcript, line: RunLine, dxc_source: str | None) -> Failure:
    """The first culprit gives the place, the message and the cause."""
    message = f"RUN line failed with exit code {shown_code(line.exit_code)}"
    if transcript.attempts > 1:
        message += f" on each of {transcript.attempts} attempts"
    whole = _at_line(transcript.path, line, message)
    # That the tool before it printed nothing is no news.
    culprits = [step for n, step in enumerate(_culprits(line)) if not (n and step.check and not step.check.input)]
    parts = [
        _describe_check(whole, step, dxc_source)
        if step.check and step.exit_code and step.check.failures
        else _describe_command(whole, step, _OUTPUT_LINES // len(culprits))
        for step in culprits
    ]
    details = [*whole.details, *(text for part in parts for text in ("", *part.details))]
    if transcript.verdict is Verdict.FAIL and transcript.reason:
        details.append(f"note: {transcript.reason}")
    return dataclasses.replace(parts[0] if parts else whole, details=details)


def _describe_check(whole: Failure, step: Step, dxc_source: str | None) -> Failure:
    """Its cause is the directive with the line that stands in its way, or else with all of the excerpt."""
    assert step.check
    first, details = step.check.failures[0], check_excerpt.describe(step.check, dxc_source)
    pointed = [line for line in details if line.startswith(">") and "<- search began here" not in line]
    cause = [*details[:2], *(line.partition("|")[2] for line in pointed or details[2:])]
    path, line = (step.check.check_file, first.line) if first.line else (whole.path, whole.line)
    return Failure(path, line, first.message, details, "\n".join(cause))


def _describe_command(whole: Failure, step: Step, most: int) -> Failure:
    """Its cause is its first error, or the top of its stack, or else all that is shown of its output."""
    name, excerpt = _program(step), tool_error.read(step, most)
    account = _account(name, step)
    details = [f"{account}:" if excerpt.lines else account, *(f"  {line}" for line in excerpt.lines)]
    details += _line_ending_hint(step) + crash.advice(step)
    frames = [line.partition(" ")[2] for line in excerpt.lines if re.match(r"#\d+ ", line)][:3]
    if "--crash" in step.prefix or step.exit_code == 0:
        return Failure(whole.path, whole.line, account, details)
    if excerpt.check:
        is_own = os.path.realpath(os.path.join(step.cwd, excerpt.check[0])) == os.path.realpath(whole.path)
        return Failure(
            whole.path, excerpt.check[1] if is_own else whole.line, excerpt.message, details, "\n".join(excerpt.lines)
        )
    message = account
    if excerpt.message and is_crash(step.exit_code):
        message = f"{account}: {excerpt.message}"
    elif excerpt.message:
        message = f"{name}: {re.sub(rf'^(?:[^ ]*/)?{re.escape(name)}: ', '', excerpt.message)}"
    if excerpt.is_error:
        cause = [excerpt.place, excerpt.message]
    elif frames:
        cause = [message, *frames]
    else:
        cause = [account, *excerpt.lines] if excerpt.lines else []
    return Failure(whole.path, whole.line, message, details, "\n".join([*cause, step.note or ""]) if cause else "")


def _program(step: Step) -> str:
    """After `ulimit`, lit starts each command through a script of its own."""
    is_limited = len(step.argv) > 2 and step.argv[1].endswith("_launch_with_limit.py")
    return os.path.basename(step.argv[2 if is_limited else 0])


def first_culprit(transcript: Transcript) -> Step | None:
    """Return the command that the report of this failure blames."""
    failed = _failed_line(transcript)
    return next(iter(_culprits(failed)), None) if failed else None


def _culprits(line: RunLine) -> list[Step]:
    """Return the failed steps of the last pipeline, the earliest first, since it is the likely cause of the rest."""
    start = max((index for index, step in enumerate(line.steps) if not step.piped), default=0)
    failed = [step for step in line.steps[start:] if step.status] or [step for step in line.steps if step.status][-1:]
    return failed[:1] + failed[1:][-1:]


def _account(name: str, step: Step) -> str:
    if "--crash" in step.prefix:
        return f"{name} was expected to crash, but {ending_of(step.exit_code)}"
    if step.exit_code == 0:
        return f"{name} was expected to fail, but {ending_of(0)}"
    return f"{name} {ending_of(step.exit_code)}"


def _command(line: RunLine) -> str:
    text = line.text.replace(os.path.join(os.getcwd(), ""), "") if os.getcwd() != os.sep else line.text
    return f"  {one_line(text, 600)}"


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
