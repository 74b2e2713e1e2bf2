"""Splits FILECHECK_OPTS and response files into words."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence

from pytest_dxil.limits import LimitExceeded

_QUOTED = r"""\\(.)|"((?:\\.|[^"])*)"?|'((?:\\.|[^'])*)'?"""
_WORD = re.compile(rf"(?:{_QUOTED}|[^ \t\r\n])+", re.DOTALL)
_MAX_RESPONSE_NESTING = 20


def split_words(text: str) -> list[str]:
    """Split FILECHECK_OPTS or a response file. Unlike in a shell, a backslash escapes within single quotes too."""

    def unquote(quoted: re.Match[str]) -> str:
        return quoted[1] or re.sub(r"(?s)\\(.)", r"\1", quoted[2] or quoted[3] or "")

    return [word for found in _WORD.finditer(text) if (word := re.sub(_QUOTED, unquote, found[0], flags=re.DOTALL))]


def expand_response_files(argv: Sequence[str], read: Callable[[str], bytes], depth: int = 0) -> Iterator[str]:
    for word in argv:
        if not word.startswith("@"):
            yield word
            continue
        if depth > _MAX_RESPONSE_NESTING:
            raise LimitExceeded(f"{word[1:]}: response files name each other more than {_MAX_RESPONSE_NESTING} deep")
        try:
            text = read(word[1:]).removeprefix(codecs.BOM_UTF8)
        except OSError:
            yield word
            continue
        is_wide = text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell's `>` writes.
        words = split_words(text.decode("utf-16", "replace") if is_wide else os.fsdecode(text))
        yield from expand_response_files(words, read, depth + 1)
