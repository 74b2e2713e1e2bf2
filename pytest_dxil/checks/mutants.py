"""Damages a line of a compiler's output as a miscompile would, to see whether checks notice.

It knows the look of an instruction in LLVM IR, MLIR, Machine IR, SPIR-V and assembly. Other lines are only dropped.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterator
from typing import Literal, NamedTuple

Kind = Literal["line", "opcode", "callee", "targets", "operands", "constant"]

_INSTRUCTION = re.compile(
    r"""(?: \s* [%$][^=\s]* (?:,\ [%$][^=\s]*)* \ =\ | \s+ )
    (?: (?:must|no)?tail\ | (?:nsw|nuw|exact|frame-setup|frame-destroy)\ )* "?
    (?P<opcode> [A-Za-z][\w.]* ) (?= [\s"(] | $ )""",
    re.VERBOSE,
)
# Words that start a line of prose, of a header or of a table more often than an instruction.
_NO_OPCODE = re.compile(r"type|define|declare|module|[\w.]*func|[A-Z][a-z]+|.*\.")
_CODE = re.compile(r'(?:[^";#/]+|"[^"]*"|#(?! )|/(?!/))*')
_PROSE = re.compile(r"(?<!:):(?:\s|$)(?<!\s:\s)(?<!\s:)")
_CALLEE = re.compile(r'@("[^"]*"|[-\w$.]+)(?=\()')
_CALL = re.compile(r"(?:\w+\.)?(?:call[lq]?|invoke|bl|jal)")
_SYMBOL = re.compile(r"\s+([A-Za-z_][\w$.]*)")
_OPERAND = re.compile(
    r'"[^"]*"|(?P<target>(?:(?<=label )%|\^)[-\w$.]+|%[-\w$.]+(?= \]))'
    r"|(?P<value>%[-\w$.]+(?:#\d+)?(?=$|[,)\]]| [:%]| to )|(?<=[\s,\[])(?:\$[a-z]\w*|[a-eg-hj-z]\d+(?=$|[,\]])))"
)
_TYPE_BEFORE = re.compile(r"(?:[\w.%*]+|[>)\]}]\**) $")
_CONSTANT = re.compile(
    r'"[^"]*"|<\d+ x |\[\d+ x |(?:align|addrspace|dereferenceable|alignment =) ?\(?\d+'
    r"|(?<=[\s,(\[$-])(?P<number>\d+)(?=\.\d|$|[\s,)\](])|(?<=, #)(?P<immediate>\d+)\b"
)
_COMMUTATIVE = re.compile(r"(?i)(?:\w+\.|op|g_)?[fisu]?(?:add|mul|and|or|xor|min|max)[sui]*f?")
_SYMMETRIC = re.compile(r"cmp\w* (?:fast )?[ou]?(?:eq|ne)\b|@llvm\.[su]?(?:min|max|add|mul)")
_PAIRS = "add sub,fadd fsub,mul shl,fmul fdiv,and or,sdiv udiv,srem urem,lshr ashr,sext zext,addi subi,addf subf"
_SIBLINGS = {one: other for pair in _PAIRS.split(",") for one, other in itertools.permutations(pair.split())}


class Mutant(NamedTuple):
    kind: Kind
    text: str | None
    """The damaged line, or None if it is dropped."""


def mutants_of(line: str, types: Container[str] = ()) -> Iterator[Mutant]:
    """Yield at most one mutant of each kind, the gravest first. `types` are the `%names` that are not values."""
    yield Mutant("line", None)
    found = _INSTRUCTION.match(line)
    if not found or _NO_OPCODE.fullmatch(opcode := found["opcode"]):
        return
    start = found.end()
    end = next(_CODE.finditer(line, start + line.startswith('"', start))).end()
    end = len(line[:end].rstrip())
    if "=" not in found[0] and "%" not in line and _PROSE.search(line, start, end):
        return
    dialect, dot, name = opcode.rpartition(".")
    yield Mutant("opcode", _replaced(line, found.span("opcode"), dialect + dot + _SIBLINGS.get(name, "wrong")))
    if _CALL.fullmatch(opcode) and (callee := _CALLEE.search(line, start, end) or _SYMBOL.fullmatch(line, start, end)):
        yield Mutant("callee", _replaced(line, callee.span(1), "wrong"))
    tokens = [token for token in _OPERAND.finditer(line, start, end) if token.lastgroup and token[0] not in types]
    if swapped := _swapped(line, [token for token in tokens if token["target"]]):
        yield Mutant("targets", swapped)
    is_symmetric = ("=" in found[0] and _COMMUTATIVE.fullmatch(opcode)) or _SYMMETRIC.search(line)
    if not is_symmetric and (swapped := _swapped(line, [token for token in tokens if token["value"]], start)):
        yield Mutant("operands", swapped)
    if numbers := [number for number in _CONSTANT.finditer(line, start, end) if number.lastgroup]:
        last = numbers[-1].end()
        yield Mutant("constant", _replaced(line, (last - 1, last), str((int(line[last - 1]) + 1) % 10)))


def _swapped(line: str, operands: list[re.Match[str]], start: int | None = None) -> str | None:
    """Swap the last two neighbours that differ. With `start`, they must be of one type."""
    for one, other in reversed(list(itertools.pairwise(operands))):
        if one[0] != other[0] and (start is None or _type_of(other, start) in ("", _type_of(one, start))):
            return line[: one.start()] + other[0] + line[one.end() : other.start()] + one[0] + line[other.end() :]
    return None


def _type_of(operand: re.Match[str], start: int) -> str:
    written = _TYPE_BEFORE.search(operand.string, max(start, operand.start() - 40), operand.start())
    return written[0] if written and not re.fullmatch(r"%\w+ ", written[0]) else ""


def _replaced(line: str, span: tuple[int, int], text: str) -> str:
    return line[: span[0]] + text + line[span[1] :]
