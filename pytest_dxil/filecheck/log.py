"""Collects what a run prints on standard error, and its failures as data."""

from __future__ import annotations

from pytest_dxil.filecheck.records import CheckFailure
from pytest_dxil.filecheck.source import Fault, Severity, Source
from pytest_dxil.limits import MAX_OUTPUT_BYTES, LimitExceeded


def to_text(message: bytes) -> str:
    return message.decode(errors="replace")


class Log:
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
