"""The rule for a CHECK whose opcode does not belong to the `dx.op` class that it names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_dxil.dxil.calls import CALLEE, Call, distinct_calls, opcode_fault
from pytest_dxil.features.lint.findings import Finding, Rule
from pytest_dxil.filecheck.records import Directive


def find_wrong_opcodes(
    path: str, directives: Sequence[Directive], test: bytes, dxc_source: str | None
) -> Iterator[Finding]:
    """A test of the validator holds a wrong call on purpose, and may expect to see it quoted."""
    written = set(distinct_calls(test))
    for directive in directives:
        callees = CALLEE.finditer(directive.pattern) if b"'" in directive.pattern else ()
        is_quoted = any(Call.of(callee) in written for callee in callees)
        if not is_quoted and (fault := opcode_fault(directive.pattern, dxc_source)):
            yield Finding(path, directive.line, Rule.WRONG_OPCODE, fault)
