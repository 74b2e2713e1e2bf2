"""Sorts what a pass did to a module into kinds, so that a smaller module can be asked to show each of them."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pytest_dxil.checks.ir import symbol_of
from pytest_dxil.checks.module import Module
from pytest_dxil.reduce.module import LOCAL, VALUE

_RESULT = re.compile(rf"({LOCAL}) = ")
_LABEL = re.compile(r'(?:\S+|".*"):$|; <label>:')
_TABLE_NUMBER = re.compile(r"([!#])\d+")
_OPERAND = re.compile(r"[-\w.+%]+(?=[,)]|$)")
_FAMILY = re.compile(r'@"?((?:dx\.op|dx\.hl|llvm)\.\w+)')
_HIGH_LEVEL_OPCODE = re.compile(r'"\(i32 (\d+)')
_GROUPS = {
    "arithmetic": re.compile(r"f?(?:add|sub|mul)|[fsu](?:div|rem)|shl|[la]shr|and|or|xor"),
    "cast": re.compile(r"(?:fp)?trunc|(?:[sz]|fp)ext|fpto[su]i|[su]itofp"),
    "element": re.compile(r"(?:extract|insert)(?:element|value)|shufflevector|getelementptr"),
}
_COMPUTING = ("arithmetic", "cast", "icmp", "fcmp", "select", "switch")
_MOST_OPERANDS = {"element": 0, "phi": 2}
"""More would show nothing new."""
_REMEMBERED_LINES = 1 << 15


class Kind(NamedTuple):
    deed: str
    subject: str = ""
    operands: int = 0
    """At least this many different values. With constants instead, a test would pass if the pass swapped them."""


class _Instruction(NamedTuple):
    result: str
    operation: str
    values: frozenset[str]
    shape: str
    """Without values and constants, so that an instruction whose operand was folded is still the same."""


def kinds_of(before: str, after: str) -> set[Kind]:
    """Changes to tables count only where the code is the same, since they mostly follow from it."""
    old, new = Module.parse(before), Module.parse(after)
    kinds = set(_of_code(old, new)) or set(_of_tables(old, new))
    return kinds if before == after else kinds | {Kind("changes something")}


def oddities(ir: str) -> set[Kind]:
    """Return what cuts tend to leave, and no front end would write. A test of that is of little use."""
    lines = [line for body in Module.parse(ir).functions.values() for line in body]
    undefined = {Kind("reads undef", _read(line).operation) for line in lines if " undef" in line}
    computed = (_read(line) for line in lines if _read(line).operation in _COMPUTING or line.startswith("br i1 "))
    return undefined | {Kind("reads only constants", each.operation) for each in computed if not each.values}


def _of_code(old: Module, new: Module) -> Iterator[Kind]:
    for deed, one, other in (("removes", old, new), ("adds", new, old)):
        if one.functions.keys() - other.functions.keys():
            yield Kind(deed, "function")
        if {line for line in one.globals if not line.startswith("@llvm.used")} - set(other.globals):
            yield Kind(deed, "global")
    for name, body in new.functions.items():
        if (earlier := old.functions.get(name, body)) != body:
            yield from _of_function(list(map(_read, earlier)), list(map(_read, body)))
            yield from _moves(earlier, body)


def _of_function(old: list[_Instruction], new: list[_Instruction]) -> Iterator[Kind]:
    was, now = Counter(each.shape for each in old), Counter(each.shape for each in new)
    gone, come = was - now, now - was
    removed = [each for each in old if each.shape in gone]
    yield from (Kind("removes", each.operation) for each in removed)
    if {each.result for each in removed} & {value for each in old if each.shape not in gone for value in each.values}:
        yield Kind("replaces a value that is used")
    used = {value for each in new for value in each.values - {each.result}}
    for each in new:
        if each.shape in come:
            most = min(len(each.values), _MOST_OPERANDS.get(each.operation, len(each.values)))
            yield from (Kind("adds", each.operation, count) for count in range(most + 1))
            if each.operation == "phi" and each.result in used:
                yield Kind("adds a phi that is used")


def _moves(old: list[str], new: list[str]) -> Iterator[Kind]:
    """Where blocks come or go, an instruction is in another without having moved."""
    was, now = _blocks_by_line(old), _blocks_by_line(new)
    if set(was.values()) == set(now.values()):
        moved = (_read(line) for line, block in was.items() if now.get(line, block) != block)
        yield from (Kind("moves", each.operation) for each in moved if each.result)


def _blocks_by_line(body: list[str]) -> dict[str, str]:
    block = ""
    return {line: (block := line if _LABEL.match(line) else block) for line in body}


def _of_tables(old: Module, new: Module) -> Iterator[Kind]:
    def entries(module: Module) -> set[str]:
        lines = [*module.types, *module.declarations, *module.attributes.values(), *module.nodes.values()]
        return {_TABLE_NUMBER.sub(r"\1", line) for line in [*lines, *module.named_nodes]}

    was, now = entries(old), entries(new)
    yield from (Kind("removes" if line in was else "adds", line) for line in was ^ now)


@functools.lru_cache(_REMEMBERED_LINES)
def _read(line: str) -> _Instruction:
    if _LABEL.match(line):
        return _Instruction("", "block", frozenset(), "block")
    result = _RESULT.match(line)
    code = line[result.end() if result else 0 :].removeprefix("tail ")
    operation = _operation(code)
    values = frozenset(filter(None, VALUE.findall(re.sub(rf", {LOCAL} \]|label {LOCAL}", "", code))))
    shape = _OPERAND.sub("", _TABLE_NUMBER.sub(r"\1", VALUE.sub(lambda found: "%" if found[1] else found[0], code)))
    return _Instruction(result[1] if result else "", operation, values, shape + operation)


def _operation(code: str) -> str:
    opcode = code.partition(" ")[0]
    if opcode == "call" and (family := _FAMILY.match(symbol_of(code))):
        number = _HIGH_LEVEL_OPCODE.search(code)
        return f"{family[1]} {number[1]}" if number else family[1]
    return next((name for name, opcodes in _GROUPS.items() if opcodes.fullmatch(opcode)), opcode)
