"""The rules for directives that FileCheck reads, and that cannot fail."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_dxil.features.lint.check_runs import passed_checks
from pytest_dxil.features.lint.findings import Finding, Rule
from pytest_dxil.filecheck.directives import list_directives
from pytest_dxil.filecheck.records import Directive
from pytest_dxil.filecheck.templates import split
from pytest_dxil.transcript import Step

_ONLY_WILDCARDS = re.compile(rb"(?:\{\{(?:\.\*|\(\.\*\))\}\}|\[\[\$?\w+:\.\*\]\])+")
_DEFINITION = re.compile(rb"\[\[(\$?\w+):")
_USE = re.compile(rb"\[\[(\$?[A-Za-z_]\w*)\]\]")


def find_wildcards(path: str, directives: Sequence[Directive], text: bytes) -> Iterator[Finding]:
    """FileCheck refuses a prefix with no directive, so `{{.*}}` is the usual line for one that has nothing to check."""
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
    """For DXC's FileCheck; LLVM's fails the test. A CHECK-NOT is tried after the directive that follows it."""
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
