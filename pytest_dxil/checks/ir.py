"""The names, comments and metadata in lines of LLVM IR, as `opt` and DXC print it."""

from __future__ import annotations

import re
from collections.abc import Iterable

STRING = r'"[^"]*"'
NAME = r"[-\w$.]+"
ANY_NAME = rf"(?:{NAME}|{STRING})"
DEFINE = re.compile(rf"\s*define\s[^@]*(@{ANY_NAME})\s*\(")
"""Group 1 is the function's name, with its `@`."""
TOKEN = re.compile(rf"{STRING}|%(?P<local>{NAME})|(?<![\w$.])(?P<sigil>[!#@])(?P<number>\d+)(?![-\w$.])")

_COMMENT = re.compile(r'; <label>:\d+|(?:[^";]+|"[^"]*"?)*')
_NODE = re.compile(r"(!\d+) = ")
_SYMBOL = re.compile(rf"{STRING}|(@{ANY_NAME})")


def without_comment(line: str) -> str:
    """Drop a line's comment. The `; <label>:N` by which DXC's LLVM starts an unnamed block stays."""
    code = ";" in line and _COMMENT.match(line)
    return (code[0] if code else line).rstrip()


def symbol_of(line: str) -> str:
    """Return the first `@name` of a line, or nothing."""
    return next(filter(None, _SYMBOL.findall(line)), "")


def type_names(ir: str) -> set[str]:
    """Return the named types, with their `%`. They look just like values."""
    return set(re.findall(rf"^(%{NAME}) = type ", ir, re.MULTILINE))


def metadata_nodes(ir: str) -> dict[str, str]:
    """Map `!N` to the line that defines it, in order."""
    return {match[1]: line for line in ir.split("\n") if (match := _NODE.match(line))}


def reachable_nodes(nodes: dict[str, str], lines: Iterable[str]) -> list[str]:
    """Return the lines of the `nodes` that `lines` refer to, directly or not, in their order."""
    seen = set()
    pending = list(lines)
    while pending:
        for token in TOKEN.finditer(pending.pop()):
            if token[0] in nodes and token[0] not in seen:
                seen.add(token[0])
                pending.append(nodes[token[0]])
    return [line for node, line in nodes.items() if node in seen]
