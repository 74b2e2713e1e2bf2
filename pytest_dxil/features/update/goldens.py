"""Tells which operand of `diff` is the golden, and makes it equal to the output."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_dxil import diff
from pytest_dxil.errors import InputError
from pytest_dxil.features.update.comparisons import Comparison
from pytest_dxil.features.update.draft import Draft, Place
from pytest_dxil.features.update.edits import lines_of

_TAKES_A_VALUE = ("-I", "-U", "-C", "-L", "--label", "--ignore-matching-lines")


class Golden(NamedTuple):
    place: Place
    output: bytes
    options: Sequence[str]
    is_input: bool
    """A command that made the output has read it."""


def golden_of(comparison: Comparison, draft: Draft, is_users: Callable[[str], bool]) -> Golden:
    """Find the golden of a `diff`: the user's file, or the section of one, that the run did not write."""
    options, operands = _split_arguments(comparison.step.argv)
    paths = {operand: comparison.path_of(operand) for operand in operands if operand != "-"}
    if len(operands) != 2 or any(map(os.path.isdir, paths.values())):
        raise InputError("diff must compare the output with one golden, and not folders")
    places = {operand: comparison.place_of(operand) for operand in paths}
    unwritten = [
        operand
        for operand, place in places.items()
        if (comparison.read(operand) == draft.read(place) if place.section else not comparison.was_written(operand))
    ]
    inputs = {path for step in comparison.sources if step.name != "split-file" for path in step.named_files()}
    ours = [operand for operand in unwritten if is_users(places[operand].path)]
    if len(ours) == 2:  # A tool that edits a file in place may have left it as it was.
        named = {path for step in comparison.history[:-1] for path in step.named_files()}
        ours = [each for each in ours if each.endswith(".expected")] or [x for x in ours if paths[x] not in named]
    if outside := [places[each].path for each in unwritten if not ours and os.path.isfile(places[each].path)]:
        raise InputError(f"{outside[0]} is outside the suite, so it is left alone")
    if len(ours) != 1 or (not places[ours[0]].section and paths[ours[0]] in inputs):
        raise InputError("diff must compare the output with one golden: a file that the run neither wrote nor read")
    other = operands[1 - operands.index(ours[0])]
    if (output := comparison.read(other)) is None:
        raise InputError(f"the test did not write {other}")
    return Golden(places[ours[0]], output, options, paths[ours[0]] in inputs)


def _split_arguments(argv: Sequence[str]) -> tuple[list[str], list[str]]:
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

    old, new = lines_of(golden), lines_of(actual)
    lines = [re.sub(rb"\r?\n", old_ending, line) for line in new] if old_ending else list(new)
    for i, j in diff.pairs(list(map(key, old)), list(map(key, new))):
        if old[i].endswith(b"\n") or j == len(new) - 1:
            lines[j] = old[i]
    return b"".join(lines)


def _ending(data: bytes) -> bytes:
    first = re.search(rb"\r?\n", data)
    return first[0] if first else b""
