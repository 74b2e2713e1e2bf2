"""GoogleTest under `dxil-lit`: lit's pieces of each binary keep their names, and we choose and run their cases."""

from __future__ import annotations

import argparse
import dataclasses
import os
import random
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import lit.Test
from lit.cl_arguments import TestOrder

from pytest_dxil.errors import InputError
from pytest_dxil.lit_command.progress import writable
from pytest_dxil.process.launcher import Launcher
from pytest_dxil.report.result import conclude
from pytest_dxil.run.suite.discovery import Folder
from pytest_dxil.run.suite.gtest.blame import run_cases
from pytest_dxil.run.suite.gtest.output import DamagedReport, read_report
from pytest_dxil.run.suite.gtest.program import Abilities, list_cases, lit_name_of, program_of
from pytest_dxil.run.suite.patches import take_over_googletest
from pytest_dxil.run.suite.variables import Choices
from pytest_dxil.transcript import Transcript, Verdict

if TYPE_CHECKING:
    from pytest_dxil.run.suite.runner import Runner

_LISTS = ("xfail", "xfail_not", "unsupported", "unsupported_not")


@dataclass(slots=True)
class Piece:
    """What one of lit's tests stands for. It is the attribute `gtest_piece` of that test."""

    abilities: Abilities
    place: tuple[str, ...]
    """The start of each case's path in the suite."""
    cases: list[str] = dataclasses.field(default_factory=list)
    expected_to_fail: set[str] = dataclasses.field(default_factory=set)
    not_run: dict[str, str] = dataclasses.field(default_factory=dict)
    """For each, the name of lit's result code."""


