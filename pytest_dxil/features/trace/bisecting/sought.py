"""The text that a failed FileCheck directive is about, in a form that can be counted in the IR after any pass."""

from __future__ import annotations

import codecs
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from pytest_dxil.features.trace.bisecting.changes import function_at
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.records import CheckFailure, CheckRun, Directive

_VALUE = re.compile(r'with (?:variable )?"(.+?)" equal to "(.*)"')
_USE = re.compile(rb"\[\[(\$?[A-Za-z_]\w*)\]\]")
_NUMBER = re.compile(rb"\[\[[#@][^]]*\]\]")
_NUMBERED = re.compile(r"[%!#]?\d+")
_MOST_COUNTED = 1000


@dataclass(frozen=True, slots=True)
class Sought:
    words: str
    """What to call it."""
    is_wanted: bool
    count: Callable[[str], int]
    functions: tuple[str | None, ...]
    """Where to look, in turn: in a function, outside all functions (the empty name), or anywhere (None)."""


def sought_by(check: CheckRun, *, with_comments: bool) -> Sought | None:
    """Return None if the first failure is no mismatch of a pattern."""
    failure, output = check.failures[0], check.input.decode(errors="replace").replace("\r\n", "\n")
    is_undefined = any("undefined variable" in each for each in (failure.message, *failure.notes))
    if not failure.directive or check.exit_code != 1 or is_undefined:
        return None
    listed = list_directives(
        check.check_text, check.prefixes, dialect=check.dialect, comment_prefixes=check.options.comments
    )
    directive = next((each for each in listed if each.line == failure.line), None)
    lines = output.split("\n")
    if directive and directive.kind != "SAME" and failure.required_line and "not found" not in failure.message:
        return _intruder(output, lines, failure.required_line)
    if directive is None or directive.kind == "NOT":
        return _forbidden(check.options, failure, directive, output)
    if not directive.pattern:
        return None
    pattern = directive.pattern if with_comments else re.sub(rb"(?<=\S)\s+;(?!.*}}).*", b"", directive.pattern)
    options = replace(check.options, match_full_lines=check.options.match_full_lines and pattern == directive.pattern)
    function = function_at(output, failure.search_line or 1)
    is_fenced = any(each.kind == "LABEL" and each.line < directive.line for each in listed)
    places = (None,) if directive.kind == "LABEL" or not function else (function, "" if is_fenced else None)
    return Sought("the wanted text", True, _counter(options, failure, pattern, directive.literal), places)


def _forbidden(options: Options, failure: CheckFailure, directive: Directive | None, output: str) -> Sought | None:
    if not failure.input_line:
        return None
    options, line = replace(options, match_full_lines=False), output.split("\n")[failure.input_line - 1]
    patterns = [directive.pattern] if directive else options.implicit_nots
    counters = [_counter(options, failure, each, bool(directive and directive.literal)) for each in patterns]
    count = next((each for each in counters if each(line)), counters[0] if counters else None)
    return count and Sought("the forbidden text", False, count, (function_at(output, failure.input_line), None))


def _intruder(output: str, lines: list[str], number: int) -> Sought | None:
    """A CHECK-NEXT found its text, but too late."""
    line = lines[number - 1].partition(" ; ")[0].strip() if number <= len(lines) else ""
    if not line:
        return None
    regex = re.compile(r"[%!#]\d+".join(map(re.escape, re.split(r"[%!#]\d+", line))))
    words = "the line that stands in the place of the wanted text"
    return Sought(words, False, lambda text: len(regex.findall(text)), (function_at(output, number),))


def _counter(options: Options, failure: CheckFailure, pattern: bytes, is_literal: bool) -> Callable[[str], int]:
    """A variable keeps its value, unless that is a number: most passes renumber."""
    values = {found[1]: found[2] for note in failure.notes if (found := _VALUE.match(note))}
    defines = []

    def used(found: re.Match[bytes]) -> bytes:
        value = values.get(found[1].decode())
        if b"[[%b:" % found[1] in pattern[: found.start()]:
            return found[0]
        if value is None or _NUMBERED.fullmatch(value):
            return b"{{[^ ,]+}}"
        defines.append(found[1] + b"=" + codecs.decode(value.encode(), "unicode_escape").encode("latin-1"))
        return found[0]

    loose = pattern if is_literal else _NUMBER.sub(b"{{[-0-9a-fA-Fx]+}}", _USE.sub(used, pattern))
    checks = b"SOUGHT-COUNT-%d%b:%b" % (_MOST_COUNTED, b"{LITERAL}" * is_literal, loose)
    alone = Options(
        check_prefixes=[b"SOUGHT"],
        defines=list(dict.fromkeys(defines)),
        allow_empty=True,
        ignore_case=options.ignore_case,
        match_full_lines=options.match_full_lines and not options.strict_whitespace,
    )
    return functools.cache(lambda text: len(driver.recheck(alone, checks, text.encode()).matches()))
