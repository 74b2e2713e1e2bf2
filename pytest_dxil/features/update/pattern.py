"""Takes apart the pattern of an existing directive, and finds what each part stands for in a line of output.

The port's own regex engine matches the parts. A run of FileCheck has the last word on whether an edit passes.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_dxil.checks import Value
from pytest_dxil.checks.render import Pieces, substitute
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.draft import decode, encode
from pytest_dxil.filecheck import templates
from pytest_dxil.filecheck.bounds import Budget
from pytest_dxil.filecheck.records import Directive
from pytest_dxil.filecheck.regex.shape import Haystack, shape_of
from pytest_dxil.filecheck.regex.syntax import RegexError, count_groups, parse_around_slots
from pytest_dxil.filecheck.regex.tree import Items
from pytest_dxil.filecheck.regex.window import Window

_NUMBER = r"-?(0x)?[0-9a-fA-F]+"
_ANY_WORD = "[^ \t]+"
_PYTHON_SYNTAX = re.compile(r"\[\^?(?:\\.|\[:\w+:\]|[^\]\\])*\]|\\.|\(\?:|[*+]\?")
_SHORTHANDS = {r"\d": "0-9", r"\w": "a-zA-Z0-9_", r"\s": " \t"}
_OWN_LINE = re.compile(r"\[\[#? *@LINE *(?:([-+]) *(\d{1,9}) *)?\]\]")


@dataclass(frozen=True, slots=True)
class Part:
    kind: Literal["text", "regex", "definition", "use"]
    source: str
    """As it is written."""
    name: str = ""
    regex: str = ""
    """In FileCheck's syntax. A use stands for any word while its variable's value is unknown."""

    def ends(self, line: str, start: int, variables: Mapping[str, str]) -> list[int]:
        """Return each place where a part that is not text can end, if it begins at `start`. The farthest is first."""
        if self.kind == "use" and self.name in variables:
            return [start + len(variables[self.name])] if line.startswith(variables[self.name], start) else []
        window = _window(line)
        window.budget = Budget(None)
        bits = f"{window.ends(_items(self.regex), 1 << start) >> start:b}"
        return [end for end, bit in zip(itertools.count(start + len(bits) - 1, -1), bits) if bit == "1"]


@functools.lru_cache(maxsize=1)  # A search asks about one line many times.
def _window(line: str) -> Window:
    return Window(_as_bytes(line), b"\n", False, [b"", b""], Budget(None))


def _as_bytes(text: str) -> bytes:
    """Return one byte for each character, so that the port's offsets are also those of the text."""
    if text.isascii():
        return text.encode()
    return bytes(code if code < 128 else 128 + code % 128 for code in map(ord, text))


@functools.lru_cache(maxsize=1024)
def _as_group(regex: str) -> bytes:
    """Return the regex in parentheses. One that is not valid stands for any text."""
    try:
        count_groups(group := b"(%b)" % _as_bytes(_PYTHON_SYNTAX.sub(_in_posix, regex)))
    except RegexError:
        return b"(.*)"
    return group


def _in_posix(found: re.Match[str]) -> str:
    """Translate a token of the `filecheck` package's regexes, which are Python's."""
    token = found[0]
    if token.startswith("["):
        return "." if r"\]" in token[:-1] else re.sub(r"\\[dws]", lambda each: "\\" + _SHORTHANDS[each[0]], token)
    if members := _SHORTHANDS.get(token.lower()):
        return f"[^{members}]" if token.isupper() else f"[{members}]"
    return {"(?:": "(", "*?": "*", "+?": "+", r"\b": ""}.get(token, token)


@functools.lru_cache(maxsize=1024)
def _items(regex: str) -> Items:
    return parse_around_slots([_as_group(regex)], False)[0]


def squeeze(text: str) -> str:
    """Make each run of blanks one space, as FileCheck does."""
    return re.sub(r"[ \t]+", " ", text)


def parse(pattern: str) -> list[Part]:
    pieces = map(decode, templates.split(encode(pattern), old=False))
    return [_block(piece) if at % 2 else Part("text", piece) for at, piece in enumerate(pieces) if piece]


def _block(source: str) -> Part:
    if source.startswith("{{"):
        return Part("regex", source, regex=source[2:-2])
    if source.startswith(("[[#", "[[@")):
        return Part("regex", source, regex=_NUMBER)
    name, colon, regex = source[2:-2].partition(":")
    return Part("definition", source, name, regex) if colon else Part("use", source, name, _ANY_WORD)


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
    defined = {part.name for part in parts if part.kind == "definition"}
    texts = [_text_of(part, {} if part.name in defined else variables, strict) for part in parts]
    if not all(text in line for text in texts if text):
        return None
    groups = [_as_group(part.regex) for part, text in zip(parts, texts, strict=True) if text is None]
    literals = "".join("\n" if text is None else text for text in texts)
    shape = shape_of((b"^", *groups, b"$") if whole else tuple(groups), False, False)
    haystack = Haystack(_as_bytes(line), False, Budget(None))
    if not (found := shape.search(haystack, _as_bytes(f"\n{literals}\n" if whole else literals), column, len(line))):
        return None
    matched, shift = found
    numbers = itertools.accumulate(map(count_groups, groups), initial=1)
    bounds = [matched[0][0] + shift]
    for text in texts:
        bounds.append(matched[next(numbers)][1] + shift if text is None else bounds[-1] + len(text))
    return list(itertools.pairwise(bounds))


def _text_of(part: Part, variables: Mapping[str, str], strict: bool) -> str | None:
    """Return the only text that a part matches, or None if it may match others."""
    if part.kind == "text":
        return part.source if strict else squeeze(part.source)
    return variables.get(part.name) if part.kind == "use" else None


def occurs(parts: Sequence[Part], line: str, variables: Mapping[str, str] | None = None) -> bool:
    return spans(parts, squeeze(line), variables or {}) is not None


def sample(parts: Sequence[Part]) -> str:
    """Return a line like those that the pattern matched."""
    return "".join(part.source if part.kind == "text" else "%0" for part in parts)


def refuse_excluded_text(exclusions: Iterable[Directive], dropped: Sequence[str], added: Sequence[str]) -> None:
    """Refuse a new check of text that a CHECK-NOT forbids. That looks only between matches, so it would be disarmed."""
    for exclusion in exclusions:
        parts = parts_of(exclusion)
        forbidden = [line for line in added if occurs(parts, line)]
        if len(forbidden) > sum(occurs(parts, line) for line in dropped):
            directive = f"{exclusion.prefix}-NOT" if exclusion.line else "--implicit-check-not"
            cause = f"{directive} forbids {decode(exclusion.pattern)!r}, and the output has {forbidden[0].strip()!r}"
            raise InputError(cause, line=exclusion.line or None)


def without_folders(piece: str | Value, folders: Sequence[str]) -> Pieces:
    """Put a wildcard for each path of this machine, which would fail the test on every other."""
    if not isinstance(piece, str) or not any(folder in piece for folder in folders):
        return [piece]
    any_folder = re.compile("|".join(map(re.escape, sorted(folders, key=len, reverse=True))))
    return substitute([piece], any_folder, lambda match: [Value(match[0], ".*")])
