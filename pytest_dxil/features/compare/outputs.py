"""Pairs what the two runs of a test printed and wrote, and finds the edits between them."""

from __future__ import annotations

import contextlib
import gc
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_dxil.checks.ir_diff import Diff
from pytest_dxil.checks.read import Language, Output, language_of
from pytest_dxil.dxil.counts import count_instructions, count_operations
from pytest_dxil.features.compare.edits import Edit, edits_of
from pytest_dxil.features.compare.noise import Noise
from pytest_dxil.features.compare.note import Comparison
from pytest_dxil.transcript import RunLine, Transcript, Verdict

_MOST_EDITS = 100
_RANDOM_PART = re.compile(r"-[0-9a-f]{6}(?=\.\w+$)")
"""As in the name of a crash's reproducer."""
_WRAPPERS = ("not", "xfail", "bash", "sh")
"""What they print may hold the reports of checkers."""
_REFERENCE = re.compile(r"[!#]\d")


class Pair(NamedTuple):
    where: str
    old: bytes
    """Of the other compiler."""
    new: bytes
    line: int = 0


class Run(NamedTuple):
    transcript: Transcript
    files: dict[str, bytes]


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """A diff makes very many objects and no cycles, and each pass of the collector would walk them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collector()
def compare(note: Comparison, old: Run, new: Run, noise: Noise, dxc_source: str | None, with_views: bool) -> list[int]:
    """Fill in the note, and return the RUN lines whose output differs."""
    verdicts = [Verdict.PASS if each is Verdict.FLAKYPASS else each for each in (old[0].verdict, new[0].verdict)]
    if verdicts[0] is not verdicts[1]:
        note.verdicts = [each.value for each in verdicts]
    edits: dict[str, Edit] = {}
    diffs, lines = [], []
    for pair in _differing(old, new):
        if b"\0" in pair.old or b"\0" in pair.new:
            note.binaries.append(pair.where)
            continue
        before, after = (each.decode(errors="backslashreplace") for each in (pair.old, pair.new))
        sides = noise.without(before, after)
        if sides[0] != sides[1] and (diff := _diff(*sides, language_of(before, after))):
            edits = {**{edit.name: edit for edit in edits_of(diff, pair.where)}, **edits}
            diffs.append((pair.where, diff))
            lines.append(pair.line)
            if diff.old.language is Language.LLVM and diff.old.functions and diff.new.functions:
                _count(note, before, after, dxc_source)
    note.edits = list(edits.values())[:_MOST_EDITS]
    note.ignored = [] if note.differs else sorted(noise.kinds)
    if with_views:
        note.keep_diffs(diffs)
    return lines


def _diff(old: list[str], new: list[str], language: Language) -> Diff:
    """Most of a diff's cost is in reading lines, so the body of a function that has not changed is left out.

    One that refers to metadata or attributes stays, since their numbers may stand for other things on each side.
    """
    sides = [Output(old, language), Output(new, language)]
    if language is not Language.LLVM:
        return Diff(sides[0], sides[1])
    same = set.intersection(*({side.text_of(each) for each in side.functions} for side in sides))
    shortened = []
    for side in sides:
        kept, at = [], 0
        for function in side.functions:
            text, (start, stop) = side.text_of(function), (function.lines.start, function.lines.stop)
            if text in same and stop - start > 2 and not _REFERENCE.search(text, len(side.lines[start])):
                kept += [*side.lines[at : start + 1], "  ; the same in both"]
                at = stop - 1
        shortened.append(Output([*kept, *side.lines[at:]], language))
    return Diff(shortened[0], shortened[1])


def _count(note: Comparison, old: str, new: str, dxc_source: str | None) -> None:
    so_far = note.instructions or (0, 0)
    note.instructions = (so_far[0] + count_instructions(old), so_far[1] + count_instructions(new))
    if "@dx.op." in old or "@dx.op." in new:
        before, after = count_operations(old, dxc_source), count_operations(new, dxc_source)
        for name in {*before, *after}:
            so_far = note.operations.get(name, (0, 0))
            note.operations[name] = (so_far[0] + before[name], so_far[1] + after[name])


def _differing(old: Run, new: Run) -> Iterator[Pair]:
    """Yield each pair of unequal outputs once, of the commands that both runs came to."""
    seen = set()
    for pair in _pairs(old, new):
        if pair.old != pair.new and (pair.old, pair.new) not in seen:
            seen.add((pair.old, pair.new))
            yield pair


def _pairs(old: Run, new: Run) -> Iterator[Pair]:
    runs = (old.transcript, new.transcript)
    is_whole = len({len(each.steps) for each in runs}) == 1 and all(each.verdict != Verdict.TIMEOUT for each in runs)
    counts = [len(each.lines) - (each.verdict is Verdict.TIMEOUT) for each in runs]
    for before, after in list(zip(old.transcript.lines, new.transcript.lines, strict=False))[: min(counts)]:
        for pair in _of_line(before, after):
            is_whole &= not pair.where.endswith("exit code")
            yield pair
    files = _by_steady_name(old.files), _by_steady_name(new.files)
    for path in sorted(files[0].keys() | files[1].keys()) if is_whole else ():
        if not path.endswith(".script"):
            yield Pair(f"the file {os.path.basename(path)}", files[0].get(path, b""), files[1].get(path, b""))


def _by_steady_name(files: dict[str, bytes]) -> dict[str, bytes]:
    joined: dict[str, bytes] = {}
    for path, content in files.items():
        name = _RANDOM_PART.sub("-*", path)
        joined[name] = joined.get(name, b"") + content
    return joined


def _of_line(old: RunLine, new: RunLine) -> Iterator[Pair]:
    for before, after in zip(old.steps, new.steps, strict=False):
        where = f"line {new.line}, {after.name}"
        if before.check and after.check:  # The file that it read may have been overwritten since.
            yield Pair(f"{where}'s input", before.check.input, after.check.input, new.line)
        if (after.checks and after.name != "grep") or after.name in _WRAPPERS:
            continue
        if before.exit_code != after.exit_code:  # Then one has all of the output and the other none.
            texts = [
                b"exit code %d\n%b" % (each.exit_code, each.stderr or _said(each.stdout)) for each in (before, after)
            ]
            yield Pair(f"{where}'s exit code", texts[0], texts[1], new.line)
            return
        yield Pair(f"{where}'s output", before.stdout, after.stdout, new.line)
        yield Pair(f"{where}'s standard error", before.stderr, after.stderr, new.line)


def _said(output: bytes) -> bytes:
    """With `2>&1`, errors are among the output."""
    return b"\n".join(line for line in output.split(b"\n") if b"error" in line.lower())
