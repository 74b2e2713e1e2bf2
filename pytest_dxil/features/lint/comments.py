"""Finds the comments of a file that could be meant as directives, and tells prose from patterns."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import OSA

SUFFIXES = ("NEXT", "SAME", "NOT", "DAG", "LABEL", "EMPTY", "COUNT")

MAX_FILE_BYTES = 64 << 20
"""A larger file is not read."""

_MAX_COMMENT = 400
_SUFFIX = re.compile(r"(?:-(?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+))?(?:\{LITERAL\})?$")
_LEADER = re.compile(
    r"^[ \t]{0,200}([^\w\s]{1,4}|)(?:(?<=\S)[ \t]{1,200})?(?:RUN|[\w-]{0,40}CHECK[\w-]{0,40}) ?:", re.MULTILINE
)
_USUAL_LEADERS = ("//", ";", "#")
_PATTERN_SIGNS = re.compile(r"\{\{|\[\[|^[%@!$.#\"<]|^\w+ = |\b(?:error|warning|note|remark): ")
_ENGLISH = re.compile(
    r"(?<![\w.%@$-])(?:the|this|that|these|is|are|was|be|we|it|its|an|of|to|in|on|for|with|when|which|whether|should|will"
    r"|can|cannot|does|doesn|don|do|has|have|must|only|but|because|lines?|here|above|below|needs?|uses?|tests?)(?![\w.-]\w)",
    re.IGNORECASE,
)
_SWITCHED_OFF = re.compile(
    r"^(?:[xX_]+|NO-?|(?:DONT|SHOULD|WILL)-?)(?:CHECK|RUN)|(?:CHECK|RUN)-?[xX]+\b|^x+[A-Z]|^XX|^COM-"
    r"|(?i:DISABLE|FIXME|TODO|XXX|BROKEN)"
)


class Comment(NamedTuple):
    line: int
    head: str
    """Its first word."""
    rest: str
    alone: bool
    """It starts its line, and with the same characters as the file's directives do."""

    @property
    def text(self) -> str:
        return self.head + self.rest


def read_source(path: str) -> bytes:
    """Return nothing for a file that cannot be read: its test says why."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError:
        return b""
    return data.removeprefix(codecs.BOM_UTF8) if len(data) <= MAX_FILE_BYTES else b""


def find_comments(text: str) -> Iterator[Comment]:
    """Yield at most one for each line."""
    own = set(_LEADER.findall(text))
    leaders = "|".join(map(re.escape, sorted({*own, *_USUAL_LEADERS} - {""})))
    start = rf"(?:{leaders}|^)" if "" in own else rf"(?:{leaders})"
    comment = re.compile(rf"{start}[ \t]{{0,200}}(?P<head>[A-Za-z][\w-]{{0,80}}(?:\{{\w+\}})?)", re.ASCII)
    for number, line in enumerate(text.split("\n"), 1):
        # After an open quote it is part of a string, such as the source that debug metadata embeds.
        if (found := comment.search(line)) and not line.count('"', 0, found.start()) % 2:
            rest = line[found.end() : found.end() + _MAX_COMMENT].rstrip()
            yield Comment(number, found["head"], rest, line[: found.start("head")].strip() in own)


def prefix_of(head: str) -> str:
    """Return a directive's name without a suffix that FileCheck knows."""
    return _SUFFIX.sub("", head, count=1)


def is_surely_pattern(text: str) -> bool:
    return bool(_PATTERN_SIGNS.search(text.strip()))


def is_prose(text: str) -> bool:
    return not is_surely_pattern(text) and len(text.split()) > 2 and bool(_ENGLISH.search(text))


def is_switched_off(head: str) -> bool:
    """Whether the name was spoilt on purpose, as `xCHECK` and `RUN-DISABLED` are."""
    return bool(_SWITCHED_OFF.search(head))


def is_one_slip_from(written: str, meant: str) -> bool:
    """Whether one letter was dropped, added, changed or swapped with its neighbour."""
    return OSA.distance(written, meant) == 1
