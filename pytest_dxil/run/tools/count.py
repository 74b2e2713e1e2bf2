"""LLVM's `count`."""

from __future__ import annotations

import re

from pytest_dxil.command import Command, Outcome, failure

MARKS = (b"usage: %s <expected line count>", b"invalid count argument")


def serve(command: Command, stdin: bytes) -> Outcome:
    program = command.argv[0]
    if len(command.argv) != 2:
        return failure(2, f"usage: {program} <expected line count>")
    number = re.match(r"\s*[-+]?\d+", command.argv[1], re.ASCII)  # With no digit at all it expects 0 lines.
    if number and number[0] != command.argv[1]:
        return failure(2, f"{program}: invalid count argument '{command.argv[1]}'")
    expected, lines = int(number[0]) % (1 << 64) if number else 0, stdin.count(b"\n")
    return Outcome(0) if lines == expected else failure(1, f"Expected {expected} lines, got {lines}.")
