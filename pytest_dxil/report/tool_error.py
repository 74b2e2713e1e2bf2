"""Finds the lines that matter in the output of a command that failed: its first error, and FileCheck's error."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from pytest_dxil.report import crash
from pytest_dxil.report.text import to_lines, to_text
from pytest_dxil.system.exit_codes import crash_report_in
from pytest_dxil.transcript import Step

_WIDTH = 400
_MOST_BYTES = 1 << 20
# As compilers print it: after a place, a program's name, or neither. Comments in IR may quote one.
_ERROR = re.compile(
    rb"^(?![ \t;!+#]|//)(?:(?P<place>[^\n]{1,1000}?): )??(?:(?:fatal )?error(?:\[\w+\]| [A-Z]+\d+)?|LLVM ERROR): "
    rb"(?:(?P<later_place>\S+:\d+:\d+): )?(?P<message>[^\r\n]*)",
    re.MULTILINE,
)
_CHECK_ERROR = re.compile(
    rb"^(?P<place>[^\n]{1,1000}?):(?P<line>\d+):\d+: error: (?P<message>[\w-]+(?:\{\w+\})?: "
    rb"(?:expected string not found|excluded string found|is not on the (?:same )?line|is on the same line)[^\r\n]*)",
    re.MULTILINE,
)
_HEADINGS = (b"validation errors",)
"""Errors that only announce the real ones."""
_REMARK = re.compile(rb"\+ |.{0,1000}?\b(?:warning|note|remark): ", re.IGNORECASE)
_TRACEBACK = b"Traceback (most recent call last):"
_TRACEBACK_LINES = 4


@dataclass(slots=True)
class Excerpt:
    """The part of a failed command's output that is shown."""

    lines: list[str] = field(default_factory=list)
    message: str = ""
    """The one line that names the failure."""
    is_error: bool = False
    """The message is marked as an error, and so stands for the whole output."""
    place: str = ""
    """The name and line of the file that the error is in, such as `a.h:3:1`."""
    check: tuple[str, int] | None = None
    """The failed CHECK's file and line, if the message is the error of a FileCheck that the command ran."""


def read(step: Step, most: int) -> Excerpt:
    """Return about `most` lines."""
    errors = step.stderr or (step.stdout if step.merge_stderr else b"") or _redirected(step)
    if stack := crash.condensed(errors or step.stdout):
        return _of_crash(errors or step.stdout, stack)
    streams = [errors] if step.checks else [errors, step.stdout]
    check_error = next(filter(None, (_CHECK_ERROR.search(data) for data in streams if b": error: " in data)), None)
    error = _first_error(errors) or (None if check_error or step.checks else _first_error(step.stdout))
    if error and check_error and error.string is check_error.string and error.start() >= check_error.start():
        error = None
    excerpt = Excerpt()
    if error:
        end = check_error.start() if check_error and check_error.string is error.string else len(error.string)
        excerpt = Excerpt(_from(error, end, most // 2 if check_error else most), _message(error), True, _place(error))
    if check_error:
        dump = check_error.string.find(b"\nInput file: ", check_error.start())
        excerpt.lines += _from(check_error, dump if dump > 0 else len(check_error.string), most - len(excerpt.lines))
        if not error:
            excerpt.message, excerpt.check = (
                _message(check_error),
                (os.fsdecode(check_error["place"]), int(check_error["line"])),
            )
    if not any(found and found.string is errors for found in (error, check_error)):
        excerpt.lines += _shown(errors, _TRACEBACK_LINES) if excerpt.lines else _shown(errors or step.stdout, most)
        excerpt.message = excerpt.message or _plain_message(errors)
    return excerpt


def _redirected(step: Step) -> bytes:
    path = step.stderr_path or (step.stdout_path if step.merge_stderr else None)
    if not (path and os.path.isfile(path)):
        return b""
    with open(path, "rb") as file:
        return file.read(_MOST_BYTES)


def _of_crash(data: bytes, stack: list[str]) -> Excerpt:
    report = crash_report_in(data) or ""
    if report and not report.startswith(("PLEASE submit", "Stack dump")):
        return Excerpt(stack, to_text(report.encode()))
    fatal = [error for error in _ERROR.finditer(data) if b"LLVM ERROR" in error[0] or b"fatal error" in error[0]]
    return Excerpt(stack, _message(fatal[-1]) if fatal else "")


def _first_error(data: bytes) -> re.Match[bytes] | None:
    if b"rror" not in data and b"ERROR" not in data:
        return None
    found = _ERROR.search(data)
    return (_ERROR.search(data, found.end()) or found) if found and found["message"].strip() in _HEADINGS else found


def _message(found: re.Match[bytes]) -> str:
    """A message that ends with a colon goes on in the next line, as those of clang's `-verify` do."""
    message = found["message"].strip()
    if message.endswith(b":"):
        message += b" " + found.string[found.end() : found.end() + 2000].strip().partition(b"\n")[0].strip()
    return _text(message)


def _place(error: re.Match[bytes]) -> str:
    """Without its folder, which tests may reach by different paths. `<stdin>` and the like name no file."""
    found = re.search(rb"[^/\\]+\.\w+(?::\d+|\(\d+)[^/\\]*$", error["later_place"] or error["place"] or b"")
    return _text(found[0]) if found else ""


def _plain_message(data: bytes) -> str:
    """Return the exception of a traceback, or else the first line that is no warning."""
    lines = data.strip().splitlines()
    for line in reversed(lines) if _TRACEBACK in data else lines:
        if line.strip() and not (line[:1].isspace() or _REMARK.match(line)):
            return _text(line)
    return ""


def _from(found: re.Match[bytes], end: int, most: int) -> list[str]:
    """Return the lines from this one on, as its notes follow it. Those before it are shown if all fit."""
    before, rest = (_filled(part) for part in (found.string[: found.start()], found.string[found.start() : end]))
    if len(before) + len(rest) <= most and found.re is _ERROR:
        return [_text(line) for line in before + rest]
    shown = [_text(line) for line in rest[:most]]
    if len(rest) > most:
        shown[-1] = f"[{len(rest) - most + 1} more lines]"
    return shown


def _filled(data: bytes) -> list[bytes]:
    return [line for line in data.splitlines() if line.strip()]


def _shown(data: bytes, most: int) -> list[str]:
    return to_lines(_from_here(data), most)


def _text(line: bytes | None) -> str:
    return to_text(_from_here(line or b"").rstrip(), _WIDTH)


def _from_here(data: bytes) -> bytes:
    here = os.fsencode(os.path.join(os.getcwd(), ""))
    return re.sub(rb"(?<![^\s'\"=(])" + re.escape(here), b"", data) if len(here) > 1 else data
