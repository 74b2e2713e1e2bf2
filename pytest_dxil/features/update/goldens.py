"""Makes a golden file equal to the output that `diff` compared it with."""

from __future__ import annotations

import codecs
import difflib
import io
import re
from collections.abc import Sequence

from pytest_dxil.errors import InputError

_TAKES_A_VALUE = ("-I", "-U", "-C", "-L", "--label", "--ignore-matching-lines")


def split_arguments(argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return `diff`'s options, without their values, and its operands."""
    options, operands = [], []
    words = iter(argv[1:])
    for word in words:
        if word in _TAKES_A_VALUE:
            next(words, None)
        elif word.startswith("--"):
            options.append(word)
        elif word.startswith("-") and word != "-":
            options += [f"-{letter}" for letter in re.split("[IUCL]", word[1:])[0]]
        else:
            operands.append(word)
    return options, operands


def updated_golden(golden: bytes, actual: bytes, options: Sequence[str]) -> bytes:
    """Lines that `diff` takes as equal stay as they are, and new ones end as the golden's do."""
    ignores_all_blanks = not {"-w", "--ignore-all-space"}.isdisjoint(options)
    ignores_amount = not {"-b", "--ignore-space-change"}.isdisjoint(options)
    ignores_endings = ignores_all_blanks or ignores_amount or "--strip-trailing-cr" in options
    if b"\0" in golden or b"\0" in actual:
        return actual
    if golden.startswith(codecs.BOM_UTF8) and not actual.startswith(codecs.BOM_UTF8):
        raise InputError("the golden starts with a byte order mark and the output does not: save it without one")
    old_ending, new_ending = _ending(golden), _ending(actual)
    if old_ending and new_ending and old_ending != new_ending and not ignores_endings:
        names = {b"\n": "LF", b"\r\n": "CRLF"}
        raise InputError(
            f"the golden's line endings are {names[old_ending]} and the output's {names[new_ending]}: "
            "convert the golden, or give diff --strip-trailing-cr"
        )
    if not ignores_endings:
        return actual

    def key(line: bytes) -> bytes:
        if ignores_all_blanks or ignores_amount:
            return re.sub(rb"\s+", b"" if ignores_all_blanks else b" ", line).rstrip()
        return line.replace(b"\r\n", b"\n")

    old, new = io.BytesIO(golden).readlines(), io.BytesIO(actual).readlines()
    lines = [re.sub(rb"\r?\n", old_ending, line) for line in new] if old_ending else list(new)
    for i, j, size in difflib.SequenceMatcher(None, list(map(key, old)), list(map(key, new))).get_matching_blocks():
        for offset, line in enumerate(old[i : i + size]):
            if line.endswith(b"\n") or j + offset == len(new) - 1:
                lines[j + offset] = line
    return b"".join(lines)


def _ending(data: bytes) -> bytes:
    first = re.search(rb"\r?\n", data)
    return first[0] if first else b""
