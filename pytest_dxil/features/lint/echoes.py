"""The rule for a CHECK that matched a copy of a CHECK line, in the output of a tool that echoes its source."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from pytest_dxil.features.lint.check_runs import passed_checks
from pytest_dxil.features.lint.findings import Finding, Rule
from pytest_dxil.features.lint.selection import prefixes_named_in
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.records import CheckRun
from pytest_dxil.transcript import Step

_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_BLANKS = re.compile(rb"[ \t]+")
_INSIDE_ANOTHER = re.compile(rb"\W*[A-Z][\w-]*:")


def find_self_matches(steps: Sequence[Step]) -> Iterator[Finding]:
    for check in passed_checks(steps, _mentions_a_prefix):
        yield from _self_matches(check)


def _mentions_a_prefix(step: Step, output: bytes) -> bool:
    prefixes = step.check.prefixes if step.check else prefixes_named_in([" ".join(step.argv)]) or ["CHECK"]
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
