"""Turns the path that a failure's `to reproduce:` line gives into a recorded run of that test."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pytest_dxil.compilers.compiler import Compiler
from pytest_dxil.compilers.families import KNOWN, compiler_of
from pytest_dxil.errors import InputError
from pytest_dxil.features.feature import Test
from pytest_dxil.report.failure import first_culprit
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Step, Transcript, Verdict

_Result = TypeVar("_Result")
_REPEATED = ("--lit-param", "--lit-path", "--lit-site-config", "--dxil-libllvm")


@dataclass(frozen=True, slots=True)
class Recorded:
    """A test that has just run, with all that went through its pipes and files."""

    test: Test
    transcript: Transcript
    seconds: float
    """For each run of a compiler."""

    def compiler_of(self, step: Step) -> Compiler | None:
        return compiler_of(self.transcript, step, self.test.dxc, self.seconds, self.test.config)

    def compiler(self) -> tuple[Step, Compiler]:
        """Return the compiler that failed, or whose output was found wrong, or else the one that ran last."""
        for step in self._suspects():
            if compiler := self.compiler_of(step):
                return step, compiler
        if error := self.transcript.error:
            raise error
        is_skipped = self.transcript.verdict in (Verdict.UNSUPPORTED, Verdict.SKIPPED)
        cause = f"it does not run here: {self.transcript.reason}" if is_skipped else f"it does not run {KNOWN}"
        raise InputError(cause, self.transcript.path)

    def _suspects(self) -> Iterator[Step]:
        if self.transcript.verdict is not Verdict.TIMEOUT and (culprit := first_culprit(self.transcript)):
            yield culprit
            yield from self.transcript.sources_of(culprit)
        yield from reversed(self.transcript.steps)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add those of pytest's options that the `to reproduce:` line may have."""
    for flag in _REPEATED:
        parser.add_argument(flag, action="append", default=[], metavar="VALUE", help="as for pytest")


def given_options(arguments: argparse.Namespace) -> list[str]:
    return [f"{flag}={value}" for flag in _REPEATED for value in getattr(arguments, flag[2:].replace("-", "_"), ())]


def with_test(path: Path, arguments: argparse.Namespace, work: Callable[[Recorded], _Result]) -> _Result:
    """Run the test once, and call `work` while its temporary files and its DXC library are still there.

    pytest finds the test's lit config, which knows its substitutions and where its tools are. `arguments` has
    `timeout` and `dxc_library`, and may have what `add_options` adds.
    """
    import pytest

    from pytest_dxil.plugin.feature_view import ItemTest
    from pytest_dxil.plugin.items import LitItem

    results: list[_Result] = []
    errors: list[BaseException] = []
    streams, said = (sys.stdout, sys.stderr), io.StringIO()

    class Runner:
        def pytest_collection_finish(self, session: pytest.Session) -> None:
            for test in [ItemTest(item) for item in session.items if isinstance(item, LitItem)][:1]:
                with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
                    try:
                        results.append(work(Recorded(test, test.run(Variant(record=True)), arguments.timeout)))
                    except BaseException as error:  # pytest would report it as a fault of its own.
                        errors.append(error)

    if path.is_dir():
        raise InputError("this is a folder, and one test is needed", path)
    words = ["-p", "dxil", "--collect-only", "-q", "--capture=no", f"--lit-timeout={arguments.timeout}"]
    words += given_options(arguments)
    words += [f"--dxc-library={arguments.dxc_library}"] if arguments.dxc_library else []
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        exit_code = pytest.main([*words, f"-olit_suffixes={path.suffix}", os.path.abspath(path)], [Runner()])
    if errors:
        raise errors[0]
    if results:
        return results[0]
    if exit_code == pytest.ExitCode.INTERRUPTED and "KeyboardInterrupt" in said.getvalue():
        raise KeyboardInterrupt
    if not path.exists():
        raise InputError("there is no such file, and no such test of a build folder", path)
    cause = "pytest finds no test here. For a source tree, give the path in the build folder, or --lit-site-config"
    has_fault = exit_code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    raise InputError(f"{cause}\n{said.getvalue().strip()}" if has_fault else cause, path)
