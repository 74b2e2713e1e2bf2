"""`dxil-reduce`: shrinks a failing test, or any compiler's input, for as long as the same thing happens to it."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_dxil import user_files
from pytest_dxil.checks.paused import run_word
from pytest_dxil.cli import dxc_commands, failing_test
from pytest_dxil.cli.failing_test import NO_SHADERS, NoCompiler, Recorded
from pytest_dxil.command import Command
from pytest_dxil.compilers.compiler import Kind
from pytest_dxil.compilers.dxc import Dxc, Dxopt
from pytest_dxil.compilers.dxc_drivers import InProcess, argument_for
from pytest_dxil.compilers.families import EXECUTABLES, KNOWN, family_of
from pytest_dxil.dxc.locate import choose
from pytest_dxil.dxc.options import Options
from pytest_dxil.errors import InputError, located_in, os_error_as, user_regex
from pytest_dxil.extract.options import check_spelling, library_options, read_shader, run_line_library_options
from pytest_dxil.features.bisect.feature import cause_of, has_failed_command
from pytest_dxil.features.reduce.goal import SAY_WHAT_TO_KEEP
from pytest_dxil.features.reduce.reduction import Settings, Subject, reduce
from pytest_dxil.files import write_atomically
from pytest_dxil.reduce.search import line_count
from pytest_dxil.report.text import to_text
from pytest_dxil.system.programs import find_program

_DXC_TRIPLE = 'target triple = "dxil-ms-dx"'
"""Upstream LLVM's DirectX target has others."""
_SECONDS_BETWEEN_LINES = 5.0
"""Of progress, where it goes to a log."""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)

    def work() -> None:
        with located_in(arguments.input):
            _reduce(arguments)

    return dxc_commands.run("dxil-reduce", work)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="dxil-reduce",
        usage="%(prog)s [--keep REGEX | --test COMMAND] -o OUT INPUT [-- COMPILER COMMAND | DXC OPTIONS]",
        description="Shrink an input and its pipeline while the compiler still fails in the same way.",
        epilog="With nothing after --, the input is run as a test, to see its compiler. Ctrl-C keeps the best so far.",
        allow_abbrev=False,
    )
    parser.add_argument("input", metavar="INPUT", type=Path, help="a test, as pytest takes it, or a compiler's input")
    parser.add_argument("-o", dest="output", metavar="OUT", type=Path, required=True, help="the file to write")
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--keep", metavar="REGEX", help="shrink while the output, or the failure's text, matches this")
    kept.add_argument("--test", metavar="COMMAND", help="shrink while this exits with 0 for the file at %%s")
    cores = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    parser.add_argument(
        "-j", dest="jobs", metavar="N", type=int, default=cores, help="trials at once (default: all cores)"
    )
    parser.add_argument("--reducer", metavar="PROGRAM", help="the llvm-reduce, mlir-reduce or cvise to use, or `none`")
    failing_test.add_options(parser)
    arguments = dxc_commands.parse(parser, argv)
    if arguments.jobs < 1:
        parser.error("-j must be at least 1")
    return arguments


def _reduce(arguments: argparse.Namespace) -> None:
    path = arguments.input
    keep = None if arguments.keep is None else user_regex(arguments.keep, "--keep")

    def shrink(subject: Subject) -> None:
        output = arguments.output
        # A test may give its compiler another file.
        is_read = subject.compiler and output.is_file() and user_files.read(output) == subject.compiler.source
        if is_read or (output.exists() and output.samefile(subject.path)):
            raise InputError("this is the input itself, so it is not overwritten", output)
        with contextlib.closing(_Progress(output)) as progress:
            limits = {"seconds": arguments.timeout, "jobs": arguments.jobs, "reducer": arguments.reducer}
            reduce(subject, Settings(output=output, keep=keep, test=arguments.test, progress=progress, **limits))

    if not arguments.options:
        try:
            failing_test.with_test(path, arguments, lambda run: shrink(_of_test(run, arguments)))
            return
        except NoCompiler as error:  # --test needs no RUN line at all.
            if not path.is_file():
                raise
            if path.suffix in NO_SHADERS and not arguments.test:
                hint = "Or give the compiler's command after --, as in `-- llc -O2`"
                raise InputError(f"{error.cause}\n{hint}", error.path, error.line) from None
    if not path.is_file():
        raise InputError("this is not a regular file" if path.exists() else "there is no such file")
    with contextlib.ExitStack() as stack:
        shrink(_of_words(arguments, lambda: stack.enter_context(dxc_commands.opened(arguments, path))))


