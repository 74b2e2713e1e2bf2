"""The rule for a CHECK that matched a copy of a CHECK line, in the output of a tool that echoes its source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.records import CheckRun
from pytest_dxil.lint.findings import Finding, Rule
from pytest_dxil.transcript import Step

_ESCAPE = re.compile(rb"\\([0-9A-F]{2})")
_BLANKS = re.compile(rb"[ \t]+")


def find_self_matches(steps: Sequence[Step]) -> Iterator[Finding]:
    for before, step in zip([None, *steps], steps, strict=False):
        check = step.check or _port_in_place_of(step, before)
        if check and not check.exit_code and any(prefix.encode() in check.input for prefix in check.prefixes):
            yield from _self_matches(check)


def _port_in_place_of(step: Step, before: Step | None) -> CheckRun | None:
    """Another FileCheck leaves no record of its matches, but the port can find them in the same input."""
    if step.exit_code or not (
        before and step.piped and step.argv[0].lower().removesuffix(".exe").endswith("filecheck")
    ):
        return None
    prefixes = re.findall(r"check-prefix(?:es)?[= ](\S+)", " ".join(step.argv))
    if not any(prefix.encode() in before.stdout for prefix in ",".join(prefixes or ["CHECK"]).split(",")):
        return None
    return driver.run(step.argv[1:], before.stdout, cwd=step.cwd, env={}, dialect="llvm")


def _self_matches(check: CheckRun) -> Iterator[Finding]:
    directives = list_directives(check.check_text, check.prefixes, dialect=check.dialect)
    line_of = {_BLANKS.sub(b" ", directive.pattern): directive.line for directive in reversed(directives)}
    # In LLVM's metadata the whole source is one string, with its line ends escaped.
    heads = b"|".join(re.escape(prefix.encode()) for prefix in check.prefixes)
    copy = re.compile(rb"(?:%b)(?:-[A-Z0-9-]+)?(?:\{LITERAL\})?:(.*?)(?=\\0[AD]|\r|$)" % heads)
    lines = check.input.split(b"\n")
    split: dict[int, tuple[list[bytes], bytes]] = {}
    for match in check.matches():
        number = match.first_input_line
        if number != match.last_input_line or number > len(lines):
            continue
        if number not in split:
            line = _BLANKS.sub(b" ", lines[number - 1])
            copies = [found[0] for found in copy.finditer(line) if _is_one_of(found[1], line_of)]
            split[number] = copies, copy.sub(b"\n", line)
        copies, remainder = split[number]
        text = _BLANKS.sub(b" ", match.text).strip()
        if copies and not any(prefix.encode() in text for prefix in check.prefixes) and text not in remainder:
            message = f"it matched the test's own CHECK text, which line {number} of the output echoes"
            yield Finding(check.check_file, match.line, Rule.SELF_MATCH, message)


def _is_one_of(copied: bytes, patterns: dict[bytes, int]) -> bool:
    unescaped = _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), copied)
    return copied.strip() in patterns or _BLANKS.sub(b" ", unescaped).strip() in patterns
