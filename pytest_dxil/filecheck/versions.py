"""Where the FileCheck of another LLVM differs from the one that the port follows.

A command that could meet a difference of meaning is left to the executable. The port has the wording of each earlier
version, but not that of a later one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

OLDEST, FOLLOWED, NEWEST = 13, 22, 23

# The first version that has each.
TRIPLE_BRACKETS = 14
REPEATED_OPTIONS = 15
SOUND_BACK_REFERENCES = 16
WIDE_NUMBERS = 18
GROUPS_ONLY_FOR_CHOICES = 18
OWN_PREFIX_IN_MESSAGES = 18
SOUND_EMPTY_HINTS = 19
PLAIN_VALUES_IN_NOTES = 21
PRESENT_FAULTS = 21

_BACK_REFERENCE = re.compile(rb"\\[1-9]")
_TERM = rb" *(?:[$@]?[A-Za-z_]\w*|0|[1-9][0-9]{0,14}) *"
_SMALL_SUM = rb"(?:%%(?:\.[0-9]+)?[udxX], *)?(?:\$?\w+:)?(?:%b(?:[+-]%b){0,99})?" % (_TERM, _TERM)
_SMALL_NUMBER = 2**56
"""No sum of a hundred of these leaves 64 bits."""


class OnlyTheExecutable(Exception):
    """The port cannot promise the executable's answer. The argument says why."""


def require(version: int, since: int, what: str) -> None:
    """Leave the command to the executable if its version is earlier than `since`."""
    if version < since:
        raise OnlyTheExecutable(f"LLVM {version}'s FileCheck differs from the port in {what}")


def require_not_later(version: int, what: str) -> None:
    if version > FOLLOWED:
        raise OnlyTheExecutable(f"LLVM {version}'s FileCheck differs from the port in {what}")


def require_same_faults(version: int) -> None:
    require(version, PRESENT_FAULTS, "what it refuses, and how")
    require_not_later(version, "what it refuses, and how")


def require_same_arithmetic(version: int, block: bytes) -> None:
    """A FileCheck that counts in 64 bits agrees on a numeric block that only adds and subtracts small numbers."""
    if version < WIDE_NUMBERS and not re.fullmatch(_SMALL_SUM, block):
        require(version, WIDE_NUMBERS, "the range of numbers")


def require_same_number(version: int, value: int) -> None:
    if version < WIDE_NUMBERS and abs(value) >= _SMALL_NUMBER:
        require(version, WIDE_NUMBERS, "the range of numbers")


def require_same_regex(version: int, pieces: Sequence[bytes]) -> None:
    if version < SOUND_BACK_REFERENCES and any(map(_BACK_REFERENCE.search, pieces)):
        require(version, SOUND_BACK_REFERENCES, "back-references")
    if version > FOLLOWED and any(b"\\g" in piece for piece in pieces):
        require_not_later(version, "the meaning of \\g")
