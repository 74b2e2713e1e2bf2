"""Finds the functions and the values in LLVM IR as `opt` and DXC print it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_dxil.checks import Value

NAME = r"[-\w$.]+"
DEFINE = re.compile(rf'\s*define\s[^@]*(@(?:{NAME}|"[^"]*"))\s*\(')
"""Group 1 is the function's name, with its `@`."""

_BLOCK = re.compile(rf"({NAME}):|; <label>:(\d+)")
_COMMENT = re.compile(r'(?:[^";]|"[^"]*"?)*')
_TOKEN = re.compile(rf'"[^"]*"|%(?P<local>{NAME})|(?<![\w$.])(?P<sigil>[!#@])(?P<number>\d+)(?![-\w$.])')
_NODE = re.compile(r"(!\d+) = ")


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    """With its `@`, and its quotes if it has any."""
    header: str
    """The `define` line."""
    body: list[str]
    """Up to the closing brace."""
    attributes: str
    """From the `; Function Attrs:` comment above it."""


def functions(ir: str) -> list[Function]:
    """Return the functions that `ir` defines, in order."""
    found = []
    current = None
    previous = ""
    for line in ir.split("\n"):
        if current and line.rstrip() == "}":
            found.append(current)
            current = None
        elif current:
            current.body.append(line)
        elif (match := DEFINE.match(line)) and line.rstrip().endswith("{"):
            attributes = previous.partition("; Function Attrs: ")[2]
            current = Function(match[1], line.strip(), [], attributes.strip())
        previous = line
    return found


def without_comment(line: str) -> str:
    """Drop a line's comment. The `; <label>:N` by which DXC's LLVM starts an unnamed block stays."""
    match = re.match(r"; <label>:\d+", line) or _COMMENT.match(line)
    return match[0].rstrip() if match else line


def metadata_nodes(ir: str) -> dict[str, str]:
    """Map `!N` to the line that defines it, in order."""
    return {match[1]: line for line in ir.split("\n") if (match := _NODE.match(line))}


def reachable_nodes(nodes: dict[str, str], lines: Iterable[str]) -> list[str]:
    """Return the lines of the `nodes` that `lines` refer to, directly or not, in their order."""
    seen = set()
    pending = list(lines)
    while pending:
        for token in _TOKEN.finditer(pending.pop()):
            if token[0] in nodes and token[0] not in seen:
                seen.add(token[0])
                pending.append(nodes[token[0]])
    return [line for node, line in nodes.items() if node in seen]


class ValueFinder:
    """Cuts a module's lines into text and values: locals, blocks, and numbered metadata, attributes and globals.

    Types, named globals and constants, and so DXIL's opcodes, stay text.
    """

    def __init__(self, ir: str) -> None:
        self._types = set(re.findall(rf"^%({NAME}) = type ", ir, re.MULTILINE))
        self._blocks: set[str] = set()

    def enter(self, function: Function) -> None:
        """Say which function the next lines are from."""
        self._blocks = {match[1] or match[2] for line in function.body if (match := _BLOCK.match(line))}

    def pieces(self, line: str) -> list[str | Value]:
        """Cut up a line that has no comment."""
        if block := _BLOCK.fullmatch(line):
            return [_block(block[1]), ":"] if block[1] else ["; <label>:", _block(block[2])]
        pieces: list[str | Value] = []
        done = 0
        for token in _TOKEN.finditer(line):
            if found := self._value(token):
                pieces += [line[done : token.start()], *found]
                done = token.end()
        return [piece for piece in (*pieces, line[done:]) if piece]

    def _value(self, token: re.Match[str]) -> list[str | Value]:
        local, sigil, number = token.group("local", "sigil", "number")
        if local in self._blocks:
            return ["%", _block(local)]
        if local and local not in self._types:
            return [Value(token[0], "%[^ ,)]+", f"TMP{local}" if local.isdigit() else local.upper())]
        if sigil == "!":
            return [Value(token[0], "![0-9]+", f"META{number}", shared=True)]
        if sigil:
            return [sigil, Value(number, "[0-9]+", ("ATTR" if sigil == "#" else "GLOB") + number, sigil, shared=True)]
        return []


def _block(name: str) -> Value:
    return Value(name, "[^ ,:]+", f"BB{name}" if name.isdigit() else name.upper())
