"""Finds the differences between two runs of one test."""

from __future__ import annotations

import difflib
import os
import shlex
from collections.abc import Iterable

from pytest_dxil.report.text import shown_path, to_text
from pytest_dxil.transcript import Transcript

Observations = dict[str, bytes]
"""Everything that a run showed, by a name that says where."""


def observe(transcript: Transcript, written: Iterable[str], by_step: bool) -> Observations:
    """`written` names the files and folders that belong to the test."""
    seen = {"the verdict": transcript.verdict.value.encode()}
    paths = set(written)
    for line in transcript.lines:
        seen[f"the exit code of line {line.line}"] = b"%d" % line.exit_code
        for number, step in enumerate(line.steps if by_step else (), 1):
            paths.update(path for path in (step.stdout_path, step.stderr_path) if path)
            name = f"line {line.line}, command {number}"
            # The real `not` hides its command's own code.
            seen[f"the exit code of {name}"] = b"%d" % step.status
            seen[f"the standard output of {name}"] = step.stdout
            seen[f"the standard error of {name}"] = step.stderr
    for path in paths:
        files = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names] or [path]
        for file in filter(os.path.isfile, files):
            with open(file, "rb") as stream:
                seen[f"the file {shlex.quote(shown_path(file))}"] = stream.read()
    return seen


def differing(first: Observations, second: Observations) -> list[str]:
    return [name for name in {**first, **second} if first.get(name) != second.get(name)]


def show_difference(name: str, ours: bytes | None, real: bytes | None) -> list[str]:
    if ours is None or real is None:
        return [f"{name} exists only with {'the shortcuts' if real is None else 'the real executables'}"]
    lines = [[to_text(line) for line in data.split(b"\n")[:5000]] for data in (real, ours)]
    patch = difflib.unified_diff(lines[0], lines[1], "real executables", "shortcuts", n=1, lineterm="")
    return [f"{name} differs:", *(f"  {line}" for line in list(patch)[:12])]
