"""Reads a check file and the `-D` options into the patterns and the variables that a run starts with."""

from __future__ import annotations

import contextlib
import os
import re

from pytest_dxil.filecheck import versions
from pytest_dxil.filecheck.directives import scan
from pytest_dxil.filecheck.expressions import parse_block
from pytest_dxil.filecheck.options import CHECK_PREFIXES, COMMENT_PREFIXES, Options
from pytest_dxil.filecheck.pattern import Pattern, Template
from pytest_dxil.filecheck.reporter import Log
from pytest_dxil.filecheck.source import Fault, Refusal, Source
from pytest_dxil.filecheck.templates import TemplateBuilder, split
from pytest_dxil.filecheck.variables import Variables, evaluate, read_name
from pytest_dxil.limits import LimitExceeded

_PREFIX = re.compile(rb"[\w-]+")
_IMPLICIT_OPTION = b"-implicit-check-not='"
_OLD_BAD_PREFIX = (
    b"Supplied check-prefix is invalid! Prefixes must be unique and start with a letter and contain only "
    b"alphanumeric characters, hyphens and underscores\n"
)


def validate_prefixes(options: Options) -> None:
    taken = set() if options.check_prefixes else set(CHECK_PREFIXES)
    if not options.comment_prefixes and not options.old:
        taken.update(COMMENT_PREFIXES)
    for kind, prefixes in ((b"check", options.check_prefixes), (b"comment", options.comment_prefixes)):
        for prefix in prefixes:
            if not prefix:
                rule = b"not be the empty string"
            elif not _PREFIX.fullmatch(prefix):
                rule = b"start with a letter and contain only alphanumeric characters, hyphens, and underscores: "
            elif prefix in taken:
                rule = b"be unique among check and comment prefixes: "
            else:
                taken.add(prefix)
                continue
            message = b"error: supplied %b prefix must %b%b\n" % (kind, rule, prefix and b"'%b'" % prefix)
            raise Refusal(_OLD_BAD_PREFIX if options.old else message)


def place_limit(error: LimitExceeded, source: Source, offset: int) -> LimitExceeded:
    return LimitExceeded(f"{os.fsdecode(source.name)}:{source.line_of(offset)}: {error}")


class CheckFileReader:
    def __init__(self, options: Options, variables: Variables, log: Log) -> None:
        self._options = options
        self._log = log
        self._build = TemplateBuilder(options, variables).build
        self._keeps_blanks = options.strict_whitespace and options.match_full_lines
        self.implicit_nots = [self._implicit_not(text) for text in options.implicit_nots]

    def read(self, source: Source) -> list[Pattern]:
        """Return the directives other than DAG and NOT, which each one carries. Raises Fault or Refusal."""
        options = self._options
        prefixes = options.check_prefixes or CHECK_PREFIXES
        comments = () if options.old else options.comment_prefixes or COMMENT_PREFIXES
        directives, end = scan(source.text, prefixes, comments, options.old)
        patterns: list[Pattern] = []
        before = self.implicit_nots.copy()
        used = set()
        for directive in directives:
            if isinstance(directive, Fault):
                raise directive
            at, prefix, kind, count, literal, match = directive
            used.add(prefix)
            start = match.end(1) + 1 if self._keeps_blanks else match.start(2)
            pattern = Pattern(source, start, prefix, kind, count, literal)
            self._parse(pattern, source.text[start : match.end()])
            if kind == "DAG" or kind == "NOT":
                before.append(pattern)
                continue
            if kind == "LABEL" or not patterns:
                _check_place(pattern, at + (options.old and at > 0), is_first=not patterns)
            if before:
                pattern.before, before = before, self.implicit_nots.copy()
            patterns.append(pattern)
        if before:
            patterns.append(Pattern(source, end, prefixes[0], "EOF", 1, False))
            patterns[-1].before = before
        if len(used) < len(prefixes):
            self._check_unused(prefixes, used, bool(patterns))
        return patterns

    def _parse(self, pattern: Pattern, text: bytes) -> None:
        if not self._keeps_blanks:
            text = text.rstrip(b" \t")
        if (pattern.kind == "EMPTY") == bool(text):
            what = b"non-empty check string for empty check" if text else b"empty check string"
            raise Fault(b"found %b with prefix '%b:'" % (what, pattern.prefix), pattern.start)
        full_line = self._options.match_full_lines and pattern.kind not in ("NOT", "EMPTY")
        if pattern.literal or not (full_line or b"[[" in text or b"{{" in text):
            pattern.fixed = text
            return
        is_numeric = b"[[#" in text or b"[[@" in text
        line = self._log.check_line(pattern.source, pattern.start) if is_numeric else 0
        try:
            pattern.template = self._build(text, line or None, full_line)
        except Fault as fault:
            raise fault.moved(pattern.start) from None
        except LimitExceeded as error:
            raise place_limit(error, pattern.source, pattern.start) from None

    def _implicit_not(self, text: bytes) -> Pattern:
        source = Source(b"command line", _IMPLICIT_OPTION + text + b"'")
        pattern = Pattern(source, len(_IMPLICIT_OPTION), b"IMPLICIT-CHECK", "NOT", 1, False)
        try:
            self._parse(pattern, text)
        except Fault as fault:
            if fault.exit_code == 1:
                raise Refusal(source.render(fault.start, 0, "error", fault.message, self._log.color), 1) from None
            versions.require_same_faults(self._options.version)
            # LLVM reports the fault, and then goes on with the part of the pattern that it has read.
            self._log.show_fault(source, fault)
            pattern.template = self._valid_start(text, fault.start - pattern.start, fault.message)
        return pattern

    def _valid_start(self, text: bytes, fault_at: int, message: bytes) -> Template:
        start = 0
        for index, part in enumerate(split(text, self._options.old)):
            if index % 2 and fault_at < start + len(part):
                is_grouped = part.startswith(b"[[") or b"|" in text[start:] or self._options.old
                left_open = is_grouped and message.startswith(b"invalid regex")
                with contextlib.suppress(Fault):
                    return Template() if left_open else self._build(text[:start], None, False)
            start += len(part)
        return Template()

    def _check_unused(self, prefixes: list[bytes], used: set[bytes], has_patterns: bool) -> None:
        options = self._options
        if options.old:
            missing = [] if has_patterns else prefixes
        elif (used and options.allow_unused_prefixes) or (options.implicit_nots and not options.check_prefixes):
            missing = []
        else:
            missing = sorted(set(prefixes) - used)
        if missing:
            names = b", ".join(b"'%b:'" % prefix for prefix in missing)
            raise Refusal(b"error: no check strings found with prefix%b %b\n" % (b"es" if missing[1:] else b"", names))


