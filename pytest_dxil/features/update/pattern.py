"""Takes apart the pattern of an existing directive, and finds what each part stands for in a line of output.

FileCheck has the last word on whether an edit passes. This only has to be near enough to propose one.
"""

from __future__ import annotations

import functools
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_dxil.checks import Value
from pytest_dxil.checks.render import Pieces, substitute
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.draft import decode
from pytest_dxil.filecheck.records import Directive

MAX_MATCH_STEPS = 200_000
"""For one pattern against one line. Past it they count as different."""

_BRACKETS = r"\[(?:\[:\w+:\]|(?!\[:\w+:\])[^\]])*\]"
_BLOCK = re.compile(rf"\{{\{{(?P<regex>.*?)\}}\}}|\[\[(?!\[)(?P<variable>(?:\\.|{_BRACKETS}|[^\\\[])*?)\]\]")
_NUMBER = r"-?(?:0x)?[0-9a-fA-F]+"
_ANY_WORD = r"\S+"
_OWN_LINE = re.compile(r"\[\[#? *@LINE *(?:([-+]) *(\d{1,9}) *)?\]\]")
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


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

    @property
    def ends_line(self) -> bool:
        return self.regex.endswith("$") and not self.regex.endswith("\\$") and "|" not in self.regex


@functools.lru_cache(maxsize=1024)
def _compile(regex: str) -> re.Pattern[str]:
    # Python's engine can take for ever on a repeated group, which FileCheck's does not.
    if re.search(r"[*+}|].*(?<!\\)\)[*+{]", regex):
        return re.compile(".*")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return re.compile(re.sub(r"\[:(\w+):\]", lambda name: _CLASSES.get(name[1], " -~"), regex))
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
    if directive.literal:
        return [Part("text", text)]
    return [_with_line(part, directive.line) for part in parse(text)]


def _with_line(part: Part, line: int) -> Part:
    found = _OWN_LINE.fullmatch(part.source)
    return Part("regex", part.source, regex=str(line + int("".join(found.groups("")) or 0))) if found else part


def spans(
    parts: Sequence[Part],
    line: str,
    variables: Mapping[str, str],
    *,
    whole: bool = False,
    strict: bool = False,
    column: int = 0,
) -> list[tuple[int, int]] | None:
    """Return where each part matches in `line` from `column` on. Its blanks are squeezed unless `strict`."""
    texts = [(part.source if strict else squeeze(part.source)) if part.kind == "text" else None for part in parts]
    if not all(text in line for text in texts if text):
        return None
    known = {name: variables[name] for name in _used_from_before(parts) if name in variables}
    layers: list[dict[int, int]] = []
    origins = {at: at for at in ([column] if whole else _possible_ends(line, texts[:1], False, column))}
    """For each place where the parts so far can end, where the earliest such match begins."""
    steps = 0
    for index, (part, text) in enumerate(zip(parts, texts, strict=True)):
        if text is not None:
            layer = {start + len(text): start for start in origins if line.startswith(text, start)}
        else:
            matcher = part.matcher(known)
            ends = [len(line)] if part.ends_line else list(_possible_ends(line, texts[index + 1 :][:1], whole))
            # The last one wins: a match begins as early as it can, and then its earlier parts are greedy.
            starts = sorted((at for at in origins if matcher.match(line, at)), key=lambda at: (-origins[at], at))
            if (steps := steps + len(starts) * len(ends)) > MAX_MATCH_STEPS:
                return None
            layer = _latest_starts(matcher, line, starts, ends)
        layers.append(layer)
        origins = {end: origins[start] for end, start in layer.items()}
    if not origins or (whole and len(line) not in origins):
        return None
    found = []
    end = len(line) if whole else max(origins, key=lambda end: (-origins[end], end))
    for layer in reversed(layers):
        found.append((layer[end], end))
        end = layer[end]
    return found[::-1]


def _latest_starts(matcher: re.Pattern[str], line: str, starts: Sequence[int], ends: Iterable[int]) -> dict[int, int]:
    found = {}
    for end in ends:
        for start in reversed(starts):
            if start <= end and matcher.fullmatch(line, start, end):
                found[end] = start
                break
    return found


def _used_from_before(parts: Sequence[Part]) -> set[str]:
    defined = {part.name for part in parts if part.kind == "definition"}
    return {part.name for part in parts if part.kind == "use"} - defined


def _possible_ends(line: str, following: Sequence[str | None], whole: bool, column: int = 0) -> Iterator[int]:
    if whole and not following:
        yield len(line)
        return
    text = (following[0] if following else None) or ""
    end = line.find(text, column)
    while end >= 0:
        yield end
        end = line.find(text, end + 1)


def occurs(parts: Sequence[Part], line: str, variables: Mapping[str, str] | None = None) -> bool:
    return spans(parts, squeeze(line), variables or {}) is not None


def sample(parts: Sequence[Part]) -> str:
    """Return a line like those that the pattern matched."""
    return "".join(part.source if part.kind == "text" else "%0" for part in parts)


def refuse_excluded_text(exclusions: Iterable[Directive], dropped: Sequence[str], added: Sequence[str]) -> None:
    """A CHECK-NOT looks only between matches, so a new check of the text that it forbids would disarm it."""
    for exclusion in exclusions:
        parts = parts_of(exclusion)
        forbidden = [line for line in added if occurs(parts, line)]
        if len(forbidden) > sum(occurs(parts, line) for line in dropped):
            directive = f"{exclusion.prefix}-NOT" if exclusion.line else "--implicit-check-not"
            cause = f"{directive} forbids {decode(exclusion.pattern)!r}, and the output has {forbidden[0].strip()!r}"
            raise InputError(cause, line=exclusion.line or None)


def without_folders(piece: str | Value, folders: Sequence[str]) -> Pieces:
    """A path of this machine would fail the test on every other."""
    if not isinstance(piece, str) or not any(folder in piece for folder in folders):
        return [piece]
    any_folder = re.compile("|".join(map(re.escape, sorted(folders, key=len, reverse=True))))
    return substitute([piece], any_folder, lambda match: [Value(match[0], ".*")])