def _of_test(run: Recorded, arguments: argparse.Namespace) -> Subject:
    compiler = run.compiler
    path, has_failed, finding = Path(run.transcript.path), has_failed_command(run.transcript), None
    if arguments.test or (isinstance(compiler, Dxc) and not has_failed):
        compilers = filter(None, map(run.compiler_of, run.transcript.steps))
        first_reader = next((each for each in compilers if each.source == path.read_bytes()), None)
        if arguments.test and not first_reader:
            return Subject(path)
        compiler = first_reader or compiler
    elif has_failed and arguments.keep is None and compiler.expected and compiler.expected.kind is Kind.SUCCESS:
        try:
            claim = run.claim()
        except InputError as error:
            raise InputError(f"no pass is behind its failure ({cause_of(error)}), so {SAY_WHAT_TO_KEEP}") from None
        compiler, finding = claim.compiler, claim.finding
    # DXC's harness has its own name for the optimizer.
    names = {"dxc": "%dxc", "dxopt": "%opt" if run.step.name == "opt" else "%dxopt"}
    script = "\n".join(each.text for each in run.transcript.lines)
    return Subject(
        path, compiler, names.get(compiler.family) or run_word(compiler.name), run.test.config, finding, script
    )


def _of_words(arguments: argparse.Namespace, library: Callable[[], InProcess]) -> Subject:
    """What follows `--` is a compiler's command, with or without the input, or the options of `dxc` or `dxopt`."""
    path = arguments.input
    words = [word for word in arguments.options if Path(word) != path]
    if words and (executable := find_program(words[0], os.environ, os.getcwd())):
        name = os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)
        command = Command(argv=(*words, name), env=dict(os.environ), cwd=os.getcwd(), executable=executable)
        if not (family := family_of(command)):
            raise InputError(f"{words[0]} is not {KNOWN}. Any command can judge the input, as --test COMMAND")
        if family in EXECUTABLES:
            return Subject(path, EXECUTABLES[family](command, arguments.timeout, name), run_word(words[0]))
        arguments.dxc_library, words = arguments.dxc_library or choose(None, executable).path, words[1:]
    elif words and not words[0].startswith(("-", "/")):
        raise InputError(f"there is no {words[0]} on PATH")
    if path.suffix == ".ll" and _DXC_TRIPLE in read_shader(path):
        flags = [*(word for word in words if word != "-S"), "-S"]
        return Subject(path, Dxopt(library(), user_files.read(path) or b"", flags), "%dxopt")
    if words and path.suffix in NO_SHADERS:
        raise InputError("what follows -- is the compiler's whole command, as in `-- llc -O2`")
    try:
        words = words or list(run_line_library_options(path))
    except InputError:
        if arguments.test:
            return Subject(path)
        raise
    check_spelling(options := Options(words), path)
    words = [*library_options(options.items, Path()), argument_for(path)]
    return Subject(path, Dxc(library(), words, path.parent), "%dxc")


class _Progress:
    """Saves each better input at once, so that the best is there however the command ends."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._first_lines = self._lines = self._trials = 0
        self._is_saved = False
        self._start, self._shown = time.monotonic(), -math.inf

    def begin(self, goal: str, text: str) -> None:
        self.note(f"Keeping this: {goal}")
        self._first_lines = self._lines = line_count(text)

    def note(self, text: str) -> None:
        print(to_text(text.encode(errors="replace"), 400), flush=True)

    def tried(self, better: str | None) -> None:
        self._trials += 1
        if better is not None:
            with os_error_as("cannot be written", self._output):
                write_atomically(self._output, better.encode(errors="surrogateescape"))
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
