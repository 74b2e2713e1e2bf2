"""The commands of a run that compare an output with what the user expects: FileCheck and `diff`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pytest_dxil.features.update import goldens
from pytest_dxil.features.update.checker import Checker, read_arguments
from pytest_dxil.features.update.draft import Place, place_of
from pytest_dxil.features.update.provenance import IsMade
from pytest_dxil.features.update.python_checker import PythonChecker
from pytest_dxil.transcript import Step, Transcript

_FILECHECKS = {"filecheck": PythonChecker, "FileCheck": Checker}


@dataclass(frozen=True, slots=True)
class Comparison:
    test: str
    line: int
    history: Sequence[Step]
    """The run's steps, up to and with this one."""

    @property
    def step(self) -> Step:
        return self.history[-1]

    @property
    def is_diff(self) -> bool:
        return self.step.name == "diff"

    def path_of(self, operand: str) -> str:
        return os.path.normpath(os.path.join(self.step.cwd, operand))

    def read(self, operand: str) -> bytes | None:
        if path := self.step.stdin_path if operand == "-" else operand:
            return (self.step.compared or {}).get(self.path_of(path))
        return self.history[-2].stdout if self.step.piped else b""

    def outputs(self, is_made: IsMade) -> list[bytes]:
        """Return what FileCheck reads, or those operands of `diff` that commands wrote."""
        if self.is_diff:
            operands = goldens.split_arguments(self.step.argv)[1]
            made = (
                each
                for each in operands
                if each == "-" or (is_made(path := self.path_of(each)) and not place_of(path, self.history).section)
            )
            return [output for each in made if (output := self.read(each)) is not None]
        # FileCheck reads no input if the checks have a fault, as they do before any are written.
        source = dict(read_arguments(self.step.argv[1:])[0]).get("input-file") or "-"
        return [(self.step.check and self.step.check.input) or self.read(source) or b""]

    def checker(self, is_made: IsMade) -> tuple[Checker, Place] | None:
        """Return None for `diff`, and for a FileCheck with no check file."""
        operands = read_arguments(self.step.argv[1:])[1]
        if self.is_diff or not operands:
            return None
        checker = _FILECHECKS[self.step.name](self.line, self.history, self.outputs(is_made)[0], is_made)
        path = self.step.check.check_file if self.step.check else operands[0]
        return checker, place_of(self.path_of(path), self.history)


def is_comparison(step: Step) -> bool:
    return step.name in (*_FILECHECKS, "diff") and "not" not in step.prefix


def comparisons_in(transcript: Transcript) -> Iterator[Comparison]:
    """One that fails on a RUN line that passes all the same, as before `||`, is left out."""
    steps, done = transcript.steps, 0
    for line in transcript.lines:
        for step in line.steps:
            done += 1
            if is_comparison(step) and (line.exit_code or not step.exit_code):
                yield Comparison(transcript.path, line.line, steps[:done])
