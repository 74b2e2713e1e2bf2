"""Finds `dx.op` calls in IR and in CHECK lines, and says what the database knows of them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_dxil.dxil.loading import load
from pytest_dxil.dxil.model import Database, Operation
from pytest_dxil.errors import InputError

# An overload that is a type's name may hold spaces and commas, and then the function's name is in quotes.
CALLEE = re.compile(rb'dx\.op\.(\w{1,200})(?:\.([^("\n]{0,2000}))?"?\(i32 (-?\d{1,10})(?=[,)])')
_CALL_START = re.compile(rb'[ \t]*(?:%(?:"[^"\n]*"|\S+) = )?(?:\w*tail )?call ')
_CARET_LINE = re.compile(rb"[ \t~]*\^")  # Under a line of source that a diagnostic quotes.
_SCALAR = re.compile(r"[fi]\d+")
_VECTOR = re.compile(r"v\d+([fi]\d+)")

# A CHECK may hide the overload, or the end of the class, in a {{regex}} or a [[variable]], and may stop anywhere.
_CHECKED_CALL = re.compile(
    rb"""dx\.op\.(?P<class>\w{1,200})
    (?: (?P<open_class>(?=\{\{|\[\[)) | (?=[.(]) )
    (?: [^(@\n{\[] | \{\{[^}\n]{0,200}\}\} | \[\[[^]\n]{0,200}\]\] ){0,200}
    \([ \t]*i32[ \t]+(?P<opcode>-?\d{1,10})(?!\d)(?P<open_opcode>$|(?=\{\{|\[\[))?""",
    re.VERBOSE,
)
_MAX_NAMED = 8


class Call(NamedTuple):
    opcode: int
    op_class: str
    suffix: str
    """What follows the class in the function's name, without the dot."""

    @classmethod
    def of(cls, callee: re.Match[bytes]) -> Call:
        return cls(int(callee[3]), callee[1].decode(), (callee[2] or b"").decode(errors="replace"))


def distinct_calls(text: bytes) -> Iterator[Call]:
    """Yield each call once. Only instructions count: debug metadata embeds the source, CHECK lines and all."""
    seen = set()
    position = 0
    while callee := CALLEE.search(text, position):
        position = text.find(b"\n", callee.end()) + 1 or len(text)
        if callee[0] in seen or _CARET_LINE.match(text, position):
            continue
        if _CALL_START.match(text, text.rfind(b"\n", 0, callee.start()) + 1):
            seen.add(callee[0])
            yield Call.of(callee)


def overloads_of(operation: Operation, suffix: str) -> tuple[str, ...] | None:
    """Return the member of each overload set that a function's suffix selects, or None if it is not legal."""
    sets = operation.overload_sets
    parts = suffix.split(".", len(sets) - 1) if suffix else []
    if len(parts) != len(sets):
        return None
    chosen = tuple(map(_overload_name, parts, sets))
    return chosen if all(name in legal for name, legal in zip(chosen, sets, strict=True)) else None


def _overload_name(part: str, legal: tuple[str, ...]) -> str:
    if vector := _VECTOR.fullmatch(part):
        return f"vector<{vector[1]}>"
    if _SCALAR.fullmatch(part):
        return part
    return "udt" if "udt" in legal else "object"


def explain(
    check_line: bytes | None, shown_lines: Sequence[bytes], nearest_line: bytes | None, dxc_source: str | None = None
) -> list[str]:
    """Return notes for a failure report: how the CHECK's opcode and the output's differ, and what each call is."""
    shown = [Call.of(callee) for line in [nearest_line or b"", *shown_lines] for callee in CALLEE.finditer(line)]
    checked = _CHECKED_CALL.search((check_line or b"").rstrip())
    if not shown and not checked:
        return []
    try:
        database = load(dxc_source)
    except InputError as error:  # The test's own failure must still be shown.
        return [f"no names for dx.op calls: {error}"]
    notes = []
    opcodes = [call.opcode for call in shown]
    if checked:
        wanted = int(checked["opcode"])
        intended = _intended_call(checked, shown, nearest_line)
        if intended:
            notes.append(
                f"the CHECK wants {_named(database, wanted)}, but the output has {_named(database, intended[0])}"
            )
        if fault := _fault(database, checked):
            notes.append(f"in the CHECK, {fault}")
        opcodes.insert(0, wanted)
    opcodes = list(dict.fromkeys(opcodes))
    notes += [_describe(database, opcode) for opcode in opcodes[:_MAX_NAMED]]
    if rest := opcodes[_MAX_NAMED:]:
        notes.append("also " + ", ".join(_named(database, opcode) for opcode in rest))
    return notes


def opcode_fault(check_pattern: bytes, dxc_source: str | None = None) -> str | None:
    """Say so if a CHECK's opcode does not belong to the `dx.op` class that it names."""
    faults = (_fault(load(dxc_source), checked) for checked in _CHECKED_CALL.finditer(check_pattern.rstrip()))
    return next(filter(None, faults), None)


def _intended_call(checked: re.Match[bytes], shown: list[Call], nearest_line: bytes | None) -> Call | None:
    """Return the call that the CHECK seems to be about, if it has another opcode."""
    nearest = CALLEE.search(nearest_line or b"")
    candidates = [Call.of(nearest)] if nearest else [call for call in shown if _fits_class(checked, call.op_class)]
    if candidates and not any(_fits_opcode(checked, call.opcode) for call in candidates):
        return candidates[0]
    return None


def _fits_class(checked: re.Match[bytes], op_class: str) -> bool:
    written = checked["class"].decode()
    return op_class == written if checked["open_class"] is None else op_class.startswith(written)


def _fits_opcode(checked: re.Match[bytes], opcode: int) -> bool:
    written = checked["opcode"].decode()
    printed = str(opcode - (1 << 32) if opcode >= 1 << 31 else opcode)
    return printed == written if checked["open_opcode"] is None else printed.startswith(written)


def _fault(database: Database, checked: re.Match[bytes]) -> str | None:
    members = [operation for operation in database.operations if _fits_class(checked, operation.op_class)]
    if any(_fits_opcode(checked, operation.opcode) for operation in members):
        return None
    opcode, op_class = int(checked["opcode"]), checked["class"].decode()
    listed = ", ".join(f"{operation.opcode} ({operation.name})" for operation in members[:4])
    choices = f", which has {listed}{', ...' if members[4:] else ''}" if members else ""
    if owner := database.find(opcode):
        return f"opcode {opcode} is {owner.name}, of dx.op.{owner.op_class}, not of dx.op.{op_class}{choices}"
    if not members and not database.from_checkout:
        return None  # Both are new to us: a later DXC's.
    hint = "" if database.from_checkout else "; for a later DXC, give --dxc-source"
    return f"{database.origin} has no opcode {opcode} in dx.op.{op_class}{choices}{hint}"


def _named(database: Database, opcode: int) -> str:
    operation = database.find(opcode)
    return f"opcode {opcode} ({operation.name if operation else 'unknown'})"


def _describe(database: Database, opcode: int) -> str:
    operation = database.find(opcode)
    if not operation:
        return f"dx.op {opcode} is not known to {database.origin}"
    text = f"dx.op {opcode} is {operation.name}({', '.join(operand.name for operand in operation.operands[1:])})"
    return f"{text}: {' '.join(operation.description.split())}" if operation.description else text
