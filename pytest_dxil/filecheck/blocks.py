"""Splits a pattern into literal text, `{{regex}}` blocks and `[[variable]]` blocks, and reads a single block."""

from __future__ import annotations

import functools
import re
from typing import Literal, NamedTuple

from pytest_dxil.filecheck.regex.brackets import RegexError
from pytest_dxil.filecheck.regex.syntax import count_groups
from pytest_dxil.filecheck.source import Fault
from pytest_dxil.filecheck.variables import read_name

# A variable block with deeper brackets than this, or with no end, is left as a bare opener.
_BODY = rb"[^][\\]*(?:(?:\\.|\[[^][\\]*\])[^][\\]*)*\]\]"
_BLOCK = {
    False: re.compile(rb"(\{\{(?:.*?\}\})?|\[\[(?!\[)(?:%b)?)" % _BODY, re.DOTALL),
    True: re.compile(rb"(\{\{(?:.*?\}\})?|\[\[(?:%b)?)" % _BODY, re.DOTALL),
}
_BRACKET = re.compile(rb"\\.|[][]", re.DOTALL)
_OLD_NAME = re.compile(rb"@[\w+-]*|\w*")


class Block(NamedTuple):
    kind: Literal["regex", "use", "definition", "number", "line"]
    name: bytes = b""
    regex: bytes = b""
    groups: int = 0


def split(text: bytes, old: bool) -> list[bytes]:
    """Return literal text and blocks in turn. A block with a faulty end takes the rest of the text."""
    parts: list[bytes] = _BLOCK[old].split(text)
    if b"[[" not in parts:
        return parts
    parts, done = [], 0
    while block := _BLOCK[old].search(text, done):
        end = block.end()
        if block[0] == b"[[":
            end = _closing_bracket(text, end)
            end = end + 2 if text.startswith(b"]]", end) else len(text)
        parts += text[done : block.start()], text[block.start() : end]
        done = end
    return [*parts, text[done:]]


def _closing_bracket(text: bytes, start: int) -> int:
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += (bracket[0] == b"[") - (bracket[0] == b"]")
        if depth < 0:
            return bracket.start()
    return len(text)


@functools.lru_cache(8192)
def read_block(text: bytes, old: bool) -> Block:
    """The offsets of a fault count from the block's start."""
    if text.startswith(b"{{"):
        if len(text) == 2:
            raise Fault(b"found start of regex string with no end '}}'", 0)
        return Block("regex", b"", text[2:-2], checked_groups(text[2:-2], 2))
    end = _closing_bracket(text, 2)
    if end == len(text):
        raise Fault(
            b"%b, no ]] found" % (b"invalid named regex reference" if old else b"Invalid substitution block"), 0
        )
    if not text.startswith(b"]]", end):
        raise Fault(b'missing closing "]" for regex variable', end, exit_code=1)
    name, colon, regex = text[2:end].partition(b":")
    if old:
        _check_old_name(name, bool(colon))
    elif name.startswith(b"#"):
        return Block("number")
    else:
        _check_name(text, name, bool(colon))
    if not colon:
        return Block("line" if name.startswith(b"@") else "use", name)
    groups = checked_groups(regex, len(name) + 3) if regex or old else 0
    return Block("definition", name, b"(%b)" % regex, groups + 1)


def checked_groups(regex: bytes, offset: int) -> int:
    try:
        return count_groups(regex)
    except RegexError as error:
        raise Fault(b"invalid regex: " + str(error).encode(), offset) from None


def _check_name(text: bytes, written: bytes, is_definition: bool) -> None:
    if blank := re.search(rb"[ \t]", written):
        raise Fault(b"unexpected whitespace", 2 + blank.start())
    try:
        name = read_name(text, 2, len(text) - 2)
    except Fault as fault:
        raise fault.spaced() from None
    if is_definition and (name != written or name.startswith(b"@")):
        raise Fault(b"invalid name in string variable definition", 2)
    if name != written and not name.startswith(b"@"):
        raise Fault(b"invalid name in string variable use", 2)


def _check_old_name(name: bytes, is_definition: bool) -> None:
    if not name:
        raise Fault(b"invalid name in named regex: empty name", 2)
    if is_definition and name.startswith(b"@"):
        raise Fault(b"invalid name in named regex definition", 2)
    valid = len(_OLD_NAME.findall(name)[0])
    if valid < len(name) or name[:1].isdigit():
        raise Fault(b"invalid name in named regex", 2 + valid % len(name))
