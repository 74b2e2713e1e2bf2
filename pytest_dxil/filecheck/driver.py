"""One run of FileCheck, from its arguments to its exit code and output. It prints nothing and keeps no state."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence

from pytest_dxil.filecheck.bounds import Budget
from pytest_dxil.filecheck.checkfile import CHECK_PREFIXES, CheckFileReader, validate_prefixes
from pytest_dxil.filecheck.defines import define_all, validate_defines
from pytest_dxil.filecheck.dxc_dialect import DxcMatcher, DxcReporter
from pytest_dxil.filecheck.log import Log
from pytest_dxil.filecheck.matcher import Matcher
from pytest_dxil.filecheck.options import Options, UnknownOption, expand_response_files, parse, split_words
from pytest_dxil.filecheck.pattern import Pattern, Span
from pytest_dxil.filecheck.records import CheckMatch, CheckRun, Dialect
from pytest_dxil.filecheck.regex.shape import Haystack
from pytest_dxil.filecheck.reporter import Reporter
from pytest_dxil.filecheck.source import Fault, Refusal, Source, canonicalize
from pytest_dxil.filecheck.variables import Variables
from pytest_dxil.limits import MAX_REDIRECTED_BYTES, LimitExceeded

_READ_SIZE = 1 << 16
_DUMP_HEADING = b"\nInput file: %b\nCheck file: %b\n\n-dump-input=help explains the following input dump.\n\n"


def run(
    argv: Sequence[str],
    stdin: bytes | Callable[[], bytes] = b"",
    *,
    cwd: str = ".",
    env: Mapping[str, str] | None = None,
    dialect: Dialect = "llvm",
    program: str = "FileCheck",
    deadline: float | None = None,
    files: Mapping[str, bytes] | None = None,
    color: bool = False,
    guesses: bool = True,
) -> CheckRun:
    """`argv` has no program name. `files` has contents to read in place of the disk's, by their names in `argv`.

    A callable `stdin` is called only if the run reads it. `color` is the default of `--color`.
    Without `guesses` no "possible intended match" is sought, which is most of the cost of a failure.
    Raises TimeoutError once `time.monotonic()` is past `deadline`, and LimitExceeded past a limit of `bounds`.
    """
    result = CheckRun(dialect=dialect, argv=tuple(argv))
    reader = _Files(cwd, stdin, files or {})
    log = Log()
    try:
        words = argv
        if env and dialect == "llvm" and (preset := env.get("FILECHECK_OPTS")):
            words = [*split_words(preset), *argv]
        result.words = tuple(expand_response_files(words, reader.read))
        options = parse(result.words, dialect, program, color)
        log.color, options.guesses = options.color, guesses
        if options.question or options.dump_input == "help":
            from pytest_dxil.filecheck.answers import answer

            result.stdout, result.understood = answer(options, program), False
        else:
            result.exit_code = _check(options, reader, log, result, program, Budget(deadline))
    except Refusal as refusal:
        log.refusal(refusal.text)
        result.exit_code, result.understood = refusal.exit_code, not isinstance(refusal, UnknownOption)
    result.stderr, result.failures = bytes(log.output), log.failures
    return result


class _Files:
    def __init__(self, cwd: str, stdin: bytes | Callable[[], bytes], overlay: Mapping[str, bytes]) -> None:
        self.cwd = cwd
        self._stdin = stdin
        self._overlay = overlay

    def read(self, name: str) -> bytes:
        if name in self._overlay:
            return self._overlay[name]
        if name in ("-", "/dev/stdin", "/dev/fd/0"):
            stdin, self._stdin = self._stdin, b""
            return stdin() if callable(stdin) else stdin
        chunks, size = [], 0
        with open(name and os.path.join(self.cwd, name), "rb", buffering=0) as file:
            while chunk := file.read(max(size, _READ_SIZE)):
                chunks.append(chunk)
                if (size := size + len(chunk)) >= MAX_REDIRECTED_BYTES // 2:
                    raise LimitExceeded(f"{name}: FileCheck reads no file of {MAX_REDIRECTED_BYTES >> 31} GiB or more")
        return b"".join(chunks)

    def open(self, name: str, role: str) -> bytes:
        try:
            return self.read(name)
        except OSError as error:
            raise Refusal(os.fsencode(f"Could not open {role} file '{name}': {error.strerror}\n")) from None


def _source(name: str, text: bytes, options: Options) -> Source:
    return Source(b"<stdin>" if name == "-" else os.fsencode(name), canonicalize(text, options.strict_whitespace))


def _check(options: Options, files: _Files, log: Log, result: CheckRun, program: str, budget: Budget) -> int:
    if not options.check_file:
        raise (UnknownOption if options.old else Refusal)(b"<check-file> not specified\n")
    result.check_file = os.path.abspath(os.path.join(files.cwd, options.check_file))
    result.prefixes = tuple(map(os.fsdecode, options.check_prefixes or CHECK_PREFIXES))
    if options.defines:
        validate_defines(options.defines)
    validate_prefixes(options)
    result.check_text = files.open(options.check_file, "check")
    checks = log.check_source = _source(options.check_file, result.check_text, options)
    variables = Variables()
    if options.old:
        variables.strings.update(define.partition(b"=")[::2] for define in options.defines)
    elif options.defines and not define_all(options.defines, variables, log):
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
        raise _empty_input(options, source, [program, *result.argv], result.dialect)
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


def _empty_input(options: Options, source: Source, command: list[str], dialect: Dialect) -> Refusal:
    if options.old:
        name = "" if dialect == "dxc-harness" else options.input_file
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
