"""`dxil-trace`: shows what each pass of a compiler does to a test's input, and which one is behind its failure."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_dxil.cli import dxc_commands, failing_test
from pytest_dxil.cli.failing_test import NO_SHADERS, NoCompiler, Recorded
from pytest_dxil.compilers.compiler import Blame, Compiler, Kind
from pytest_dxil.compilers.dxc import IN_FRONT_END, Dxc
from pytest_dxil.dxc.options import Options
from pytest_dxil.errors import InputError, located_in, os_error_as, user_regex
from pytest_dxil.extract.options import check_spelling, encoding_hint, read_shader, run_line_options
from pytest_dxil.features.bisect import trace
from pytest_dxil.features.bisect.feature import (
    Claim,
    cause_of,
    dxc_words,
    extraction_command,
    has_failed_command,
    of_failure,
)
from pytest_dxil.files import write_atomically
from pytest_dxil.system.quoting import to_paste


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    return dxc_commands.run("dxil-trace", lambda: _trace(arguments))


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="dxil-trace",
        usage="%(prog)s [--find REGEX] [--diff PASS] [--html FILE] TEST | SHADER -- DXC OPTIONS",
        description="List the passes that change a test's IR, and name the one that is behind its failure.",
        epilog="A test is run once, to see which compiler it starts, and how.",
        allow_abbrev=False,
    )
    parser.add_argument("test", metavar="TEST", type=Path, help="a test, as pytest takes it, or a shader")
    parser.add_argument("--find", metavar="REGEX", help="name the passes in which matching lines appear and go")
    parser.add_argument("--diff", metavar="PASS", help="show what this pass changed")
    parser.add_argument("-n", dest="number", metavar="N", type=int, help="with --diff: only its Nth run")
    parser.add_argument("--prepass", action="store_true", help="with --diff: among DXC's per-function prepasses")
    parser.add_argument("--html", metavar="FILE", type=Path, help="write a page that shows every pass")
    failing_test.add_options(parser)
    arguments = dxc_commands.parse(parser, argv)
    if not arguments.diff and (arguments.number is not None or arguments.prepass):
        parser.error("-n and --prepass go with --diff")
    return arguments


def _trace(arguments: argparse.Namespace) -> None:
    arguments.regex = None if arguments.find is None else user_regex(arguments.find, "--find")
    path = arguments.test
    if arguments.options and path.suffix in NO_SHADERS:
        raise InputError("what follows -- are DXC's options for a shader. Put another command into a RUN line", path)
    if arguments.options or not _trace_test(arguments):
        _trace_shader(arguments)


def _trace_test(arguments: argparse.Namespace) -> bool:
    """Return False for a shader whose test tells nothing more than its RUN line does."""
    may_be_shader = arguments.test.is_file() and arguments.test.suffix not in NO_SHADERS

    def work(run: Recorded) -> bool:
        compiler, has_failed, claim = run.compiler, has_failed_command(run.transcript), None
        if may_be_shader and isinstance(compiler, Dxc) and not has_failed:
            return False
        if compiler.expected and compiler.expected.kind is not Kind.SUCCESS:
            compiler = _plain(compiler) if isinstance(compiler, Dxc) else compiler
        elif has_failed:
            try:
                claim = run.claim()
            except InputError as error:
                claim = Claim(f"no pass is named: {cause_of(error)}", compiler)
        _show(arguments, claim.compiler if claim else compiler, Path(run.transcript.path), claim)
        return True

    try:
        return failing_test.with_test(arguments.test, arguments, work)
    except NoCompiler:
        if not may_be_shader:
            raise
        return False


def _trace_shader(arguments: argparse.Namespace) -> None:
    path = arguments.test
    read_shader(path)  # For its plain word on a file that cannot be read.
    options = arguments.options or run_line_options(path, debug_info=True)
    check_spelling(Options(options), path)
    with dxc_commands.opened(arguments, path) as driver:
        compiler = Dxc(driver, [*options, os.path.join(os.curdir, path) if str(path)[0] == "-" else str(path)], Path())
        _show(arguments, compiler if arguments.options else _plain(compiler), path)


def _plain(compiler: Dxc) -> Dxc:
    """A RUN line's -Zi would clutter every diff, so it is kept only for a failure that needs it."""
    words = [word for word in compiler.argv[1:] if word[1:] not in ("Zi", "Zs", "Qembed_debug", "Zss", "Zsb")]
    if len(words) == len(compiler.argv) - 1:
        return compiler
    plain = Dxc(compiler.driver, words, compiler.cwd)
    return plain if plain.run().kind is (compiler.expected or compiler.run()).kind else compiler


def _show(arguments: argparse.Namespace, compiler: Compiler, test: Path, claim: Claim | None = None) -> None:
    with located_in(arguments.test):
        for line in _report(arguments, compiler, test, claim or _failure_of(compiler)):
            print(line)


def _failure_of(compiler: Compiler) -> Claim | None:
    try:
        return of_failure(compiler) if compiler.blame() else None
    except InputError as error:
        blame = Blame(compiler.name, compiler.expected or compiler.run())
        return Claim(f"no pass is named: {cause_of(error)}", compiler, blame=blame)


def _report(arguments: argparse.Namespace, compiler: Compiler, test: Path, claim: Claim | None) -> Iterator[str]:
    blame = claim.blame if claim else None
    is_in_front_end = blame is not None and blame.place == IN_FRONT_END
    if blame and is_in_front_end and blame.ending.kind is Kind.ERROR:
        raise InputError(f"the front end refuses it:\n{blame.ending.said}{encoding_hint(test)}")
    history = None
    try:
        history = None if is_in_front_end else compiler.history()
    except InputError as error:
        if not (blame and blame.blamed):
            raise InputError("\n".join([error.cause, *(blame.ending.errors[:1] if blame else ())])) from None
        yield f"There is no trace: {cause_of(error)}."
    if history and arguments.regex:
        yield from trace.sightings(compiler, arguments.regex)
    if history and arguments.diff:
        yield from trace.differences(compiler, arguments.diff, arguments.number, is_prepass=arguments.prepass)
    if arguments.html:
        _write_page(arguments.html, test, trace.html(compiler, history, claim))
        yield f"wrote {arguments.html}"
    if history and not (arguments.regex or arguments.diff or arguments.html):
        yield from trace.table(compiler)
    if history and history.cut:
        yield f"The trace ends {history.cut}."
    if claim and (blame or not (arguments.regex or arguments.diff)):
        yield from trace.verdict(claim)
        yield from _next_steps(arguments, compiler, claim)


def _next_steps(arguments: argparse.Namespace, compiler: Compiler, claim: Claim) -> Iterator[str]:
    if claim.blame:
        given = failing_test.given_options(arguments)
        words = dxc_words(compiler) if isinstance(compiler, Dxc) else [*given, str(arguments.test)]
        small = f"{arguments.test.stem.lstrip('-')}.small{compiler.suffix}"
        yield f"To shrink the {'shader' if isinstance(compiler, Dxc) else 'input'}:"
        yield "  " + to_paste(["dxil-reduce", "-o", small, *words])
    if isinstance(compiler, Dxc) and claim.blamed and claim.blamed.number is not None:
        yield "To write a test of that pass:"
        yield "  " + extraction_command(compiler, claim.blamed)


def _write_page(path: Path, test: Path, page: str) -> None:
    if path.exists() and os.path.samefile(path, test):
        raise InputError("this is the input itself, so it is not overwritten", path)
    with os_error_as("cannot be written", path):
        write_atomically(path, page.encode(errors="replace"))
