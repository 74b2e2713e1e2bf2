"""Makes a tool's bytes and a file's path fit to show."""

from __future__ import annotations

import os
import re

_WIDTH = 200
_PLAIN = bytes(range(0x20, 0x7F))
_CONTROL = r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ufeff\ufffe\uffff]"


def to_text(line: bytes, width: int | None = _WIDTH) -> str:
    """Return one line with control characters spelt out, so that output cannot steer a terminal or break XML."""
    if width is not None and len(line) > width:
        return f"{to_text(line[:width], None)} [{len(line) - width} more bytes]"
    text = line.decode(errors="backslashreplace")
    return text if text.isprintable() else re.sub(_CONTROL, lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, width: int | None = 300) -> str:
    """The same for a string, such as a path or a command, whatever the locale can encode."""
    try:
        return to_text(text.encode(errors="surrogateescape"), width)
    except UnicodeEncodeError:
        return to_text(text.encode(errors="backslashreplace"), width)


def to_lines(data: bytes, most: int, width: int | None = _WIDTH) -> list[str]:
    """Return up to `most` lines, from both ends of a longer text."""
    data = data.removesuffix(b"\n")
    if (count := data.count(b"\n") + 1) <= most:
        return _each_to_text(data.split(b"\n"), width) if data else []
    tail = most // 3
    head = most - tail - 1
    first, last = data.split(b"\n", head)[:head], data.rsplit(b"\n", tail)[1:]
    kept = _each_to_text(first + last, width)
    return [*kept[:head], f"[{count - head - tail} more lines]", *kept[head:]]


def _each_to_text(lines: list[bytes], width: int | None) -> list[str]:
    if not b"".join(lines).translate(None, _PLAIN) and (width is None or max(map(len, lines), default=0) <= width):
        return list(map(bytes.decode, lines))  # A report file gets every line of every test.
    return [to_text(line.removesuffix(b"\r"), width) for line in lines]


def first_of(lines: list[str], most: int) -> list[str]:
    """Return the start of a long list, with a line that says how to see the rest."""
    return lines if len(lines) <= most else [*lines[:most], f"and {len(lines) - most:,} more, which -v shows"]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def shown_path(path: str) -> str:
    """Return `path` relative to the working folder if it is inside it."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def printable(text: str) -> str:
    """Spell out what no encoding can hold, such as the stray bytes of a file's name. A report crosses as UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
