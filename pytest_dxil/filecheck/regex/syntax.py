"""Parses a regex, with LLVM's reading of what POSIX leaves open.

regex  = branch ("|" branch)*
branch = (atom ("*" | "+" | "?" | "{" m ["," [n]] "}")?)+
atom   = "(" [regex] ")" | "^" | "$" | "." | bracket | back-reference | backslash byte | byte
"""

from __future__ import annotations

import functools
import re
import string
from collections.abc import Sequence

from pytest_dxil.filecheck.bounds import MAX_NESTING
from pytest_dxil.filecheck.regex.tree import (
    Anchor,
    BackReference,
    Choice,
    Items,
    Loop,
    Mark,
    Node,
    Run,
    Slot,
    members_of,
)
from pytest_dxil.limits import LimitExceeded

_SLOT = "\u0100"  # No byte decodes to it.
_MAX_COUNT = 255
_MAX_ITEMS = 100_000
_REPETITION = re.compile(r"[*+?]|\{([0-9]+)(,([0-9]*))?")
_ANY = Run(members_of(set(range(256)) - {ord("\n")}))
_BAD_REPETITION = "repetition-operator operand invalid"
_BAD_COUNT = "invalid repetition count(s)"
_UNBALANCED = "parentheses not balanced"
_SPECIAL = re.compile(rb"[][()^$|*+?.\\{}\0]")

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
_OPEN_BRACKET = "brackets ([ ]) not balanced"
_BAD_RANGE = "invalid character range"
_BAD_ELEMENT = "invalid collating element"


def escape(text: bytes) -> bytes:
    return _SPECIAL.sub(rb"\\\g<0>", text)


@functools.lru_cache(4096)
def count_groups(regex: bytes) -> int:
    """Raises RegexError if the regex is not valid."""
    parser = _Parser(regex.decode("latin-1"), False)
    parser.regex()
    return parser.groups


def parse_around_slots(pieces: Sequence[bytes], ignore_case: bool) -> tuple[Items, int]:
    """Return the items and number of groups of the regex that has a slot before, between and after the pieces."""
    parser = _Parser(_SLOT.join(["", *(piece.decode("latin-1") for piece in pieces), ""]), ignore_case)
    return parser.regex(), parser.groups


@functools.cache
def _byte(character: str, ignore_case: bool) -> Run:
    byte = character.encode("latin-1")
    return Run(members_of(byte + byte.swapcase() if ignore_case else byte))


@functools.lru_cache(1024)
def _bracket(text: str, ignore_case: bool) -> tuple[Run, int]:
    members, length = _read_bracket(text, 0, ignore_case)
    return Run(members_of(members)), length


def repeat(body: Items, least: int, most: int | None) -> Items:
    """Spell a count out in the order that LLVM does, which decides how a match is shared among the items."""
    if most == 0:
        return ()
    if len(body) * (most or least) > _MAX_ITEMS:
        raise LimitExceeded(f"the repetition counts of a regex make it longer than {_MAX_ITEMS:,} items")
    if most is None:
        return (*body * max(least - 1, 0), Loop(body, may_skip=not least))
    if not least:
        return (Choice((repeat(body, 1, most), ())),)
    return body * (least - 1) + (Choice((body, ())),) * (most - least) + body


class _Parser:
    def __init__(self, text: str, ignore_case: bool) -> None:
        self._text = text
        self._ignore_case = ignore_case
        self._at = 0
        self._depth = 0
        self._slots = 0
        self._closed: dict[int, Items] = {}
        self.groups = 0

    def regex(self) -> Items:
        branches = [self._branch()]
        while self._take("|"):
            branches.append(self._branch())
        return branches[0] if len(branches) == 1 else (Choice(tuple(branches)),)

    def _take(self, expected: str) -> bool:
        found = self._text.startswith(expected, self._at)
        self._at += len(expected) if found else 0
        return found

    def _branch(self) -> Items:
        items: list[Node] = []
        ends = ("", "|", ")") if self._depth else ("", "|")
        while (first := self._text[self._at : self._at + 1]) not in ends:
            atom = self._atom()
            if repetition := _REPETITION.match(self._text, self._at):
                if first == "^":
                    raise RegexError(_BAD_REPETITION)
                least, most = self._counts(repetition)
                if isinstance(atom[0], Run) and most != 0:
                    atom = (Run(atom[0].members, least, most),)
                else:
                    atom = repeat(atom, least, most)
            items += atom
        if not items:
            raise RegexError("empty (sub)expression")
        return tuple(items)

    def _counts(self, repetition: re.Match[str]) -> tuple[int, int | None]:
        self._at = repetition.end()
        if not repetition[1]:
            return int(repetition[0] == "+"), 1 if repetition[0] == "?" else None
        least = _count(repetition[1])
        most = least if not repetition[2] else _count(repetition[3]) if repetition[3] else None
        if most is not None and least > most:
            raise RegexError(_BAD_COUNT)
        if not self._take("}"):
            raise RegexError(_BAD_COUNT if "}" in self._text[self._at :] else "braces not balanced")
        return least, most

    def _atom(self) -> Items:
        if _REPETITION.match(self._text, self._at):
            raise RegexError(_BAD_REPETITION)
        character = self._text[self._at]
        self._at += 1
        if character == _SLOT:
            self._slots += 1
            return (Slot(self._slots - 1),)
        if character == "(":
            return self._group()
        if character == ")":
            raise RegexError(_UNBALANCED)
        if character == "[":
            return (self._bracket(),)
        if character == "\\":
            return (self._escape(),)
        if character in "^$":
            return (Anchor("^" if character == "^" else "$"),)
        return (_ANY if character == "." else _byte(character, self._ignore_case),)

    def _group(self) -> Items:
        if self._at == len(self._text):
            raise RegexError(_UNBALANCED)
        self.groups = group = self.groups + 1
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise LimitExceeded(f"a regex nests parentheses more than {MAX_NESTING} deep")
        body = self._closed[group] = () if self._text[self._at] == ")" else self.regex()
        self._depth -= 1
        if not self._take(")"):
            raise RegexError(_UNBALANCED)
        return (Mark(group, is_end=False), *body, Mark(group, is_end=True))

    def _bracket(self) -> Node:
        if self._take("[:<:]]"):
            return Anchor("<")
        if self._take("[:>:]]"):
            return Anchor(">")
        run, length = _bracket(self._text[self._at :].partition(_SLOT)[0], self._ignore_case)
        self._at += length
        return run

    def _escape(self) -> Node:
        character = self._text[self._at : self._at + 1]
        if not character:
            raise RegexError("trailing backslash (\\)")
        self._at += 1
        if not "1" <= character <= "9":
            return _byte(character, self._ignore_case)
        if (group := int(character)) not in self._closed:
            raise RegexError("invalid backreference number")
        return BackReference(group, self._closed[group])


def _count(digits: str) -> int:
    count = int(digits.lstrip("0")[:4] or "0")
    if count > _MAX_COUNT:
        raise RegexError(_BAD_COUNT)
    return count


class RegexError(Exception):
    """The argument is LLVM's wording of the fault."""


def _read_bracket(text: str, at: int, ignore_case: bool) -> tuple[set[int], int]:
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
        raise RegexError(_OPEN_BRACKET)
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
            raise RegexError(_OPEN_BRACKET)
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
        raise RegexError(_OPEN_BRACKET)
    name = text[at:end]
    if name not in _NAMED and len(name) != 1:
        raise RegexError(_BAD_ELEMENT)
    return _NAMED[name] if name in _NAMED else ord(name), end + 2
