"""Takes apart the pattern of an existing directive, and finds what each part stands for in a line of output.

FileCheck has the last word on whether an edit passes. This only has to be near enough to propose one.
"""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from filecheck.regex import posix_to_python_regex

from pytest_dxil.features.update.document import decode
from pytest_dxil.filecheck.records import Directive

MAX_MATCH_STEPS = 200_000
"""For one pattern against one line. Past it they count as different."""

_BRACKETS = r"\[(?:\[:\w+:\]|(?!\[:\w+:\])[^\]])*\]"
_BLOCK = re.compile(rf"\{{\{{(?P<regex>.*?)\}}\}}|\[\[(?!\[)(?P<variable>(?:\\.|{_BRACKETS}|[^\\\[])*?)\]\]")
_NUMBER = r"-?(?:0x)?[0-9a-fA-F]+"
_ANY_WORD = r"\S+"


@dataclass(frozen=True, slots=True)
class Part:
    kind: Literal["text", "regex", "definition", "use"]
    source: str
    """As it is written."""
    name: str = ""
    regex: str = ""

    def matcher(self, variables: Mapping[str, str]) -> re.Pattern[str]:
        """For a part that is not text. A variable whose value is unknown stands for any word."""
        if self.kind == "use":
            return re.compile(re.escape(variables[self.name]) if self.name in variables else _ANY_WORD)
        return _compile(self.regex)


@functools.lru_cache(maxsize=1024)
def _compile(regex: str) -> re.Pattern[str]:
    # Python's engine can take for ever on a repeated group, which FileCheck's does not.
    if re.search(r"[*+}|].*(?<!\\)\)[*+{]", regex):
        return re.compile(".*")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return re.compile(posix_to_python_regex(regex))
    except (re.error, ValueError, OverflowError, RecursionError):
        return re.compile(".*")


def squeeze(text: str) -> str:
    """Make each run of blanks one space, as FileCheck does."""
    return re.sub(r"[ \t]+", " ", text)


def parse(pattern: str) -> list[Part]:
    parts = []
    done = 0
    for block in _BLOCK.finditer(pattern):
        parts += [Part("text", pattern[done : block.start()]), _block_part(block)]
        done = block.end()
    return [part for part in (*parts, Part("text", pattern[done:])) if part.source]


def _block_part(block: re.Match[str]) -> Part:
    if block["regex"] is not None:
        return Part("regex", block[0], regex=block["regex"])
    if block["variable"].startswith(("#", "@")):
        return Part("regex", block[0], regex=_NUMBER)
    name, colon, regex = block["variable"].partition(":")
    return Part("definition" if colon else "use", block[0], name, regex)


def parts_of(directive: Directive) -> list[Part]:
    text = decode(directive.pattern)
    return [Part("text", text)] if directive.literal else parse(text)


def spans(
    parts: Sequence[Part], line: str, variables: Mapping[str, str], *, whole: bool = False, strict: bool = False
) -> list[tuple[int, int]] | None:
    """Return where each part matches in `line`, whose blanks are squeezed unless `strict`."""
    texts = [(part.source if strict else squeeze(part.source)) if part.kind == "text" else None for part in parts]
    if not all(text in line for text in texts if text):
        return None
    known = {name: variables[name] for name in _used_from_before(parts) if name in variables}
    layers: list[dict[int, int]] = []
    starts = [0] if whole else list(range(len(line) + 1))
    steps = 0
    for index, (part, text) in enumerate(zip(parts, texts, strict=True)):
        if text is not None:
            layer = {start + len(text): start for start in starts if line.startswith(text, start)}
        else:
            matcher = part.matcher(known)
            ends = list(_possible_ends(line, texts[index + 1 :][:1], whole))
            starts = [start for start in starts if matcher.match(line, start)]
            if (steps := steps + len(starts) * len(ends)) > MAX_MATCH_STEPS:
                return None
            # Later starts win, so that earlier parts are greedy; but a match begins as early as it can.
            order = starts if index else starts[::-1]
            layer = {end: at for at in order for end in ends if end >= at and matcher.fullmatch(line, at, end)}
        layers.append(layer)
        starts = sorted(layer)
    if not starts or (whole and starts[-1] != len(line)):
        return None
    found = []
    end = starts[-1]
    for layer in reversed(layers):
        found.append((layer[end], end))
        end = layer[end]
    return found[::-1]


def _used_from_before(parts: Sequence[Part]) -> set[str]:
    defined = {part.name for part in parts if part.kind == "definition"}
    return {part.name for part in parts if part.kind == "use"} - defined


def _possible_ends(line: str, following: Sequence[str | None], whole: bool) -> Iterator[int]:
    if whole and not following:
        yield len(line)
        return
    text = (following[0] if following else None) or ""
    end = line.find(text)
    while end >= 0:
        yield end
        end = line.find(text, end + 1)


def occurs(parts: Sequence[Part], line: str, variables: Mapping[str, str] | None = None) -> bool:
    return spans(parts, squeeze(line), variables or {}) is not None


def sample(parts: Sequence[Part]) -> str:
    """Return a line like those that the pattern matched."""
    return "".join(part.source if part.kind == "text" else "%0" for part in parts)
