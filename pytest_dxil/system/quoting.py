"""Splits a command line, and joins words into one: for a person to paste, or for Windows to start."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN = r"\w\\/:.=+\-"
# PowerShell cuts a bare word such as `-cpytest.ini` in two.
_NEEDS_QUOTES = re.compile(rf"^$|[^{_PLAIN}]|^-(?!-).*[.:]")
# A run of special characters. Or nothing, after a `$`, a `%` or the dash of a short option.
_QUOTED_PART = re.compile(rf"\\*[^{_PLAIN}$%]+|(?:(?<=[$%])|(?<=^-)(?!-))(?=.)")


def to_paste(words: Iterable[str]) -> str:
    """Return the command as the user's shell takes it. On Windows that is cmd.exe and PowerShell alike."""
    return to_paste_on_windows(words) if sys.platform == "win32" else shlex.join(words)


def to_paste_on_windows(words: Iterable[str]) -> str:
    return " ".join(_pasted_word(word, is_program=not index) for index, word in enumerate(words))


def windows_command_line(argv: Iterable[str]) -> str:
    """Return the one string from which a Windows program gets these arguments.

    It is lit's. `subprocess` leaves `[`, `;` and quotes bare, which the Unix tools that come with Git would expand.
    """
    return " ".join(_quoted(word, r"\"") if re.search(r'^$|[ \t"[;]', word) else word for word in argv)


def split_words(command: str) -> list[str]:
    """Split as a shell does, or raise ValueError. On Windows a backslash belongs to a path, and escapes nothing."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = "" if sys.platform == "win32" else "\\"
    return list(lexer)


def _pasted_word(word: str, is_program: bool) -> str:
    if not _NEEDS_QUOTES.search(word):
        return word
    # Both shells expand `%name%` or `$name` even in quotes, unless a quote comes before the name. And for PowerShell, a
    # line that starts with a quote is a string. So these words get quotes around their special characters only.
    if (is_program or re.search(r"[$%]", word)) and re.match(rf"[{_PLAIN}$%]", word):
        return _QUOTED_PART.sub(lambda part: _in_quotes(part[0]), word)
    return _in_quotes(word)


def _in_quotes(text: str) -> str:
    """No spelling of these two suits both shells. This one is PowerShell's, and cmd.exe passes the extra ` on."""
    return _quoted(re.sub(r"[`$]", r"`\g<0>", text), '""')


def _quoted(text: str, quote: str) -> str:
    """A backslash is special only before a quote, and is doubled there."""
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", text).replace('"', quote) + '"'
