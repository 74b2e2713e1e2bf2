"""Finds the functions in assembly, by the comments and directives that LLVM puts around them on every target."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_BEGIN = re.compile(r"(?:^|\s)(\S{1,2}) -- Begin function (.+)")
_DECLARED = re.compile(r'\s*\.(?:type\s+"?([^\s,"]+)"?, ?[@%#]function|def\s+_?([^\s;]+);)')
_END = re.compile(
    r"\S*func_end\d+:|L\.\.\S+\d:$|\s*(?:\S{1,2} -- End function|\.cfi_endproc|\.size\s|\.end\s|end_function"
    r"|\.section\s+\.(?:rodata|AMDGPU))"
)
_TABLE = re.compile(r"[.$]?L?\.*(?:CPI|JTI)\d+_\d+:")
_DATA = re.compile(r"\s+\.(?:\d?byte|vbyte|short|hword|half|word|long|quad|xword|dword|zero|space|ascii|asciz)\s")


@dataclass(frozen=True, slots=True)
class AsmFunction:
    name: str
    """As in the IR, without the `_` that some systems put first."""
    label: str
    """The line that starts it, without its comment."""
    comment: str
    """What starts a comment on this target. Empty in output that has none."""
    body: list[str]
    constants: list[str]
    """The pools before it, with an empty line for each stretch that is left out."""
    jump_tables: list[str]
    """Those after it, in the same form."""
    preceding: str
    """The text since the label of the function before."""
    lines: range
    """Those of the label and the body."""


def functions(output: str) -> list[AsmFunction]:
    lines = [line.rstrip() for line in output.split("\n")]
    starts = list(_starts(lines))
    found = []
    previous = 0
    for (start, name, comment), (stop, _, _) in zip(starts, [*starts[1:], (len(lines), "", "")], strict=False):
        # PTX writes a function's header as C does.
        header = re.compile(rf'"?(?:[_.#@]|\.?L_?|l_)?{re.escape(name)}(?:@+\d+)?"?:|\..*\s{re.escape(name)}\(')
        at, label = next(((at, got[0]) for at in range(start, stop) if (got := header.match(lines[at]))), (0, ""))
        if label:
            end = next((index for index in range(at + 1, stop) if _END.match(lines[index])), stop)
            tables = _tables(lines[start:at]), _tables(lines[end:stop])
            preceding = "\n".join(lines[previous:at])
            found.append(AsmFunction(name, label, comment, lines[at + 1 : end], *tables, preceding, range(at, end)))
            previous = at
    return found


def _starts(lines: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    is_commented = any("-- Begin function" in line for line in lines)
    for index, line in enumerate(lines):
        if is_commented and (begin := _BEGIN.search(line)):
            yield index, begin[2], begin[1]
        elif not is_commented and (declared := _DECLARED.match(line)):
            yield index, declared[1] or declared[2], ""


def _tables(lines: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for line in lines:
        if _TABLE.match(line) or (kept and kept[-1] and _DATA.match(line)):
            kept.append(line)
        elif kept and kept[-1]:
            kept.append("")
    return kept


def squeezed(line: str) -> str:
    """Return the line with single spaces, and two of them for any indent."""
    indent = "  " if line[:1].isspace() and line.strip() else ""
    return indent + " ".join(line.split())