def _check_place(pattern: Pattern, at: int, is_first: bool) -> None:
    template, prefix = pattern.template, pattern.prefix
    if pattern.kind == "LABEL" and template and (template.uses or template.calculations or template.definitions):
        raise Fault(b"found '%b-LABEL:' with variable definition or use" % prefix, at)
    if is_first and pattern.kind in ("NEXT", "SAME", "EMPTY"):
        raise Fault(b"found '%b-%b' without previous '%b: line" % (prefix, pattern.kind.encode(), prefix), at)


def validate_defines(options: Options) -> None:
    name = b"pattern variable name" if options.old else b"variable name"
    complaints = [
        b"Missing %b in command-line definition '-D%b'\n" % (name if b"=" in define else b"equal sign", define)
        for define in options.defines
        if define.find(b"=") <= 0
    ]
    if complaints:
        raise Refusal(b"".join(complaints))


def define_old(options: Options, variables: Variables) -> None:
    """DXC takes any text for a name. Of two values its executable keeps the first, and its harness the last."""
    validate_defines(options)
    defines = reversed(options.defines) if options.dialect == "dxc" else options.defines
    variables.strings.update(define.partition(b"=")[::2] for define in defines)


def define_all(defines: list[bytes], variables: Variables, log: Log) -> bool:
    """Return whether all are valid. Errors point into a listing of the options, as LLVM's do."""
    listing = b""
    spans = []
    for number, define in enumerate(defines, 1):
        listing += b"Global define #%d: " % number
        ending = b"\n"
        if define.startswith(b"#"):
            listing += define + b" (parsed as: [["
            define, ending = define.replace(b"=", b":", 1), b"]])\n"
        spans.append((len(listing), len(listing) + len(define)))
        listing += define + ending
    source = Source(b"Global defines", listing)
    valid = True
    for start, end in spans:
        try:
            (_define_number if listing.startswith(b"#", start) else _define_string)(listing, start, end, variables)
        except Fault as fault:
            log.fault(source, fault.spaced())
            valid = False
        except Refusal as refusal:
            log.refusal(refusal.text)
            valid = False
    return valid


def _define_number(listing: bytes, start: int, end: int, variables: Variables) -> None:
    block = parse_block(listing, start + 1, end, variables, None)
    if not block.expression or not block.defined:
        raise Fault(b"missing value in numeric variable definition", end)  # LLVM crashes here.
    value = evaluate(block.expression)
    if not isinstance(value, int):
        raise Refusal(b"".join((fault.message if fault else b"overflow error") + b"\n" for fault in value))
    variables.assign(block.defined, value)
    variables.numeric[block.defined.name] = block.defined


def _define_string(listing: bytes, start: int, end: int, variables: Variables) -> None:
    written, _, value = listing[start:end].partition(b"=")
    end = start + len(written)
    if read_name(listing, start, end) != written or written.startswith(b"@"):
        raise Fault(b"invalid name in string variable definition '%b'" % written, start)
    if written in variables.numeric:
        raise Fault(b"numeric variable with name '%b' already exists" % written, start)
    variables.strings.setdefault(written, value)
    variables.string_names.add(written)
