"""Words errors and the results of matching as LLVM does, and keeps them as data and for the input dump."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from pytest_dxil.filecheck import versions
from pytest_dxil.filecheck.fuzzy import intended_match
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.pattern import Pattern, Span
from pytest_dxil.filecheck.records import CheckFailure
from pytest_dxil.filecheck.regex.syntax import escape
from pytest_dxil.filecheck.source import Fault, Severity, Source
from pytest_dxil.filecheck.variables import Variables
from pytest_dxil.limits import MAX_OUTPUT_BYTES, LimitExceeded

Result = Literal["found", "forbidden", "misplaced", "discarded", "absent", "missing", "invalid", "fuzzy"]

_UNPRINTABLE = re.compile(rb'[^ -~]|"')
_ESCAPED = re.compile(rb'[^ -~]|["\\]')
_ESCAPES = {b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n", b'"': b'\\"'}


def to_text(message: bytes) -> str:
    return message.decode(errors="replace")


class Log:
    """What a run prints on standard error, and its failures as data."""

    __slots__ = ("check_source", "color", "failures", "output")

    def __init__(self) -> None:
        self.color = False
        self.output = bytearray()
        self.failures: list[CheckFailure] = []
        self.check_source: Source | None = None

    def write(self, text: bytes) -> None:
        self.output += text
        if len(self.output) > MAX_OUTPUT_BYTES:
            raise LimitExceeded(f"FileCheck's diagnostics are longer than {MAX_OUTPUT_BYTES >> 20} MiB")

    def show(self, source: Source, severity: Severity, message: bytes, start: int, end: int = 0) -> None:
        self.write(source.render(start, end, severity, message, self.color))

    def check_line(self, source: Source, offset: int) -> int:
        """Return the line in the check file, or 0 for a place on the command line."""
        return source.line_of(offset) if source is self.check_source else 0

    def show_fault(self, source: Source, fault: Fault) -> None:
        for each in (fault, *fault.further):
            self.write(source.render(each.start, 0, "error", each.message, self.color) + fault.ending)

    def fault(self, source: Source, fault: Fault) -> None:
        self.show_fault(source, fault)
        self.failures.append(CheckFailure(self.check_line(source, fault.start), "", to_text(fault.message)))

    def refusal(self, text: bytes) -> None:
        self.write(text)
        first, *others = to_text(text).removeprefix("error: ").splitlines()
        self.failures.append(CheckFailure(0, "", first, notes=tuple(others)))


@dataclass(slots=True)
class Event:
    """A range of the input that the dump marks."""

    pattern: Pattern
    result: Result
    span: Span
    note: bytes = b""


def quote(text: bytes) -> bytes:
    return b'"%b"' % _ESCAPED.sub(lambda byte: _ESCAPES.get(byte[0]) or b"\\%03o" % byte[0][0], text)


class Reporter:
    """What is no error is printed only when there will be no dump to show it in."""

    def __init__(self, options: Options, source: Source, variables: Variables, log: Log) -> None:
        self.options = options
        self.input = source
        self.variables = variables
        self.log = log
        self.events: list[Event] = []

    def found(self, pattern: Pattern, span: Span, repetition: int) -> None:
        if pattern.kind != "EOF" or self.options.very_verbose:
            self._match(pattern, "found", span, _message(pattern, b"expected string found", repetition))

    def forbidden(self, pattern: Pattern, span: Span) -> None:
        message = _message(pattern, b"excluded string found", 1)
        self._match(pattern, "forbidden", span, message)
        self.fail(pattern, message, None, span[0], self._values(pattern))

    def discarded(self, overlapped: Span) -> None:
        if self.options.dump_input == "never":
            self.log.show(self.input, "note", b"match discarded, overlaps earlier DAG match here", *overlapped)
        self._revise("discarded")

    def missing(self, pattern: Pattern, start: int, end: int, repetition: int) -> None:
        message = _message(pattern, b"expected string not found", repetition)
        faults = self._no_match(pattern, "missing", (start, end), message)
        if (near := self.show_intended_match(pattern, start, end)) is not None:
            self.events.append(Event(pattern, "fuzzy", (near, near)))
        message, *notes = [*(faults or [message]), *self._values(pattern)]
        self.fail(pattern, message, start, near, notes)

    def absent(self, pattern: Pattern, start: int, end: int) -> bool:
        """Return whether that is a success, which it is not if the pattern could not be searched for."""
        if not self.options.very_verbose and not self._faults(pattern):
            return True
        faults = self._no_match(pattern, "absent", (start, end), _message(pattern, b"excluded string not found", 1))
        if faults:
            self.fail(pattern, faults[0], start, None, faults[1:])
        return not faults

    def misplaced(self, pattern: Pattern, span: Span, previous_end: int, line_starts: list[int]) -> None:
        """`line_starts` has the first lines that begin between the previous match and this one."""
        if pattern.kind == "SAME":
            fault = b"is not on the same line as the previous match"
        elif line_starts:
            fault = b"is not on the line after the previous match"
        else:
            fault = b"is on the same line as previous match"
        message = b"%b-%b: %b" % (pattern.prefix, pattern.kind.encode(), fault)
        self.log.show(pattern.source, "error", message, pattern.start)
        self.log.show(self.input, "note", b"'next' match was here", span[0])
        self.log.show(self.input, "note", b"previous match ended here", previous_end)
        if line_starts and pattern.kind != "SAME":
            self.log.show(self.input, "note", b"non-matching line after previous match is here", line_starts[0])
        if self.options.verbose:
            self._revise("misplaced")
        else:
            self.events.append(Event(pattern, "misplaced", span))
        self.fail(pattern, message, previous_end, span[0], [])

    def show_intended_match(self, pattern: Pattern, start: int, end: int) -> int | None:
        if not (example := pattern.example()):  # An earlier LLVM shows this hint for some inputs and not for others.
            versions.require(self.options.version, versions.SOUND_EMPTY_HINTS, "its hint for a lone substitution")
        near = intended_match(example, self.input.text, start, end) if self.options.guesses else None
        if near is not None:
            self.log.show(self.input, "note", b"possible intended match here", near)
        return near

    def fail(
        self,
        pattern: Pattern,
        message: bytes,
        start: int | None,
        near: int | None,
        notes: list[bytes],
        skipped: int = 0,
    ) -> None:
        """`skipped` counts the bytes between the previous match and `start`."""
        step = {"NEXT": 1, "EMPTY": 1, "SAME": 0}.get(pattern.kind)
        self.log.failures.append(
            CheckFailure(
                self.log.check_line(pattern.source, pattern.start),
                to_text(pattern.name().removesuffix(b"{LITERAL}")),
                to_text(message),
                None if start is None else self.input.line_of(start),
                None if near is None else self.input.line_of(near),
                tuple(map(to_text, notes)),
                None if start is None or step is None else self.input.line_of(start - skipped) + step,
            )
        )

    def _match(self, pattern: Pattern, result: Result, span: Span, message: bytes) -> None:
        notes = [((span[0], span[0]), note) for note in self._values(pattern)]
        notes += [(place, b'captured var "%b"' % name) for place, name in pattern.captures()]
        self.events += [Event(pattern, result, place, note) for place, note in [(span, b""), *notes]]
        if result == "forbidden" or self.options.dump_input == "never":
            self.log.show(pattern.source, "remark" if result == "found" else "error", message, pattern.start)
            for place, note in [(span, b"found here"), *notes]:
                self.log.show(self.input, "note", note, *place)

    def _no_match(self, pattern: Pattern, result: Result, span: Span, message: bytes) -> list[bytes]:
        """Return the messages of the substitutions that failed."""
        faults, values, start = self._faults(pattern), self._values(pattern), span[0]
        for fault in faults:
            fault.moved(pattern.start)
            self.log.show(pattern.source, "error", fault.message, fault.start)
        messages = [fault.message for fault in faults]
        result = "invalid" if faults else result
        self.events.append(Event(pattern, result, span))
        self.events += [Event(pattern, result, (start, start), note) for note in (*messages, *values)]
        if result != "absent" or self.options.dump_input == "never":
            if not faults:
                self.log.show(pattern.source, "remark" if result == "absent" else "error", message, pattern.start)
                self.log.show(self.input, "note", b"scanning from here", start)
            for note in values:
                self.log.show(self.input, "note", note, start)
        return messages

    def _revise(self, result: Result) -> None:
        """Change the result of all the last events that belong to one pattern."""
        for event in reversed(self.events):
            if event.pattern is not self.events[-1].pattern:
                break
            event.result = result

    def _faults(self, pattern: Pattern) -> list[Fault]:
        return [
            fault for _, value in pattern.substitutions(self.variables) if isinstance(value, list) for fault in value
        ]

    def _values(self, pattern: Pattern) -> list[bytes]:
        return [
            b"with %b equal to %b" % (quote(text), self._shown(value))
            for text, value in pattern.substitutions(self.variables)
            if isinstance(value, bytes)
        ]

    def _shown(self, value: bytes) -> bytes:
        if self.options.version < versions.PLAIN_VALUES_IN_NOTES:
            return quote(escape(value))
        return quote(value) + b" (escaped value)" if _UNPRINTABLE.search(value) else b'"%b"' % value


def _message(pattern: Pattern, what: bytes, repetition: int) -> bytes:
    progress = b" (%d out of %d)" % (repetition, pattern.count) if pattern.count > 1 else b""
    return b"%b: %b in input%b" % (pattern.name(), what, progress)
