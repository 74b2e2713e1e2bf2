"""Notes what each test reached, which needs no database, and sets the notes of a run against the database."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_dxil.dxil import Database, Operation, load
from pytest_dxil.dxil.calls import Call, distinct_calls, overloads_of
from pytest_dxil.features.feature import Feature, Summary, Test
from pytest_dxil.report.text import counted
from pytest_dxil.transcript import Step, Transcript

_NAMES_SHOWN = 12
MAX_ITEMS = 2000
_MAX_MESSAGE_BYTES = 1000
_OPTIMIZERS = ("opt", "dxopt", "%opt", "%dxopt")
_VALIDATOR_SPOKE = re.compile(rb"alidation (?:errors|failed)")
# Not in a comment or in metadata, which may quote the test's own CHECK lines.
_ERROR = re.compile(rb"^(?![ \t]*(?:[!;]|//))[^\n]{0,2000}?\berror: ([^\r\n]+)", re.MULTILINE)


@dataclass(frozen=True)
class Reached:
    """What one test reached. It is stored in results files."""

    test: str
    calls: list[Call]
    passes: list[str]
    messages: list[str]


@dataclass
class Target:
    """Something that a test could reach."""

    name: str
    detail: str = ""
    tests: set[str] = field(default_factory=set)


class Totals:
    """The coverage of one run, or of several shards."""

    def __init__(self, database: Database, notes: list[Reached]) -> None:
        self._database = database
        self._tests = len(notes)
        operations = [each for each in database.operations if not each.reserved]
        self._operations = {each.opcode: Target(each.name, each.category) for each in operations}
        self._overloads = {each.opcode: dict(_overload_targets(each)) for each in operations}
        self._passes = {each.name: Target(each.name, each.description or each.cpp_class) for each in database.passes}
        self._rules = [Target(each.name, each.message) for each in database.rules if each.message]
        self._unknown_calls: set[str] = set()
        self._count_calls(notes)
        for name, tests in _tests_by(notes, lambda note: note.passes).items():
            if name in self._passes:
                self._passes[name].tests |= tests
        self._count_messages(notes)

    def lines(self, verbose: bool = False) -> list[str]:
        """Return the report for a terminal. Unless `verbose`, long lists are cut."""
        lines = [f"{counted(self._tests, 'test')}, against {self._database.origin}"]
        groups = self._groups()
        for title, targets in groups.items():
            reached = sum(bool(target.tests) for target in targets)
            lines.append(f"{title:17}{reached:4} of {len(targets):<4} {reached * 100 // len(targets):3}%")
        if not self._rules:
            lines.append("validation rules need their messages: give --dxc-source")
        for title, targets in groups.items():
            lines += _listed(f"{title} not reached", [each.name for each in targets if not each.tests], verbose)
            if verbose:
                lines += _listed(f"{title} reached", [each.name for each in targets if each.tests], verbose)
        return lines + _listed(
            f"calls that {self._database.origin} does not have", sorted(self._unknown_calls), verbose
        )

    def html(self) -> str:
        """Return the report as a page that needs no other file."""
        from pytest_dxil.dxil.rendering import render

        return render(
            "coverage.html",
            folder=Path(__file__).parent,
            db=self._database,
            tests=self._tests,
            groups=self._groups(),
            operations=self._operations,
            overloads=self._overloads,
            unknown_calls=sorted(self._unknown_calls),
        )

    def _groups(self) -> dict[str, list[Target]]:
        groups = {
            "operations": list(self._operations.values()),
            "overloads": [target for targets in self._overloads.values() for target in targets.values()],
            "passes": sorted(self._passes.values(), key=lambda target: target.name),
            "validation rules": sorted(self._rules, key=lambda target: target.name),
        }
        return {title: targets for title, targets in groups.items() if targets}

    def _count_calls(self, notes: list[Reached]) -> None:
        for call, tests in _tests_by(notes, lambda note: note.calls).items():
            operation = self._database.find(call.opcode)
            chosen = None
            if operation and not operation.reserved and operation.op_class == call.op_class:
                self._operations[operation.opcode].tests |= tests
                chosen = overloads_of(operation, call.suffix)
                for key in enumerate(chosen or ()):
                    self._overloads[operation.opcode][key].tests |= tests
            if chosen is None:
                self._unknown_calls.add(f"dx.op.{call.op_class}.{call.suffix}".rstrip(".") + f"({call.opcode})")

    def _count_messages(self, notes: list[Reached]) -> None:
        messages = _tests_by(notes, lambda note: note.messages)
        shapes = [(*_shape_of(rule.detail), rule) for rule in self._rules] if messages else []
        for message, tests in messages.items():
            fits = [(length, rule) for shape, length, rule in shapes if shape.match(message)]
            # "%0 must be %1." fits many messages: the rule with the most text of its own is the one that spoke.
            most = max((length for length, _ in fits), default=0)
            for length, rule in fits:
                if length == most:
                    rule.tests |= tests


def _overload_targets(operation: Operation) -> Iterator[tuple[tuple[int, str], Target]]:
    for index, names in enumerate(operation.overload_sets):
        for name in names:
            label = f"$T{index}={name}" if index else name
            yield (index, name), Target(f"{operation.name}.{label}", label)


def _tests_by(notes: list[Reached], keys: Callable[[Reached], Iterable[Any]]) -> dict[Any, set[str]]:
    tests = defaultdict(set)
    for note in notes:
        for key in keys(note):
            tests[key].add(note.test)
    return tests


def _shape_of(template: str) -> tuple[re.Pattern[str], int]:
    """Return what matches a rule's message, and how long its own text is. The validator may add more at the end."""
    pieces = re.split(r"%\d", template)
    return re.compile(fnmatch.translate("*".join(map(glob.escape, pieces)) + "*")), sum(map(len, pieces))


