"""Reads a bracket expression such as `[^[:space:]a-z]`."""

from __future__ import annotations

import re
import string

_GRAPHIC = string.ascii_letters + string.digits + string.punctuation
_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(1, 32), 127])),
    "digit": string.digits,
    "graph": _GRAPHIC,
    "lower": string.ascii_lowercase,
    "print": _GRAPHIC + " ",
    "punct": string.punctuation,
    "space": string.whitespace,
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
# POSIX's names of characters, in runs of consecutive codes. A slash parts the names of one character.
_NAME_RUNS = {
    0: "NUL SOH STX ETX EOT ENQ ACK BEL/alert BS/backspace HT/tab LF/newline VT/vertical-tab FF/form-feed "
    "CR/carriage-return SO SI DLE DC1 DC2 DC3 DC4 NAK SYN ETB CAN EM SUB ESC IS4/FS IS3/GS IS2/RS IS1/US space "
    "exclamation-mark quotation-mark number-sign dollar-sign percent-sign ampersand apostrophe left-parenthesis "
    "right-parenthesis asterisk plus-sign comma hyphen/hyphen-minus period/full-stop slash/solidus zero one two three "
    "four five six seven eight nine colon semicolon less-than-sign equals-sign greater-than-sign question-mark "
    "commercial-at",
    91: "left-square-bracket backslash/reverse-solidus right-square-bracket circumflex/circumflex-accent "
    "underscore/low-line grave-accent",
    123: "left-brace/left-curly-bracket vertical-line right-brace/right-curly-bracket tilde DEL",
}
_NAMED = {
    name: code
    for first, run in _NAME_RUNS.items()
    for code, names in enumerate(run.split(), first)
    for name in names.split("/")
}
_CLASS_NAME = re.compile("[A-Za-z]*")
_UNBALANCED = "brackets ([ ]) not balanced"
_BAD_RANGE = "invalid character range"
_BAD_ELEMENT = "invalid collating element"


class RegexError(Exception):
    """The argument is LLVM's wording of the fault."""


def read_bracket(text: str, at: int, ignore_case: bool) -> tuple[set[int], int]:
    """Return the bytes that match and the offset after the `]`. `at` is just after the `[`."""
    inverted = text.startswith("^", at)
    at += inverted
    members: set[int] = set()
    if text.startswith(("]", "-"), at):
        members.add(ord(text[at]))
        at += 1
    while at < len(text) and not text.startswith(("]", "-]"), at):
        at = _read_term(text, at, members)
    if text.startswith("-", at):
        members.add(ord("-"))
        at += 1
    if at >= len(text):
        raise RegexError(_UNBALANCED)
    if ignore_case:
        members.update(bytes(members).swapcase())
    return (set(range(256)) - members - {ord("\n")} if inverted else members), at + 1


def _read_term(text: str, at: int, members: set[int]) -> int:
    if text[at] == "-":
        raise RegexError(_BAD_RANGE)
    if text.startswith("[:", at):
        name = _CLASS_NAME.findall(text, at + 2)[0]
        end = at + 2 + len(name)
        if end == len(text) and (not name or name in _CLASSES):
            raise RegexError(_UNBALANCED)
        if name not in _CLASSES or not text.startswith(":]", end):
            raise RegexError("invalid character class")
        members.update(_CLASSES[name].encode())
        return end + 2
    if text.startswith("[=", at):
        if text.startswith(("-", "]"), at + 2):
            raise RegexError(_BAD_ELEMENT)
        code, at = _read_element(text, at + 2, "=]")
        members.add(code)
        return at
    first, at = last, _ = _read_symbol(text, at)
    if text.startswith("-", at) and text[at + 1 : at + 2] not in ("", "]"):
        last, at = _read_symbol(text, at + 1)
    first, last = (code - 256 if code > 127 else code for code in (first, last))  # LLVM compares signed chars.
    if first > last:
        raise RegexError(_BAD_RANGE)
    members.update(code % 256 for code in range(first, last + 1))
    return at


def _read_symbol(text: str, at: int) -> tuple[int, int]:
    return _read_element(text, at + 2, ".]") if text.startswith("[.", at) else (ord(text[at]), at + 1)


def _read_element(text: str, at: int, closer: str) -> tuple[int, int]:
    end = text.find(closer, at)
    if end < 0:
        raise RegexError(_UNBALANCED)
    name = text[at:end]
    if name not in _NAMED and len(name) != 1:
        raise RegexError(_BAD_ELEMENT)
    return _NAMED[name] if name in _NAMED else ord(name), end + 2
