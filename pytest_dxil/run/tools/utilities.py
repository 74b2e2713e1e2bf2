"""The plain uses of the system's `echo`, `true`, `false` and `env`, and LLVM's `count` and `split-file`."""

from __future__ import annotations

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from pytest_dxil.command import Command, Outcome, failure
from pytest_dxil.run.tools.identity import Declined

COUNT_MARKS = (b"usage: %s <expected line count>", b"invalid count argument")
SPLIT_FILE_MARKS = (b"no part separator was found", b"part name cannot have leading or trailing space")


def echo(command: Command, stdin: bytes) -> Outcome:
    words = command.argv[1:]
    if (words and words[0].startswith("-")) or any("\\" in word for word in words):
        raise Declined("systems differ on options and escapes")
    return Outcome(0, os.fsencode(" ".join(words) + "\n"))


def true_or_false(command: Command, stdin: bytes) -> Outcome:
    if len(command.argv) > 1:
        raise Declined("systems differ on its arguments")
    return Outcome(int(command.name == "false"))


def started_by_env(command: Command) -> Command | None:
    """Return the command to start, or None for a use that only the real `env` knows."""
    argv, env = command.argv[1:], dict(command.env)
    while argv[:1] == ("-u",) and len(argv) > 1:
        env.pop(argv[1], None)
        argv = argv[2:]
    while argv and argv[0].find("=") > 0 and not argv[0].startswith("-"):
        name, _, value = argv[0].partition("=")
        env[name], argv = value, argv[1:]
    return command._starting(argv, env) if argv and not argv[0].startswith(("-", "=")) else None


def count(command: Command, stdin: bytes) -> Outcome:
    program = command.argv[0]
    if len(command.argv) != 2:
        return failure(2, f"usage: {program} <expected line count>")
    number = re.match(r"\s*[-+]?\d+", command.argv[1], re.ASCII)  # With no digit at all it expects 0 lines.
    if number and number[0] != command.argv[1]:
        return failure(2, f"{program}: invalid count argument '{command.argv[1]}'")
    expected, lines = int(number[0]) % (1 << 64) if number else 0, stdin.count(b"\n")
    return Outcome(0) if lines == expected else failure(1, f"Expected {expected} lines, got {lines}.")


@dataclass(slots=True)
class _Part:
    first_line: int
    lines: list[bytes]


def split_file(command: Command, stdin: bytes) -> Outcome:
    options = [arg.lstrip("-") for arg in command.argv[1:] if arg.startswith("-") and arg != "-"]
    operands = [arg for arg in command.argv[1:] if not arg.startswith("-") or arg == "-"]
    if not set(options) <= {"leading-lines", "no-leading-lines"} or len(operands) != 2 or not all(operands):
        raise Declined("only its plain options and two operands are served")
    source, folder = operands[0], os.path.join(command.cwd, operands[1])
    try:
        data = stdin if source == "-" else Path(command.cwd, source).read_bytes()
    except OSError as error:
        return failure(1, f"split-file: error: {source}: {error.strerror}")
    if os.path.exists(folder) and not (os.path.isdir(folder) or os.path.isfile(folder)):
        return failure(1, f"split-file: error: {operands[1]}: output cannot be a special file")
    _remove_if_file_or_empty(folder)
    parts, faults = _split(data, source)
    if faults or not parts:
        return failure(1, "\n".join(faults) or f"split-file: error: {source}: no part separator was found")
    newline = b"\r\n" if re.match(rb"[^\r]*\r\n", data) else b"\n"
    try:
        for name, part in parts.items():
            path = f"{folder}/{name}"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(newline * (part.first_line * ("leading-lines" in options)) + b"".join(part.lines))
    except OSError as error:
        return failure(1, f"split-file: error: {source}: {error.strerror}")
    return Outcome(0)


def _remove_if_file_or_empty(path: str) -> None:
    if os.path.islink(path) or os.path.isfile(path):
        os.remove(path)
    elif os.path.isdir(path) and not os.listdir(path):
        shutil.rmtree(path)


def _split(data: bytes, source: str) -> tuple[dict[str, _Part], list[str]]:
    parts: dict[str, _Part] = {}
    faults: list[str] = []
    part = _Part(0, [])
    for number, line in enumerate(re.findall(rb"[^\n]*\n|[^\n]+", data), 1):
        text = line.removesuffix(b"\r\n") if line.endswith(b"\r\n") else line.removesuffix(b"\n")
        start = 6 if text.startswith(b"//") else 5
        if text[start - 4 : start] != b"--- ":
            part.lines.append(line)
            continue
        name = os.fsdecode(text[start:])
        if not name:
            fault = "empty part name"
        elif text[start:] != text[start:].strip():
            fault = "part name cannot have leading or trailing space"
        elif name in parts:
            fault = f"'{os.fsdecode(text[:start])}{name}' occurs more than once"
        else:
            part = parts[name] = _Part(number, [])
            continue
        faults.append(f"split-file: error: {source}:{number}: {fault}")
    return parts, faults
