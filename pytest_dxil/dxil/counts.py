"""Counts the instructions and the DXIL operations of a module, as DXC's disassembler prints it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from pytest_dxil.checks import ir
from pytest_dxil.checks.read import llvm_lines
from pytest_dxil.dxil.calls import CALLEE
from pytest_dxil.dxil.loading import load
from pytest_dxil.errors import nearest_names

_INSTRUCTION = re.compile(r"  [%a-z]")
"""A label has no indent, and the cases of a switch have more."""
_NO_CODE = re.compile(r"  (?:tail )?call void @llvm\.(?:dbg|lifetime)\.")
_NAME_IN_COMMENT = re.compile(r"\s*; (\w+)\(")


class Operations(Counter[str]):
    """An operation that is not used counts 0. A misspelt one is a KeyError, or a budget for it could never fail."""

    dxc_source: str | None = None

    def __missing__(self, name: str) -> int:
        __tracebackhide__ = True
        database = load(self.dxc_source)
        found = database.find(name) if isinstance(name, str) else None
        if found and found.name == name:
            return 0
        near = nearest_names(str(name), [*self, *(each.name for each in database.operations)])
        hint = f"The nearest are {', '.join(near)}" if near else "Names are those of `dxil-db show`"
        raise KeyError(f"{database.origin} has no operation {name}. {hint}. For a later DXC, give --dxc-source")

    def __repr__(self) -> str:
        lines = "".join(f"  {name!r}: {count},\n" for name, count in sorted(self.items()))
        return f"{{\n{lines}}}" if lines else "{}"


def count_instructions(module: str) -> int:
    """Markers for the debugger and of lifetimes are no code, and do not count."""
    return sum(1 for _ in _instructions(module))


def count_operations(module: str, dxc_source: str | None = None) -> Operations:
    counts = Operations(sorted(filter(None, (_operation(line, dxc_source) for line in _instructions(module)))))
    counts.dxc_source = dxc_source
    return counts


def _instructions(module: str) -> Iterator[str]:
    code = (line for line, function in llvm_lines(module) if function)
    return (line for line in code if _INSTRUCTION.match(line) and not _NO_CODE.match(line))


def _operation(line: str, dxc_source: str | None) -> str | None:
    code = ir.without_comment(line)
    call = CALLEE.search(code.encode())
    if not call:
        return None
    if named := _NAME_IN_COMMENT.match(line, len(code)):  # The compiler may be newer than the database.
        return named[1]
    operation = load(dxc_source).find(int(call[3]))
    return operation.name if operation else f"opcode {int(call[3])}"
