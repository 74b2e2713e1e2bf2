"""Sets all that a test showed with the shortcuts beside what it shows with the real executables."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Mapping
from typing import Literal

from pytest_dxil import diff
from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Feature, Summary, Test
from pytest_dxil.report.text import shown_path, to_text
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Transcript, Verdict

_REAL = Variant(spawn_all=True, record=True)
_REPEATS = 3
"""More runs of the real executables, to see whether they differ from themselves."""
_MOST_SHOWN = 2
_DIFF_LINES = 10

Agreement = Literal["same", "varies", "differs"]
Observations = dict[str, bytes]
"""Everything that a run showed, by a name that says where."""


class Verify(Feature[Agreement]):
    records = True

    def observe(self, test: Test, transcript: Transcript) -> Agreement | None:
        if test.kind != "script" or not transcript.lines:
            return None
        ours, real = _observe(test, transcript), _observe(test, test.run(_REAL))
        if not (names := _differing(ours, real)):
            return "same"
        for _ in range(_REPEATS):
            again = _observe(test, test.run(_REAL))
            varying = set(_differing(real, again))
            # A file whose name is new in each run stands for one of the real run's.
            if len(ours.keys() - real.keys()) == len(real.keys() - again.keys()) == len(again.keys() - real.keys()):
                varying |= ours.keys() - real.keys()
            if not (names := [name for name in names if name not in varying]):
                return "varies"
        shown = [line for name in names[:_MOST_SHOWN] for line in _difference(name, ours.get(name), real.get(name))]
        error = InputError("\n".join(["the shortcuts and the real executables disagree", *shown]), transcript.path)
        test.report(Transcript(transcript.path, Verdict.UNRESOLVED, error=error))
        return "differs"

    def summarize(self, notes: Mapping[str, Agreement]) -> Summary:
        varies, differs = (sorted(name for name in notes if notes[name] == kind) for kind in ("varies", "differs"))
        lines = [*(f"varies by itself: {name}" for name in varies), *(f"differs: {name}" for name in differs)]
        same = len(notes) - len(varies) - len(differs)
        lines.append(f"{same} the same, {len(differs)} differ, {len(varies)} vary from run to run")
        return Summary("shortcuts against the real executables", lines)


def _observe(test: Test, transcript: Transcript) -> Observations:
    seen = {"the verdict": transcript.verdict.value.encode()}
    is_one_step = test.config.test_format.execute_external  # A script that goes to bash.
    for line in transcript.lines:
        seen[f"the exit code of line {line.line}"] = b"%d" % line.exit_code
        for number, step in enumerate(() if is_one_step else line.steps, 1):
            name = f"line {line.line}, command {number}"
            seen[f"the exit code of {name}"] = b"%d" % step.status  # The real `not` hides its command's own.
            seen[f"the standard output of {name}"] = step.stdout
            seen[f"the standard error of {name}"] = step.stderr
    files = test.files(Transcript(transcript.path, transcript.verdict) if is_one_step else transcript)
    return seen | {f"the file {shlex.quote(shown_path(path))}": data for path, data in sorted(files.items())}


def _differing(first: Observations, second: Observations) -> list[str]:
    return [name for name in first | second if first.get(name) != second.get(name)]


def _difference(name: str, ours: bytes | None, real: bytes | None) -> list[str]:
    if ours is None or real is None:
        return [f"{name} exists only with {'the shortcuts' if real is None else 'the real executables'}"]
    old, new = ([to_text(line) for line in data.split(b"\n")] for data in (real, ours))
    patch = ["--- real executables", "+++ shortcuts", *itertools.islice(diff.unified(old, new, 1), _DIFF_LINES)]
    return [f"{name} differs:", *(f"  {line}" for line in patch)]


FEATURE = Verify
