"""What one test reached, as a small JSON value. Making it needs no database, so a worker never loads one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pytest_dxil.dxil.calls import Call, distinct_calls
from pytest_dxil.errors import InputError

if TYPE_CHECKING:
    from pytest_dxil.transcript import Step, Transcript

FORMAT = 1
MAX_ITEMS = 2000
_MAX_MESSAGE_BYTES = 1000
_OPTIMIZERS = ("opt", "dxopt")
_VALIDATOR_SPOKE = re.compile(rb"alidation (?:errors|failed)")
# Not in a comment or in metadata, which may quote the test's own CHECK lines.
_ERROR = re.compile(rb"^(?![ \t]*(?:[!;]|//))[^\n]{0,2000}?\berror: ([^\r\n]+)", re.MULTILINE)


@dataclass(frozen=True)
class Note:
    test: str
    calls: list[Call]
    passes: list[str]
    messages: list[str]


def take(test: str, transcript: Transcript) -> dict[str, Any]:
    steps = transcript.steps
    # A set, since FileCheck's input is mostly the output of the step before it.
    outputs = {text for step in steps for text in _outputs(step) if text}
    calls = {call for text in outputs for call in distinct_calls(text)}
    passes = {name for step in steps if _program(step) in _OPTIMIZERS for name in _pass_names(step)}
    errors = {error for text in outputs if _VALIDATOR_SPOKE.search(text) for error in _ERROR.findall(text)}
    messages = {error[:_MAX_MESSAGE_BYTES].decode(errors="replace") for error in errors}
    return {
        "format": FORMAT,
        "test": test,
        "calls": [list(call) for call in sorted(calls)[:MAX_ITEMS]],
        "passes": sorted(passes)[:MAX_ITEMS],
        "messages": sorted(messages)[:MAX_ITEMS],
    }


def parse(value: Any) -> Note:
    version = value.get("format") if isinstance(value, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"a coverage note has format {version}, and this pytest-dxil reads {FORMAT}: upgrade it")
    match value:
        case {"format": 1, "test": str(test), "calls": list(calls), "passes": list(passes), "messages": list(messages)}:
            well_typed = all(isinstance(call, list) and list(map(type, call)) == [int, str, str] for call in calls)
            if well_typed and all(isinstance(text, str) for text in passes + messages):
                return Note(test, [Call(*call) for call in calls], passes, messages)
    raise InputError(f"not a coverage note: {value!r:.100}")


def _program(step: Step) -> str:
    return os.path.basename(step.argv[0]).lower().removeprefix("%").removesuffix(".exe") if step.argv else ""


def _outputs(step: Step) -> tuple[bytes, ...]:
    if step.check:
        return (step.check.input,)
    return () if _program(step) == "filecheck" else (step.stdout, step.stderr)  # Its errors quote the CHECK lines.


def _pass_names(step: Step) -> Iterator[str]:
    words = list(step.argv[1:])
    if "-pf" in words[:-1]:
        words += _pass_file(os.path.join(step.cwd, words[words.index("-pf") + 1]))
    return (word.lstrip("-").partition(",")[0] for word in words if word.startswith("-"))


def _pass_file(path: str) -> list[str]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return [line.strip() for line in file]
    except OSError:  # The test has removed it, or failed for want of it.
        return []
