"""Gathers what one run of a test printed and wrote."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pytest_dxil.features.compare.other import CHECKERS
from pytest_dxil.limits import MAX_OUTPUT_BYTES
from pytest_dxil.run.suite.percent_t import remove
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import RunLine, Transcript, Verdict

_RANDOM_PART = re.compile(r"-[0-9a-f]{6}(?=\.\w+$)")
"""As in the name of a crash's reproducer."""


class Pair(NamedTuple):
    where: str
    old: bytes
    """Of the other compiler."""
    new: bytes
    line: int = 0


class Run(NamedTuple):
    transcript: Transcript
    files: dict[str, bytes]


def run_with_files(transcript: Transcript, written: Iterable[str]) -> Run:
    """`written` names the files and folders that belong to the test."""
    paths = {*written, *(path for step in transcript.steps for path in (step.stdout_path, step.stderr_path) if path)}
    files: dict[str, bytes] = {}
    room = MAX_OUTPUT_BYTES
    for path in sorted(paths):
        below = sorted(os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        for file in filter(os.path.isfile, below or [path]):
            with contextlib.suppress(OSError), open(file, "rb") as stream:
                if (size := os.fstat(stream.fileno()).st_size) <= room:
                    name = _RANDOM_PART.sub("-*", os.path.normpath(file))
                    files[name], room = files.get(name, b"") + stream.read(), room - size
    return Run(transcript, files)


@contextlib.contextmanager
def set_aside(output: str, entries: list[str]) -> Iterator[list[str]]:
    """Keep the normal run's `%t`, which the user will look at, while the other run uses the same paths.

    The entries of `output` that the caller puts in the list are removed at the end.
    """
    made: list[str] = []
    aside = tempfile.mkdtemp(prefix=".compare-", dir=output) if entries else ""
    try:
        for entry in entries:
            os.rename(os.path.join(output, entry), os.path.join(aside, entry))
        try:
            yield made
        finally:
            for entry in made:
                remove(os.path.join(output, entry))
    finally:
        if aside:
            for entry in os.listdir(aside):
                os.rename(os.path.join(aside, entry), os.path.join(output, entry))
            os.rmdir(aside)


def differing(old: Run, new: Run) -> Iterator[Pair]:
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
    for path in sorted(old.files.keys() | new.files.keys()) if is_whole else ():
        if not path.endswith(".script"):
            yield Pair(f"the file {os.path.basename(path)}", old.files.get(path, b""), new.files.get(path, b""))


def _of_line(old: RunLine, new: RunLine) -> Iterator[Pair]:
    for before, after in zip(old.steps, new.steps, strict=False):
        name = program_name(after.argv[0]) if after.argv else ""
        where = f"line {new.line}, {name}"
        if before.check and after.check:  # The file that it read may have been overwritten since.
            yield Pair(f"{where}'s input", before.check.input, after.check.input, new.line)
        if name in CHECKERS or name in ("bash", "sh"):  # The log of a whole script holds its checkers' reports.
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
