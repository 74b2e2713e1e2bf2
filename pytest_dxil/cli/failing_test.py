"""Turns the path that a failure's `to reproduce:` line gives into a recorded run of that test."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pytest_dxil.compilers.compiler import Compiler
from pytest_dxil.compilers.families import KNOWN, compiler_of
from pytest_dxil.errors import InputError
from pytest_dxil.features.bisect.feature import Claim, claim_of
from pytest_dxil.features.feature import Test
from pytest_dxil.report.failure import first_culprit
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Step, Verdict

_Result = TypeVar("_Result")
_REPEATED = ("--lit-param", "--lit-path", "--lit-site-config", "--dxil-libllvm")
NO_SHADERS = (".ll", ".bc", ".mir", ".mlir", ".c", ".cc", ".cpp", ".cl", ".cu", ".m", ".test")
"""A file with any other suffix may be a shader."""


class NoCompiler(InputError):
    """The path is no test, or its run shows no compiler. A shader's RUN line may still do without a suite."""


class Recorded:
    """A test that has just run, with all that went through its pipes and files."""

    def __init__(self, test: Test, seconds: float) -> None:
        """`seconds` bounds each run of a compiler."""
        self.test, self._seconds = test, seconds
        try:
            self.transcript = test.run(Variant(record=True))
            self.step, self.compiler = self._suspect()
            """The compiler that failed, or whose output was found wrong, or else the one that ran last."""
            self.source = self.compiler.source  # A RUN line loses an input whose path has a space.
        except InputError as error:
            raise NoCompiler(error.cause, error.path, error.line) from None

    def compiler_of(self, step: Step) -> Compiler | None:
        return compiler_of(self.transcript, step, self.test.dxc, self._seconds, self.test.config)

    def claim(self) -> Claim:
        """Return what is behind the test's failure, or raise InputError."""
        return claim_of(self.transcript, lambda step: self.compiler if step is self.step else self.compiler_of(step))

    def _suspect(self) -> tuple[Step, Compiler]:
        transcript = self.transcript
        culprit = None if transcript.verdict is Verdict.TIMEOUT else first_culprit(transcript)
        for step in [*([culprit, *transcript.sources_of(culprit)] if culprit else []), *reversed(transcript.steps)]:
            if compiler := self.compiler_of(step):
                return step, compiler
        is_skipped = transcript.verdict in (Verdict.UNSUPPORTED, Verdict.SKIPPED)
        cause = f"it does not run here: {transcript.reason}" if is_skipped else f"it does not run {KNOWN}"
        raise transcript.error or InputError(cause, transcript.path)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add those of pytest's options that the `to reproduce:` line may have."""
    for flag in _REPEATED:
        parser.add_argument(flag, action="append", default=[], metavar="VALUE", help="as for pytest")


def given_options(arguments: argparse.Namespace) -> list[str]:
    return [f"{flag}={value}" for flag in _REPEATED for value in getattr(arguments, flag[2:].replace("-", "_"), ())]


def plugin_options() -> list[str]:
    """Return the options by which pytest loads our plugin even if it loads none by itself. Twice would be an error."""
    return [] if "pytest_dxil.plugin" in os.environ.get("PYTEST_PLUGINS", "").split(",") else ["-p", "dxil"]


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
                        results.append(work(Recorded(test, arguments.timeout)))
                    except BaseException as error:  # pytest would report it as a fault of its own.
                        errors.append(error)

    if path.is_dir():
        raise NoCompiler("this is a folder, and one test is needed", path)
    words = [*plugin_options(), "--collect-only", "-q", "--capture=no", f"--lit-timeout={arguments.timeout}"]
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
        raise NoCompiler("there is no such file, and no such test of a build folder", path)
    cause = "pytest finds no test here. For a source tree, give the path in the build folder, or --lit-site-config"
    has_fault = exit_code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
    raise NoCompiler(f"{cause}\n{said.getvalue().strip()}" if has_fault else cause, path)
