"""Finds the compilers among the commands of a test, and what each was given."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pytest_dxil.command import Command
from pytest_dxil.compilers.dxc_drivers import InProcess
from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.features.trace.bisecting.dxc import Dxc
from pytest_dxil.features.trace.bisecting.llvm import Clang, Llc, Opt
from pytest_dxil.features.trace.bisecting.mlir import MlirOpt
from pytest_dxil.features.trace.bisecting.subject import Subject
from pytest_dxil.features.trace.rerun import Executable
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Step

KNOWN = "dxc, opt, llc, clang or mlir-opt"
_EXECUTABLES: dict[str, Callable[[Executable], Subject]] = {
    "opt": Opt,
    "llc": Llc,
    "clang": Clang,
    "clang++": Clang,
    "mlir-opt": MlirOpt,
}


def subject_of(steps: Sequence[Step], step: Step, session: Callable[[], Session], seconds: float) -> Subject | None:
    """Return None unless `step` is a compiler. `session` gives DXC's library, and `seconds` bounds each run."""
    name = re.sub(r"-\d+$", "", program_name(step.argv[0])).lower()
    if name == "dxc":
        return Dxc(InProcess(session(), seconds=seconds), step.argv[1:], step.cwd)
    if name not in _EXECUTABLES or not step.executable:
        return None
    command = Command(argv=step.argv, env=step.env or os.environ, cwd=step.cwd, executable=step.executable)
    return _EXECUTABLES[name](Executable(command, input_of(steps, step), seconds))


def input_of(steps: Sequence[Step], step: Step) -> bytes:
    """What went through a pipe is known only if the run recorded its pipes."""
    if step.stdin_path:
        try:
            return Path(step.cwd, step.stdin_path).read_bytes()
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", step.stdin_path) from None
    return steps[_index(steps, step) - 1].stdout if step.piped else b""


def upstream(steps: Sequence[Step], step: Step) -> Iterator[Step]:
    """Yield the step whose output `step` read, then the one before that."""
    index = _index(steps, step)
    while index:
        if steps[index].piped:
            index -= 1
        else:
            named = steps[index].named_files()
            index = max((at for at in range(index) if named & _written_by(steps[at])), default=-1)
            if index < 0:
                return
        yield steps[index]


def _written_by(step: Step) -> set[str]:
    """A command writes the files that it names with `>`, `-o` or one of DXC's `-F` options."""
    found = re.findall(r"\0(?:--?o[\0=]|[-/]F[ceo]\0?)([^\0]+)", "\0".join(step.argv))
    paths = [*found, step.stdout_path, step.stderr_path]
    return {os.path.normpath(os.path.join(step.cwd, path)) for path in paths if path}


def _index(steps: Sequence[Step], step: Step) -> int:
    return next(index for index, each in enumerate(steps) if each is step)
