"""Says in one line which pass is behind a failed test."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from pytest_dxil.dxc.session import Session
from pytest_dxil.errors import InputError
from pytest_dxil.features.trace.bisecting.changes import Change
from pytest_dxil.features.trace.bisecting.commands import KNOWN, input_of, subject_of, upstream
from pytest_dxil.features.trace.bisecting.sought import Sought, sought_by
from pytest_dxil.features.trace.bisecting.subject import Subject
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.records import CheckRun
from pytest_dxil.report.failure import first_culprit
from pytest_dxil.system.programs import program_name
from pytest_dxil.transcript import Step, Transcript, Verdict


def guilty_pass(transcript: Transcript, session: Callable[[], Session], seconds: float) -> str:
    """The transcript's pipes must have been recorded. `seconds` bounds each run of a compiler.

    Raises InputError, with the cause, if there is no pass to name.
    """
    steps = transcript.steps

    def subjects(among: Iterable[Step]) -> list[Subject]:
        return [subject for step in among if (subject := subject_of(steps, step, session, seconds))]

    if transcript.verdict is Verdict.TIMEOUT:
        return _of_hang(subjects(transcript.lines[-1].steps))
    if not (step := first_culprit(transcript)):
        raise InputError("no command failed")
    if (check := _check_of(steps, step)) and check.failures and step.exit_code:
        return _of_check(check, subjects(upstream(steps, step)))
    if not (failed := subjects([step])):
        raise InputError(f"the command that failed is not {KNOWN}, nor a FileCheck that reads one")
    if not step.exit_code or "--crash" in step.prefix:
        raise InputError(f"{failed[0].name} was expected to fail in another way")
    return failed[0].failure()


def _check_of(steps: Sequence[Step], step: Step) -> CheckRun | None:
    """Where FileCheck's executable ran, our port reads the same input, to tell which directive failed."""
    if step.check or not re.fullmatch(r"FileCheck(-\d+)?", program_name(step.argv[0])):
        return step.check
    return driver.run(step.argv[1:], input_of(steps, step), cwd=step.cwd, env=step.env, guesses=False)


def _of_hang(subjects: list[Subject]) -> str:
    for subject in subjects[:-1]:
        try:
            return subject.failure()
        except InputError:
            continue
    if not subjects:
        raise InputError(f"the RUN line has no {KNOWN}")
    return subjects[-1].failure()


def _of_check(check: CheckRun, subjects: list[Subject]) -> str:
    """`subjects` are the compilers that the text went through, the last first."""
    if not subjects:
        raise InputError(f"FileCheck's input does not come from {KNOWN}")
    sought = sought_by(check, with_comments=subjects[0].prints_comments)
    if not sought:
        raise InputError("the fault is in the CHECK lines themselves")
    origin = ""
    for subject in subjects:
        for function in sought.functions:
            was_seen = False
            for view in subject.views(function):
                change, has_it = _last_change(view, sought)
                if change and change.maker:
                    return _sentence(change, sought, subject if len(subjects) > 1 else None)
                was_seen |= has_it
            if was_seen:
                origin = subject.origin
                break
    if not sought.is_wanted:
        return f"{sought.words} comes from {origin}" if origin else f"no pass has {sought.words} in its IR"
    if sought.count(check.input.decode(errors="replace")):
        return "no pass removed the wanted text: it is there, but not where the check looks for it"
    if origin:
        return "no pass removed the wanted text: the last IR has it, but the output does not"
    return "no pass ever had the wanted text"


def _last_change(changes: Iterable[Change], sought: Sought) -> tuple[Change | None, bool]:
    """Return the last that took wanted text or brought forbidden text, and whether any had the text."""
    has_it = False
    for change in changes:
        before, after = sought.count(change.before), sought.count(change.after)
        has_it |= bool(before or after)
        if before > after if sought.is_wanted else before < after:
            return change, True
    return None, has_it


def _sentence(change: Change, sought: Sought, of: Subject | None) -> str:
    deed = f"{'removed' if sought.is_wanted else 'made'} {sought.words}"
    place = f", in the function @{change.function}" * bool(change.function)
    return f"the pass {change.maker}{f' of {of.name}' if of else ''} {deed}{place}"
