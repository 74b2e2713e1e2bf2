"""The rules for directives that FileCheck reads, and that cannot fail, cannot be meant, or matched by accident."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from pytest_dxil.features.lint.findings import Finding, Rule
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.options import read_options
from pytest_dxil.filecheck.records import CheckRun, Directive
from pytest_dxil.filecheck.templates import split
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.transcript import Step

_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_BLANKS = re.compile(rb"[ \t]+")
_INSIDE_ANOTHER = re.compile(rb"\W*[A-Z][\w-]*:")
_ONLY_WILDCARDS = re.compile(rb"(?:\{\{(?:\.\*|\(\.\*\))\}\}|\[\[\$?\w+:\.\*\]\])+")
_DEFINITION = re.compile(rb"\[\[(\$?\w+):")
_USE = re.compile(rb"\[\[(\$?[A-Za-z_]\w*)\]\]")


def find_wildcards(path: str, directives: Sequence[Directive], text: bytes) -> Iterator[Finding]:
    """Find patterns that match anything, except the stand-in that FileCheck needs for a prefix with no checks."""
    counts = Counter(directive.prefix for directive in directives)
    note = text.partition(b"NOTE: These prefixes are unused")[0].count(b"\n") + 1
    for directive in directives:
        if directive.literal or directive.kind in ("NEXT", "NOT") or not _ONLY_WILDCARDS.fullmatch(directive.pattern):
            continue
        is_stand_in = directive.line > note or (counts[directive.prefix] == 1 and len(counts) > 1)
        is_used = any(b"[[%b]]" % name in text for name in _DEFINITION.findall(directive.pattern))
        if not (is_stand_in or is_used):
            message = f"{os.fsdecode(directive.pattern)} matches any text and none, so this line cannot fail"
            yield Finding(path, directive.line, Rule.ONLY_WILDCARD, message)


def find_undefined_variables(path: str, directives: Sequence[Directive], script: str) -> Iterator[Finding]:
    """Find CHECK-NOTs with a variable that has no value, which DXC's FileCheck passes and LLVM's fails."""
    # A CHECK-NOT is tried after the directive that follows it.
    defined = {os.fsencode(name) for name in re.findall(r"-D\s*(\$?\w+)=", script)}
    waiting: dict[str, list[Directive]] = {}

    def judge(exclusions: Sequence[Directive]) -> Iterator[Finding]:
        for exclusion in exclusions:
            if name := next((name for name in _USE.findall(exclusion.pattern) if name not in defined), None):
                message = f"{name.decode()} has no value here, and DXC's FileCheck takes that for no match"
                yield Finding(path, exclusion.line, Rule.UNDEFINED_VARIABLE, message)

    for directive in directives:
        defined.update(_DEFINITION.findall(directive.pattern))
        if directive.kind == "NOT":
            waiting.setdefault(directive.prefix, []).append(directive)
        elif directive.kind != "DAG":
            yield from judge(waiting.pop(directive.prefix, ()))
    for exclusions in waiting.values():
        yield from judge(exclusions)


def find_wrong_opcodes(
    path: str, directives: Sequence[Directive], test: bytes, dxc_source: str | None
) -> Iterator[Finding]:
    """Find calls with a wrong opcode, except where a test of the validator holds one and expects it quoted."""
    from pytest_dxil.dxil.calls import CALLEE, Call, distinct_calls, opcode_fault

    written = set(distinct_calls(test))
    for directive in directives:
        callees = CALLEE.finditer(directive.pattern) if b"'" in directive.pattern else ()
        is_quoted = any(Call.of(callee) in written for callee in callees)
        if not is_quoted and (fault := opcode_fault(directive.pattern, dxc_source)):
            yield Finding(path, directive.line, Rule.WRONG_OPCODE, fault)


def passed_checks(steps: Sequence[Step], is_of_use: Callable[[Step, bytes], bool] | None = None) -> Iterator[CheckRun]:
    """Yield those that passed on a tool's output. `is_of_use` gets the command and its input, and may spare a run."""
    for before, step in zip([None, *steps], steps, strict=False):
        output = step.check.input if step.check else before.stdout if before and step.piped else b""
        if step.exit_code or not output or not step.is_filecheck:
            continue
        if is_of_use and not is_of_use(step, output):
            continue
        try:  # Another FileCheck leaves no record of its matches, but the port can find them in the same input.
            check = step.check or driver.run(step.argv[1:], output, cwd=step.cwd, env={}, guesses=False)
        except LimitExceeded:
            continue
        if not check.exit_code and (step.piped or check.input != check.check_text):
            yield check


