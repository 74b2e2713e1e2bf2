"""Writes text and values as a FileCheck pattern that LLVM's FileCheck and DXC's older one read alike."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence

from pytest_dxil.checks import Value

Pieces = list[str | Value]

LIT_KEYWORDS = ("RUN", "XFAIL", "REQUIRES", "UNSUPPORTED", "ALLOW_RETRIES", "DEFINE")
"""lit obeys these before a colon anywhere in a line, even at the end of a longer word."""

_UNWRITABLE = r"[\x00-\x08\x0a-\x1f\x7f\udc80-\udcff]"
_SUFFIX = r"(?:-(?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+))*(?:\{[A-Z, ]*\})?"


LINE_START, LINE_END, WORD_END = Value("", "^"), Value("", "$"), Value("", " ")
"""A pattern matches part of a line. These keep `ret i32 1` from passing on `ret i32 10`."""


class Verbatim(Value):
    """A value whose `regex` is a whole block, such as `[[#0x10]]`."""


def wildcard(value: Value) -> str:
    """Return the pattern for a value that gets no variable."""
    return value.regex if isinstance(value, Verbatim) else "{{" + value.regex + "}}"


@functools.cache
def _hazards(prefixes: tuple[str, ...]) -> re.Pattern[str]:
    directives = "|".join(map(re.escape, ("CHECK", *prefixes)))
    words = "|".join((*LIT_KEYWORDS, "UTC_ARGS", "pytest-dxil-checks", rf"(?<![\w-])(?:{directives}){_SUFFIX}"))
    return re.compile(
        rf"(?P<word>{words}):|(?P<end>END)\.(?=\s*$)|(?P<byte>{_UNWRITABLE})|\{{\{{+|\[\[+"
        # MLIR's tools would split the input here, and `-verify` would expect a diagnostic.
        r"|(?P<dash>// (?=-----)|expected(?=-(?:error|warning|note|remark|no-diag)))-"
        # A lone bracket would join the `{{` that the next hazard is written with.
        rf"|\{{(?=\[\[|{_UNWRITABLE})"
    )


def _defuse(match: re.Match[str]) -> str:
    if match["word"]:
        return match["word"] + "{{:}}"
    if match["dash"]:
        return match["dash"] + "{{-}}"
    if match["end"]:
        return r"END{{\.}}"
    return "{{.}}" if match["byte"] else _as_regex(match[0])


def _as_regex(brackets: str) -> str:
    return "{{" + "".join("\\" + bracket for bracket in brackets) + "}}"


def escape(text: str, prefixes: Sequence[str] = (), following: str = "") -> str:
    """Return a pattern for `text` in which neither lit nor FileCheck, given `prefixes`, sees any syntax.

    `following` is the pattern that will come right after it. Undecodable bytes are surrogate escapes.
    """
    pattern = _hazards(tuple(prefixes)).sub(_defuse, text)
    if pattern.endswith("[") and following.startswith("["):
        pattern, following = pattern[:-1], _as_regex("[")
        return (pattern[:-1] + _as_regex("{") if pattern.endswith("{") else pattern) + following
    if pattern.endswith("{") and following.startswith("{"):
        return pattern[:-1] + _as_regex("{")
    return pattern


def render(
    pieces: Iterable[str | Value], spell: Callable[[Value], str], prefixes: Sequence[str] = (), following: str = ""
) -> str:
    """Return the pattern for one line. `spell` gives the pattern of each value, and is called from left to right."""
    parts: list[str] = []
    text = ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
        else:
            spelt = spell(piece)
            parts += [escape(text, prefixes, spelt), spelt]
            text = ""
    return "".join(parts) + escape(text, prefixes, following)


def substitute(
    pieces: Iterable[str | Value], regex: re.Pattern[str], make: Callable[[re.Match[str]], Pieces]
) -> Pieces:
    """Replace each match in the text among `pieces`."""
    result: Pieces = []
    for piece in pieces:
        if not isinstance(piece, str):
            result.append(piece)
            continue
        done = 0
        for match in regex.finditer(piece):
            result += [piece[done : match.start()], *make(match)]
            done = match.end()
        result.append(piece[done:])
    return [piece for piece in result if piece]
