"""Where the FileCheck of an earlier LLVM differs from the port, which follows the newest one that it was compared with.

The port has the differences of wording. A command that could meet a difference of meaning is left to the executable.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

OLDEST, NEWEST = 13, 22

# The first version that has each.
TRIPLE_BRACKETS = 14
REPEATED_OPTIONS = 15
SOUND_BACK_REFERENCES = 16
WIDE_NUMBERS = 18
GROUPS_ONLY_FOR_CHOICES = 18
OWN_PREFIX_IN_MESSAGES = 18
PLAIN_VALUES_IN_NOTES = 21
PRESENT_FAULTS = 21

_BACK_REFERENCE = re.compile(rb"\\[1-9]")


class OnlyTheExecutable(Exception):
    """The port cannot promise the executable's answer. The argument says why."""


def require(version: int, since: int, what: str) -> None:
    if version < since:
        raise OnlyTheExecutable(f"LLVM {version}'s FileCheck differs from the port in {what}")


def require_same_syntax(version: int, pattern: bytes) -> None:
    if version == NEWEST:
        return
    if b"[[[" in pattern:
        require(version, TRIPLE_BRACKETS, "`[[[`")
    if b"[[#" in pattern:
        require(version, WIDE_NUMBERS, "the range of numbers")


def require_same_regex(version: int, pieces: Sequence[bytes]) -> None:
    if version < SOUND_BACK_REFERENCES and any(map(_BACK_REFERENCE.search, pieces)):
        require(version, SOUND_BACK_REFERENCES, "back-references")
