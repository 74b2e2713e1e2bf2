"""The rules for a CHECK that matched by accident: its own text, which the tool echoed, or the test's own path."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from pytest_dxil.features.lint.findings import Finding, Rule
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.options import read_options
from pytest_dxil.filecheck.records import CheckRun
from pytest_dxil.filecheck.templates import split
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.transcript import Step

_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_BLANKS = re.compile(rb"[ \t]+")
_INSIDE_ANOTHER = re.compile(rb"\W*[A-Z][\w-]*:")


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
    """A pattern that has the file's suffix or a slash is meant for the path."""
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