def _listed(title: str, names: list[str], verbose: bool) -> list[str]:
    if not names:
        return []
    shown = names if verbose else names[:_NAMES_SHOWN]
    more = f" and {len(names) - len(shown)} more (-v lists them)" if len(shown) < len(names) else ""
    return textwrap.wrap(f"{title}: {', '.join(shown)}{more}", 100, subsequent_indent="  ", break_on_hyphens=False)


class Coverage(Feature[Reached]):
    reads_output = True

    def check(self) -> None:
        load(self.settings.path("dxc_source"))

    def observe(self, test: Test, transcript: Transcript) -> Reached:
        steps = transcript.steps
        # A set, since FileCheck's input is mostly the output of the step before it.
        outputs = {text for step in steps for text in _outputs(step) if text}
        calls = {call for text in outputs for call in distinct_calls(text)}
        passes = {name for step in steps if step.name.lower() in _OPTIMIZERS for name in _pass_names(step)}
        errors = {error for text in outputs if _VALIDATOR_SPOKE.search(text) for error in _ERROR.findall(text)}
        messages = {error[:_MAX_MESSAGE_BYTES].decode(errors="replace") for error in errors}
        return Reached(test.name, sorted(calls)[:MAX_ITEMS], sorted(passes)[:MAX_ITEMS], sorted(messages)[:MAX_ITEMS])

    def summarize(self, notes: Mapping[str, Reached]) -> Summary:
        totals = Totals(load(self.settings.path("dxc_source")), list(notes.values()))
        page = self.settings.path("dxil_coverage_html")
        return Summary(
            "DXIL coverage", totals.lines(self.settings.verbose), pages={page: totals.html()} if page else {}
        )


def _outputs(step: Step) -> tuple[bytes, ...]:
    if step.check:
        return (step.check.input,)
    return () if step.is_filecheck else (step.stdout, step.stderr)  # Its errors quote the CHECK lines.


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


FEATURE = Coverage