def find_self_matches(steps: Sequence[Step]) -> Iterator[Finding]:
    for check in passed_checks(steps, _mentions_a_prefix):
        yield from _self_matches(check)


def _mentions_a_prefix(step: Step, output: bytes) -> bool:
    prefixes = step.check.prefixes if step.check else read_options(step.argv[1:], cwd=step.cwd).prefixes
    return any(prefix.encode(errors="replace") in output for prefix in prefixes)


def _self_matches(check: CheckRun) -> Iterator[Finding]:
    source = check.check_text.split(b"\n")
    directives = list_directives(check.check_text, check.prefixes, dialect=check.dialect)
    patterns = {_BLANKS.sub(b" ", directive.pattern) for directive in directives}
    # `ERRORS: CHECK: not found` holds a CHECK only by accident.
    meant = {each.line for each in directives if not _INSIDE_ANOTHER.match(source[each.line - 1], 0, each.column - 1)}
    # In LLVM's metadata the whole source is one string, with its line ends escaped.
    heads = b"|".join(re.escape(prefix.encode(errors="replace")) for prefix in check.prefixes)
    copy = re.compile(rb"(?:%b)(?:-[A-Z0-9-]+)?(?:\{LITERAL\})?:(.*?)(?=\\0[AD]|\r|$)" % heads)
    lines = check.input.split(b"\n")
    parts: dict[int, tuple[bytes, bytes]] = {}
    for match in check.matches():
        number = match.first_input_line
        if match.line not in meant or number != match.last_input_line or number > len(lines):
            continue
        if number not in parts:
            line = _BLANKS.sub(b" ", lines[number - 1])
            copies = [found[1] for found in copy.finditer(line) if _is_one_of(found[1], patterns)]
            parts[number] = b"\n".join(copies), copy.sub(b"\n", line)
        copied, remainder = parts[number]
        text = _BLANKS.sub(b" ", match.text).strip()
        if text in copied and text not in remainder:
            message = f"it matched the test's own CHECK text, which line {number} of the output echoes"
            yield Finding(check.check_file, match.line, Rule.SELF_MATCH, message)


def _is_one_of(copied: bytes, patterns: Collection[bytes]) -> bool:
    unescaped = _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), copied)
    return copied.strip() in patterns or _BLANKS.sub(b" ", unescaped).strip() in patterns


def find_path_matches(path: str, steps: Sequence[Step]) -> Iterator[Finding]:
    """Find checks that matched only the test's path. One that has the file's suffix or a slash is meant for it."""
    folder, name = os.path.split(os.fsencode(path))
    stem, suffix = os.path.splitext(name)
    printed = re.compile(rb"(?:%b)?[^\s\"'`(<\[=]{0,300}%b" % (re.escape(folder), re.escape(name)))
    for check in passed_checks(steps, lambda _, output: name in output):
        lines = check.input.split(b"\n")
        matches = [each for each in check.matches() if each.text and name in lines[each.first_input_line - 1]]
        directives = list_directives(check.check_text, check.prefixes, dialect=check.dialect) if matches else []
        patterns = {directive.line: directive.pattern for directive in directives}
        for match in matches:
            pattern, line = patterns.get(match.line, b""), lines[match.first_input_line - 1]
            words = [word for text in split(pattern, False)[::2] for word in text.split()]
            if not words or b"[[" in pattern or (suffix and suffix in pattern) or re.search(rb"[/\\]", b"".join(words)):
                continue
            if not all(word in folder + b"/" + stem for word in words):
                continue
            if not all(word in printed.sub(b"\n", line) for word in words):
                message = f"it matched only the test's own path, on line {match.first_input_line} of the output"
                yield Finding(check.check_file, match.line, Rule.PATH_MATCH, message)
