"""Finds the pass after which the validator has the complaint that it has of the finished shader."""

from __future__ import annotations

import re

from pytest_dxil.checks.read import Language, Output, read
from pytest_dxil.compilers.dxc_drivers import CompilerFailed, text_of
from pytest_dxil.compilers.dxc_pipeline import Invocation
from pytest_dxil.dxc import jobs
from pytest_dxil.features.trace.ending import Ending, Kind
from pytest_dxil.features.trace.history import History, Replay, Stage

_NOTE = re.compile(r"^note: at '(.*)' in block '.*' of function '(.*)'|^  (\S.*)", re.MULTILINE)
_ATTACHMENTS = re.compile(r"(?s)(?:, ![\w.]+ !\x01| #\x01|\n).*")


def first_invalid(replay: Replay, ending: Ending) -> tuple[Invocation | None, str, bool]:
    """Return the pass and the function, where they are known, and whether the first DXIL had the fault already."""
    stages = list(History(replay).stages())
    note = _NOTE.search(ending.said)
    function = f"@{note[2]}" if note and note[2] else ""
    lowered = next((index for index, stage in enumerate(stages) if stage.invocation.name == "dxilgen"), len(stages))
    suspect = None
    for stage in reversed(stages[lowered:]):
        complains = _complains_after(replay, stage.invocation, ending)
        if complains is False and suspect:
            return suspect, function, False
        suspect = stage.invocation if complains else suspect
    if not suspect or suspect.name != "dxilgen":
        return suspect, function, False
    # The validator reads only DXIL. Before that, all that can be followed is the instruction that it names.
    return _writer_of(note[1] or note[3], stages) if note else None, function, True


def _complains_after(replay: Replay, invocation: Invocation, ending: Ending) -> bool | None:
    """Return None if the validator cannot read the module at this point."""
    try:
        paused = replay.shader.paused_after(replay.invocations[: replay.invocations.index(invocation) + 1])
        said = replay.compiler.call(jobs.validation_errors, paused.encode())
    except CompilerFailed:
        return None
    return None if said is None else ending.is_like(Ending(Kind.INVALID, text_of(said)))


def _writer_of(instruction: str, stages: list[Stage]) -> Invocation | None:
    """Return the last pass that wrote a line like `instruction` where there was none."""
    # After the module, whose types it names.
    wanted = _ATTACHMENTS.sub(
        "", read("\n".join([*stages[-1].diff.new.lines, instruction]), Language.LLVM).forms.shapes[-1]
    )

    def has_it(listing: Output) -> bool:
        return any(_ATTACHMENTS.sub("", shape) == wanted for shape in listing.forms.shapes)

    return next((each.invocation for each in stages[::-1] if has_it(each.diff.new) and not has_it(each.diff.old)), None)
