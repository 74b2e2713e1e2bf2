"""The rules for directives that FileCheck reads, and that cannot fail or cannot be meant."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_dxil.features.lint.findings import Finding, Rule
from pytest_dxil.filecheck.records import Directive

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


def find_wrong_opcodes(
    path: str, directives: Sequence[Directive], test: bytes, dxc_source: str | None
) -> Iterator[Finding]:
    """A test of the validator holds a wrong call on purpose, and may expect to see it quoted."""
    from pytest_dxil.dxil.calls import CALLEE, Call, distinct_calls, opcode_fault

    written = set(distinct_calls(test))
    for directive in directives:
        callees = CALLEE.finditer(directive.pattern) if b"'" in directive.pattern else ()
        is_quoted = any(Call.of(callee) in written for callee in callees)
        if not is_quoted and (fault := opcode_fault(directive.pattern, dxc_source)):
            yield Finding(path, directive.line, Rule.WRONG_OPCODE, fault)
