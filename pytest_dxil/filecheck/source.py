"""The texts that a run reads, and LLVM's layout of a diagnostic that points into one."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Mapping
from typing import Literal

from pytest_dxil.filecheck.versions import OnlyTheExecutable
from pytest_dxil.limits import MAX_REDIRECTED_BYTES, LimitExceeded

Severity = Literal["error", "warning", "note", "remark"]

RESET = b"\x1b[0m"
BOLD = b"\x1b[1m"
BLACK, RED, GREEN, _, BLUE, MAGENTA, CYAN = range(7)

_SEVERITY_COLORS = {"error": RED, "warning": MAGENTA, "note": BLACK, "remark": BLUE}
_SPACES = re.compile(b"   *")  # Unlike with `  +`, `re` searches for two spaces.
_LINE_END = re.compile(rb"[\n\r]|\Z")
_TAB_STOP = 8
_CHUNK = 1 << 20
_NOT_SPACE = re.compile(rb"[^ ]|\Z")

STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0")
_READ_SIZE = 1 << 16


def color_code(color: int) -> bytes:
    return b"\x1b[0;1;3%dm" % color


def canonicalize(text: bytes, strict_whitespace: bool) -> bytes:
    """Return the text as FileCheck reads it: CR LF is LF, and each run of blanks is one space."""
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    if strict_whitespace:
        return text
    text = text.replace(b"\t", b" ")
    if len(text) <= _CHUNK:
        return b" ".join(_SPACES.split(text))
    chunks, start = [], 0  # In one go, `split` would hold an object for each run.
    while start < len(text):
        end = next(_NOT_SPACE.finditer(text, start + _CHUNK)).start()
        chunks.append(b" ".join(_SPACES.split(text[start:end])))
        start = end
    return b"".join(chunks)


class Source:
    __slots__ = ("_line", "_offset", "name", "text")

    def __init__(self, name: bytes, text: bytes) -> None:
        self.name = name
        self.text = text
        self._offset = 0
        self._line = 1

    def line_of(self, offset: int) -> int:
        """Counts from the last offset asked for, so that a pass through the text takes linear time."""
        if offset >= self._offset:
            self._line += self.text.count(b"\n", self._offset, offset)
        else:
            self._line -= self.text.count(b"\n", offset, self._offset)
        self._offset = offset
        return self._line

    def column_of(self, offset: int) -> int:
        newline = self.text.rfind(b"\n", 0, offset)
        return offset - max(newline, self.text.rfind(b"\r", newline + 1, offset))

    def render(self, start: int, end: int, severity: Severity, message: bytes, color: bool) -> bytes:
        """Return the message, the line of `start`, and a line that marks the range."""
        column = self.column_of(start)
        line = self.text[start - column + 1 : next(_LINE_END.finditer(self.text, start)).start()]
        place = b"%b:%d:%d: " % (self.name, self.line_of(start), column)
        label = severity.encode() + b": "
        if color:
            place = BOLD + place + RESET
            label = color_code(_SEVERITY_COLORS[severity]) + label + RESET + BOLD
        green, reset = (color_code(GREEN), RESET) if color else (b"", b"")
        shown = b"%b%b%b\n%b%b\n" % (place, label, message, reset, _expand_tabs(line, line))
        if not line.isascii():
            return shown
        marks = b" " * (column - 1) + b"^" + b"~" * (min(end - start, len(line) - column + 1) - 1)
        return shown + green + _expand_tabs(marks, line) + b"\n" + reset


def _expand_tabs(text: bytes, line: bytes) -> bytes:
    """Widen each byte of `text` that stands where `line` has a tab."""
    if b"\t" not in line:
        return text
    wide = bytearray()
    for index, byte in enumerate(text.replace(b"\t", b" ")):
        wide += bytes([byte]) * (_TAB_STOP - len(wide) % _TAB_STOP if line[index : index + 1] == b"\t" else 1)
    return bytes(wide)


class Fault(Exception):
    """An error at an offset of the text that is being read."""

    def __init__(self, message: bytes, start: int, exit_code: int = 2) -> None:
        super().__init__(message, start, exit_code)
        self.message = message
        self.start = start
        self.exit_code = exit_code
        self.further: list[Fault] = []
        self.ending = b""

    def moved(self, distance: int) -> Fault:
        for fault in (self, *self.further):
            fault.start += distance
        return self

    def spaced(self) -> Fault:
        """LLVM prints an empty line after the faults of some of its parsers."""
        self.ending = b"\n"
        return self

    @staticmethod
    def chain(faults: list[Fault]) -> Fault:
        """Return the first fault, which carries the others."""
        faults[0].further = faults[1:]
        return faults[0]


class Refusal(Exception):
    """An error with no place, which ends the run. The text is all that FileCheck prints for it."""

    def __init__(self, text: bytes, exit_code: int = 2) -> None:
        super().__init__(text, exit_code)
        self.text = text
        self.exit_code = exit_code


class Files:
    def __init__(
        self,
        cwd: str,
        stdin: bytes | Callable[[], bytes] = b"",
        overlay: Mapping[str, bytes] | None = None,
        leaves_streams: bool = False,
    ) -> None:
        """`leaves_streams` is for a run that the executable may have to repeat: a named pipe can be read only once."""
        self._leaves_streams = leaves_streams
        self.cwd = cwd
        self._stdin = stdin
        self._overlay = overlay or {}

    def read(self, name: str) -> bytes:
        if name in self._overlay:
            return self._overlay[name]
        if name in STDIN_NAMES:
            stdin, self._stdin = self._stdin, b""
            return stdin() if callable(stdin) else stdin
        chunks, size = [], 0
        path = name and os.path.join(self.cwd, name)
        if self._leaves_streams and name != os.devnull and not stat.S_ISREG(os.stat(path).st_mode):
            raise OnlyTheExecutable(f"{name} is no regular file")
        with open(path, "rb", buffering=0) as file:
            while chunk := file.read(max(size, _READ_SIZE)):
                chunks.append(chunk)
                if (size := size + len(chunk)) >= MAX_REDIRECTED_BYTES // 2:
                    raise LimitExceeded(f"{name}: FileCheck reads no file of {MAX_REDIRECTED_BYTES >> 31} GiB or more")
        return b"".join(chunks)

    def open(self, name: str, role: str) -> bytes:
        try:
            return self.read(name)
        except OSError as error:
            raise Refusal(os.fsencode(f"Could not open {role} file '{name}': {error.strerror}\n")) from None