class Pieces:
    """Lists the binaries while lit discovers tests, and applies lit's options that take names to each case."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._filter, self._filter_out = options.filter, options.filter_out
        self._excludes_xfail = options.exclude_xfail
        self._choices = Choices({f"LIT_{name.upper()}": ";".join(getattr(options, name)) for name in _LISTS})
        self._launcher = Launcher(warm=False)
        self._listed: dict[str, tuple[list[str], Abilities]] = {}
        self._wanted = options.filter = _Widened(options.filter)
        self._unwanted = options.filter_out = _Widened(options.filter_out)
        take_over_googletest(lambda config: Folder(None, (), config).is_googletest, self._count, self._fill, _unfold)

    def close(self) -> None:
        """End the process that watched the listings."""
        self._launcher.close()
        self._launcher = Launcher(warm=False)

    def _count(self, path: str, settings: Any, config: Any) -> int | None:
        program = program_of(path, config, self._launcher, float(config.maxIndividualTestTime or 0), os.getcwd(), {})
        try:
            cases, abilities = list_cases(program)
        except (InputError, OSError) as error:
            settings.warning(f"unable to discover google-tests in {path!r}: {getattr(error, 'cause', error)}")
            return None
        if abilities.takes_flags:  # Otherwise it is a wrapper made for lit's own way of running it.
            self._listed[path] = cases, abilities
        return len(cases)

    def _fill(self, tests: list[Any]) -> Iterator[Any]:
        by_binary: dict[str, list[Any]] = {}
        for test in tests:
            by_binary.setdefault(test.file_path, []).append(test)
        for path, pieces in by_binary.items():
            if path not in self._listed:
                yield from pieces
                continue
            (cases, abilities), first = self._listed.pop(path), pieces[0]
            place = first.path_in_suite[:-2]  # Without the piece's index and the count of pieces.
            if not abilities.writes_json:  # Each case has a process, so each is a test, as under the lit of its time.
                place = first.path_in_suite if first.path_in_suite[-1] == os.path.basename(path) else place
                pieces = [_case_test(first, place, case, first.gtest_json_file) for case in cases]
            for index, test in enumerate(pieces):
                test.gtest_piece = self._choose(test, Piece(abilities, place), cases[index :: len(pieces)])
                (self._wanted if test.gtest_piece.cases else self._unwanted).names.add(test.getFullName())
                yield test

    def _choose(self, test: Any, piece: Piece, cases: list[str]) -> Piece:
        """An option may name a case or its piece."""
        binary = f"{test.suite.config.name} :: {'/'.join(piece.place)}"
        for case in cases:
            name = f"{binary}/{lit_name_of(case)}"
            names = (name, test.getFullName())
            if not any(map(self._filter.search, names)) or any(map(self._filter_out.search, names)):
                continue
            piece.cases.append(case)
            if self._choices.expects_failure(name):
                piece.expected_to_fail.add(case)
            if self._choices.is_unsupported(name):
                piece.not_run[case] = "UNSUPPORTED"
            elif self._excludes_xfail and case in piece.expected_to_fail:
                piece.not_run[case] = "EXCLUDED"
        return piece


class _Widened:
    """Stands for the regex of a filter, and also matches the pieces that their cases have decided on."""

    def __init__(self, regex: re.Pattern[str]) -> None:
        self._regex = regex
        self.names: set[str] = set()

    def search(self, name: str) -> object:
        return name in self.names or self._regex.search(name)


def run_piece(test: Any, runner: Runner, launcher: Launcher, order: object) -> Transcript:
    """The transcript's `lit_result` has the attribute `gtest_cases`, with lit's result for each case."""
    piece, path = test.gtest_piece, test.file_path
    seconds, variables = runner.timeout_of(test.config), runner.temporary_variables
    program = program_of(path, test.config, launcher, seconds, os.getcwd(), variables, piece.abilities)
    if TestOrder(order) is TestOrder.RANDOM:
        flags = ("--gtest_shuffle", f"--gtest_random_seed={random.randint(1, 99_999)}")
        program = dataclasses.replace(program, argv=(*program.argv, *flags))
    cases = [case for case in piece.cases if case not in piece.not_run]
    try:
        with runner.turn_in_group(test):
            results = run_cases(program, cases)
    except InputError as error:
        return Transcript(path, Verdict.UNRESOLVED, error=error)
    shown = {case: lit.Test.Result(getattr(lit.Test, code), "", 0.0) for case, code in piece.not_run.items()}
    failures = []
    piece_may_fail = piece.abilities.writes_json and test.isExpectedToFail()
    for case in cases:
        is_excused = piece_may_fail and results[case].verdict is Verdict.FAIL
        transcript = results[case].as_transcript(path, is_excused or case in piece.expected_to_fail)
        result = conclude(case, transcript)
        shown[case] = lit.Test.Result(getattr(lit.Test, result.verdict.value), writable(result.text), result.seconds)
        failures += [result] if result.verdict.is_failure else []
    whole = Transcript(path, Verdict.FAIL if failures else Verdict.PASS, reason=failures[0].reason if failures else "")
    if not piece.abilities.writes_json:
        code = shown[piece.cases[0]].code
        whole.lit_result = lit.Test.Result(code, shown[piece.cases[0]].output)
    else:
        if failures and all(result.verdict is Verdict.TIMEOUT for result in failures):
            whole.verdict = Verdict.TIMEOUT
        elif piece_may_fail and not failures:
            excused = any(result.code is lit.Test.XFAIL for result in shown.values())
            whole.verdict, whole.reason = Verdict.XFAIL if excused else Verdict.XPASS, "XFAIL: *"
        output = "\n\n".join(result.text for result in failures)
        whole.lit_result = lit.Test.Result(getattr(lit.Test, whole.verdict.value), output)
    whole.lit_result.gtest_cases = shown
    return whole


def _unfold(tests: list[Any]) -> list[Any]:
    unfolded = []
    for test in tests:
        results = getattr(test.result, "gtest_cases", {})
        if not results and test.gtest_json_file:
            _refuse_damaged_report(test)
        start = test.result.start or 0.0
        for case, result in results.items():
            unfolded.append(_case_test(test, test.gtest_piece.place, case))
            result.pid, result.start, start = test.result.pid or 0, start, start + result.elapsed
            unfolded[-1].result = result
        if not results or (test.isFailure() and not any(result.code.isFailure for result in results.values())):
            unfolded.append(test)
    return unfolded


def _refuse_damaged_report(test: Any) -> None:
    """For a piece that lit's format ran. lit would end in a traceback."""
    try:
        read_report(test.gtest_json_file)
    except DamagedReport as damage:
        os.remove(test.gtest_json_file)
        test.result.code, test.result.output = lit.Test.FAIL, f"it wrote a damaged JSON report ({damage})"
        print(f"error: {test.getFullName()}: {test.result.output}", file=sys.stderr)


def _case_test(piece: Any, place: tuple[str, ...], case: str, json_file: str | None = None) -> Any:
    return lit.Test.Test(piece.suite, (*place, *case.split(".", 1)), piece.config, piece.file_path, json_file)
