"""`dxil-reduce`: shrinks a shader or a module for as long as the same thing happens to it."""

from __future__ import annotations

import argparse
import contextlib
import io
import math
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_dxil.cli import dxc_commands
from pytest_dxil.errors import InputError, user_regex
from pytest_dxil.extract import record
from pytest_dxil.features.reduce import llvm, paused, shader
from pytest_dxil.features.reduce.goal import Request
from pytest_dxil.plugin.run.items import ScriptItem
from pytest_dxil.reduce.search import line_count
from pytest_dxil.report.text import to_text
from pytest_dxil.run.variant import Variant
from pytest_dxil.transcript import Transcript

_LLVM_SUFFIXES = (".ll", ".bc", ".mir")
_SECONDS_BETWEEN_LINES = 5.0
"""Of progress, where it goes to a log."""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    return dxc_commands.run("dxil-reduce", lambda: _reduce(arguments))


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="dxil-reduce",
        usage="%(prog)s [--keep REGEX] -o OUT INPUT [-- DXC OPTIONS | DXOPT FLAGS | OPT OR LLC COMMAND]",
        description="Shrink an input while the compiler still crashes in the same pass, or reports the same error.",
        epilog="With nothing after --, the input's RUN line says how to compile it. Ctrl-C keeps the best so far.",
        allow_abbrev=False,
    )
    parser.add_argument("input", metavar="INPUT", type=Path, help="a shader, a paused module, or a test of opt or llc")
    parser.add_argument("-o", dest="output", metavar="OUT", type=Path, required=True, help="the file to write")
    parser.add_argument("--keep", metavar="REGEX", help="shrink while the output, or the failure's text, matches this")
    return dxc_commands.parse(parser, argv)


def _reduce(arguments: argparse.Namespace) -> None:
    source, output, words = arguments.input, arguments.output, arguments.options
    if not source.is_file():
        raise InputError("this is not a regular file" if source.exists() else "there is no such file", source)
    if output.exists() and output.samefile(source):
        raise InputError("this is the input itself, so it is not overwritten", output)
    keep = None if arguments.keep is None else user_regex(arguments.keep, "--keep")
    with contextlib.closing(_Progress(output)) as progress:
        request = Request(source, output, words, keep, progress)
        if words and llvm.is_tool(words[0]):
            llvm.shrink(request, llvm.given_command(request, arguments.timeout))
        elif (is_paused := paused.is_one(source)) or source.suffix not in _LLVM_SUFFIXES:
            with dxc_commands.opened(arguments, source) as compiler:
                (paused if is_paused else shader).shrink(request, compiler)
        elif words:
            raise InputError("for a module of LLVM's, what follows -- is a command that starts with opt or llc", source)
        else:
            llvm.shrink(
                request, llvm.command_of_test(request, _run_as_test(source, arguments.timeout), arguments.timeout)
            )


def _run_as_test(path: Path, seconds: float) -> Transcript:
    """pytest finds the test's lit config, which knows its substitutions and where its tools are."""
    transcripts: list[Transcript] = []

    class Runner:
        def pytest_collection_finish(self, session: pytest.Session) -> None:
            transcripts.extend(
                item.run(Variant(record=True)) for item in session.items[:1] if isinstance(item, ScriptItem)
            )

    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        words = ["--collect-only", "-q", "--capture=no", f"--lit-timeout={seconds}", f"-olit_suffixes={path.suffix}"]
        exit_code = pytest.main(["-p", "dxil", *words, os.path.abspath(path)], [Runner()])
    if exit_code == pytest.ExitCode.INTERRUPTED and "KeyboardInterrupt" in said.getvalue():
        raise KeyboardInterrupt
    if not transcripts:
        cause = "it has no RUN line that pytest collects. Give the command after --, as in `-- llc -O2`"
        has_fault = exit_code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        raise InputError(cause + f"\n{said.getvalue().strip()}" * has_fault, path)
    return transcripts[0]


class _Progress:
    """Saves each better input at once, so that the best is there however the command ends."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._first_lines = self._lines = self._trials = 0
        self._is_saved = False
        self._start, self._shown = time.monotonic(), -math.inf

    def begin(self, goal: str, text: str) -> None:
        print(f"Keeping this: {to_text(os.fsencode(goal), 400)}", flush=True)
        self._first_lines = self._lines = line_count(text)

    def tried(self, trials: int, better: str | None) -> None:
        self._trials = trials
        if better is not None:
            record.save(self._output, better.encode(errors="surrogateescape"))
            self._lines, self._is_saved = line_count(better), True
        if sys.stderr.isatty():
            print(f"\r{self._state():<60}\r", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._shown > _SECONDS_BETWEEN_LINES:
            self._shown = time.monotonic()
            print(self._state(), file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._is_saved:
            print(f"{self._output}: {self._state()}")

    def _state(self) -> str:
        seconds = time.monotonic() - self._start
        return f"{self._lines} lines, from {self._first_lines}, after {self._trials} trials in {seconds:.0f} s"
