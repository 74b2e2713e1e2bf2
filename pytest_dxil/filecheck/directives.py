"""Finds the directives of a check file."""

from __future__ import annotations

import os
import re
import string
from collections.abc import Sequence

from pytest_dxil.filecheck.records import Dialect, Directive
from pytest_dxil.filecheck.source import Fault

_WORD_BYTES = frozenset((string.ascii_letters + string.digits + "_-").encode())
_WORD = re.compile(rb"[\w-]*")
_PATTERN = rb"[ \t]*(?P<pattern>[^\n\r]*)"
_MODIFIERS = rb"(?:\{\s*LITERAL\s*(?:,\s*LITERAL\s*)*\})?"
_SUFFIX = re.compile(
    rb"(?P<suffix>(?:[-_](?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-0*[1-9][0-9]{0,9}))?" + _MODIFIERS + rb"):" + _PATTERN
)
_OLD_SUFFIX = re.compile(rb"(?P<suffix>(?:-(?:NEXT|SAME|NOT|DAG|LABEL))?):" + _PATTERN)
_COMMENT = re.compile(rb":[^\n\r]*")
_BAD_SUFFIX = re.compile(
    rb"[-_](?:COUNT-(?P<count>-?[0-9]+)?|(?=(?:DAG|NEXT|SAME|EMPTY)-NOT:|NOT-(?:DAG|NEXT|SAME|EMPTY):))"
)
_KINDS = {b"": "PLAIN"} | {b"-" + kind.encode(): kind for kind in ("NEXT", "SAME", "NOT", "DAG", "LABEL", "EMPTY")}
_MAX_COUNT = 2**31 - 1


class _Malformed(Fault):
    def __init__(self, message: bytes, start: int, prefix_start: int, prefix: bytes) -> None:
        super().__init__(message, start)
        self.prefix_start = prefix_start
        self.prefix = prefix


Scanned = tuple[int, bytes, str, int, bool, re.Match[bytes]] | _Malformed
"""The prefix's offset, the prefix, the kind, the count, whether it is literal, and the match of all that follows the
prefix, with the groups `suffix` and `pattern`. Or else the fault of a malformed directive."""


def scan(
    text: bytes, prefixes: Sequence[bytes], comment_prefixes: Sequence[bytes], old: bool
) -> tuple[list[Scanned], int]:
    """Return the directives, and the offset after the last word or line that held a prefix. `old` is DXC's dialect."""
    match_suffix = (_OLD_SUFFIX if old else _SUFFIX).match
    places = _places(text, [*prefixes, *comment_prefixes])
    found: list[Scanned] = []
    at = done = 0
    for at in sorted(places):
        if at < done or (at and text[at - 1] in _WORD_BYTES):
            continue
        prefix = places[at]
        if prefix in comment_prefixes:
            if comment := _COMMENT.match(text, at + len(prefix)):
                done = comment.end()
        elif match := match_suffix(text, at + len(prefix)):
            done = match.end()
            kind = _KINDS.get(match[1])
            found.append((at, prefix, kind, 1, False, match) if kind else _unusual(text, at, prefix, match))
        elif not old and (fault := _malformed(text, at, prefix)):
            found.append(fault)
    if places and at >= done:
        done = next(_WORD.finditer(text, at)).end()
    return found, done


def _places(text: bytes, prefixes: list[bytes]) -> dict[int, bytes]:
    """Return the longest prefix at each offset. A regex for each set of prefixes would cost more to compile."""
    places = {}
    find = text.find
    for prefix in sorted(prefixes, key=len):
        at = find(prefix)
        while at >= 0:
            places[at] = prefix
            at = find(prefix, at + 1)
    return places


def _unusual(text: bytes, at: int, prefix: bytes, match: re.Match[bytes]) -> Scanned:
    suffix, brace, _ = match["suffix"].partition(b"{")
    if fault := _malformed(text, at, prefix):
        return fault
    if suffix.startswith(b"_"):
        return _Malformed(b"misspelled directive '%b%b:'" % (prefix, match["suffix"]), at, at, prefix)
    if suffix in _KINDS:
        return at, prefix, _KINDS[suffix], 1, bool(brace), match
    return at, prefix, "COUNT", int(suffix.removeprefix(b"-COUNT-").lstrip(b"0")), bool(brace), match


def _malformed(text: bytes, at: int, prefix: bytes) -> _Malformed | None:
    bad = _BAD_SUFFIX.match(text, at + len(prefix))
    if not bad:
        return None
    end = bad.end()
    if bad["count"]:
        count = int(bad["count"].lstrip(b"0")[:40] or b"0")
        if 0 < count <= _MAX_COUNT and text.startswith((b":", b"{"), end):
            return None
        if not -(2**63) <= count < 2**63:
            end = bad.start("count")
    if bad[0].startswith(b"_"):
        return _Malformed(b"misspelled directive '%b'" % text[at:end], at, at, prefix)
    message = b"invalid count in -COUNT specification" if b"COUNT" in bad[0] else b"unsupported -NOT combo"
    return _Malformed(b"%b on prefix '%b'" % (message, prefix), end if end < len(text) else bad.start(), at, prefix)


def list_directives(
    text: bytes,
    prefixes: Sequence[str],
    *,
    dialect: Dialect = "llvm",
    comment_prefixes: Sequence[str] = ("COM", "RUN"),
) -> list[Directive]:
    """Return the directives that FileCheck would read with these prefixes, without parsing their patterns."""
    old = dialect != "llvm"
    checks = [os.fsencode(prefix) for prefix in prefixes if prefix]
    comments = [] if old else [os.fsencode(prefix) for prefix in comment_prefixes if prefix and prefix not in prefixes]
    directives = []
    line, counted = 1, 0
    for found in scan(text, checks, comments, old)[0]:
        if isinstance(found, Fault):
            at, prefix, kind, count, literal, pattern = found.prefix_start, found.prefix, "BAD", 1, False, b""
        else:
            at, prefix, kind, count, literal, match = found
            pattern = match["pattern"].rstrip(b" \t")
        line += text.count(b"\n", counted, at)
        counted = at
        column = at - text.rfind(b"\n", 0, at)
        directives.append(Directive(line, column, os.fsdecode(prefix), kind, pattern, count, literal))
    return directives
