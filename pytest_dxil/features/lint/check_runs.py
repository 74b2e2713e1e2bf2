"""Gives the rules that look at matches one view of a test's FileCheck commands, whichever FileCheck ran them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.records import CheckRun
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Step


def passed_checks(steps: Sequence[Step], is_of_use: Callable[[Step, bytes], bool] | None = None) -> Iterator[CheckRun]:
    """Yield those that passed on a tool's output. `is_of_use` gets the command and its input, and may spare a run."""
    for before, step in zip([None, *steps], steps, strict=False):
        output = step.check.input if step.check else before.stdout if before and step.piped else b""
        if step.exit_code or not output or not (step.check or _is_filecheck(step)):
            continue
        if is_of_use and not is_of_use(step, output):
            continue
        try:  # Another FileCheck leaves no record of its matches, but the port can find them in the same input.
            check = step.check or driver.run(step.argv[1:], output, cwd=step.cwd, env={}, guesses=False)
        except LimitExceeded:
            continue
        if not check.exit_code and (step.piped or check.input != check.check_text):
            yield check


def _is_filecheck(step: Step) -> bool:
    return program_name(step.argv[0]).lower().endswith("filecheck")
