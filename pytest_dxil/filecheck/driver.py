"""One run of FileCheck, from its arguments to its exit code and output. It keeps no state."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TextIO

from pytest_dxil.filecheck import versions
from pytest_dxil.filecheck.bounds import Budget
from pytest_dxil.filecheck.checkfile import CheckFileReader, define_all, define_old, validate_defines, validate_prefixes
from pytest_dxil.filecheck.dxc_dialect import DxcMatcher, DxcReporter
from pytest_dxil.filecheck.matcher import Matcher
from pytest_dxil.filecheck.options import Options, UnknownOption, parse
from pytest_dxil.filecheck.pattern import Pattern, Span
from pytest_dxil.filecheck.records import CheckMatch, CheckRun, Dialect
from pytest_dxil.filecheck.regex.shape import Haystack
from pytest_dxil.filecheck.reporter import Log, Reporter
from pytest_dxil.filecheck.source import Fault, Files, Refusal, Source, canonicalize
from pytest_dxil.filecheck.variables import Variables
from pytest_dxil.limits import LimitExceeded

_DUMP_HEADING = b"\nInput file: %b\nCheck file: %b\n\n-dump-input=help explains the following input dump.\n\n"


def run(
    argv: Sequence[str],
    stdin: bytes | Callable[[], bytes] = b"",
    *,
    cwd: str = ".",
    env: Mapping[str, str] | None = None,
    dialect: Dialect = "llvm",
    version: int = versions.FOLLOWED,
    program: str = "FileCheck",
    deadline: float | None = None,
    files: Mapping[str, bytes] | None = None,
    color: bool = False,
    guesses: bool = True,
    has_executable: bool = False,
) -> CheckRun:
    """`argv` has no program name. `files` has contents to read in place of the disk's, by their names in `argv`.

    A callable `stdin` is called only if the run reads it. `color` is the default of `--color`.
    Without `guesses` no "possible intended match" is sought, which is most of the cost of a failure.
    Raises TimeoutError once `time.monotonic()` is past `deadline`, and LimitExceeded past a limit of `bounds`.
    With `has_executable`, or another `version`, it raises OnlyTheExecutable where its answer might not be the same.
    """
    reader = Files(cwd, stdin, files, leaves_streams=has_executable)
    options = parse(argv, env, reader.read, dialect, program, color)
    options.guesses, options.version = guesses, version
    if options.repeats:
        versions.require(version, versions.REPEATED_OPTIONS, "an option that is given twice")
    if has_executable and any(define.startswith(b"#") and define.rstrip().endswith(b"=") for define in options.defines):
        raise versions.OnlyTheExecutable("LLVM's FileCheck crashes on a numeric definition with no value")
    result = _run(options, reader, [program, *argv], Budget(deadline, has_executable))
    if result.exit_code == 2 or options.refusal:
        versions.require_same_faults(version)
    return result


def recheck(options: Options, checks: bytes, output: bytes, deadline: float | None = None) -> CheckRun:
    """Match `checks` against `output` as a command with these options would. It reads no file and draws no dump."""
    options = dataclasses.replace(options, check_file="checks", input_file="-", dump_input="never", color=False)
    options.verbose = options.very_verbose = options.guesses = False
    options.version = versions.FOLLOWED
    return _run(options, Files(".", output, {"checks": checks}), ["FileCheck", "checks"], Budget(deadline))


def _run(options: Options, files: Files, command: Sequence[str], budget: Budget) -> CheckRun:
    """`command` is the one that `options` came from, with its program."""
    result = CheckRun(dialect=options.dialect, options=options)
    log = Log()
    log.color = options.color
    try:
        if options.refusal:
            raise options.refusal
        if options.question or options.dump_input == "help":
            from pytest_dxil.filecheck.dump import answer

            result.stdout, result.understood = answer(options, command[0]), False
        else:
            result.exit_code = _check(options, files, log, result, command, budget)
    except Refusal as refusal:
        log.refusal(refusal.text)
        result.exit_code, result.understood = refusal.exit_code, not isinstance(refusal, UnknownOption)
    result.stderr, result.failures = bytes(log.output), log.failures
    return result


def _source(name: str, text: bytes, options: Options) -> Source:
    return Source(b"<stdin>" if name == "-" else os.fsencode(name), canonicalize(text, options.strict_whitespace))


def _check(options: Options, files: Files, log: Log, result: CheckRun, command: Sequence[str], budget: Budget) -> int:
    if not options.check_file:
        raise (UnknownOption if options.old else Refusal)(b"<check-file> not specified\n")
    result.check_file = os.path.abspath(os.path.join(files.cwd, options.check_file))
    result.prefixes = tuple(options.prefixes)
    if options.defines and not options.old:
        validate_defines(options)
    validate_prefixes(options)
    result.check_text = files.open(options.check_file, "check")
    checks = log.check_source = _source(options.check_file, result.check_text, options)
    variables = Variables(options.version)
    if options.defines and not options.old and not define_all(options.defines, variables, log):
        return 2
    reader = CheckFileReader(options, variables, log)
    try:
        patterns = reader.read(checks)
    except Fault as fault:
        log.fault(checks, fault)
        return fault.exit_code

    result.input = files.open(options.input_file, "input")
    source = _source(options.input_file, result.input, options)
    if not result.input and not options.allow_empty:
        raise _empty_input(options, source, command)
    if options.defines and options.old:
        define_old(options, variables)
    reporter = (DxcReporter if options.old else Reporter)(options, source, variables, log)
    haystack = Haystack(source.text, options.ignore_case, budget)
    matcher = (DxcMatcher if options.old else Matcher)(options, haystack, variables, reporter)
    passed = matcher.check(patterns)
    result._list_matches = functools.partial(_list_matches, matcher.matches, source)
    if options.dump_input == "always" or not (passed or options.old or options.dump_input == "never"):
        from pytest_dxil.filecheck.dump import draw

        log.write(_DUMP_HEADING % (source.name, os.fsencode(options.check_file)))
        for text in draw(reporter.events, source, reader.implicit_nots, options):
            log.write(text)
    return int(not passed)


def _empty_input(options: Options, source: Source, command: Sequence[str]) -> Refusal:
    if options.old:
        name = "" if options.dialect == "dxc-harness" else options.input_file
        return Refusal(os.fsencode(f"FileCheck error: '{name}' is empty.\n"))
    words = os.fsencode(" ".join(command))
    return Refusal(b"FileCheck error: '%b' is empty.\nFileCheck command line:  %b\n" % (source.name, words))


def _list_matches(matches: list[tuple[Pattern, Span]], source: Source) -> list[CheckMatch]:
    return [
        CheckMatch(
            pattern.source.line_of(pattern.start),
            os.fsdecode(pattern.prefix),
            pattern.kind,
            source.line_of(start),
            source.line_of(max(start, end - 1)),
            source.text[start:end],
        )
        for pattern, (start, end) in matches
        if pattern.kind != "EOF"
    ]


def run_on_process_streams(argv: Sequence[str], program: str = "FileCheck") -> int:
    color = sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    try:
        check = run(argv, _read_stdin, env=os.environ, program=program, color=color)
    except LimitExceeded as error:
        _write(sys.stderr, os.fsencode(f"{program}: error: {error}\n"))
        return 2
    _write(sys.stdout, check.stdout)
    _write(sys.stderr, check.stderr)
    return check.exit_code


def _read_stdin() -> bytes:
    if hasattr(sys.stdin, "buffer"):
        return sys.stdin.buffer.read()
    return sys.stdin.read().encode(errors="surrogateescape") if sys.stdin else b""


def _write(stream: TextIO, text: bytes) -> None:
    """A caller may have replaced the stream by one that takes only text."""
    if not text:
        return
    stream.flush()
    if hasattr(stream, "buffer"):
        stream.buffer.write(text)
    else:
        stream.write(text.decode(errors="replace"))
    stream.flush()
