"""Cuts the lines of LLVM IR into text and values, and knows where each value is defined.

The values are locals, blocks, and numbered metadata, attributes and globals. Types, named globals and constants, and so
DXIL's opcodes, stay text. So does a local that no line defines: the number of an unnamed argument or of the entry
block says which it is.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from pytest_dxil.checks import Value, ir
from pytest_dxil.checks.read import llvm_lines
from pytest_dxil.checks.render import LINE_END, LINE_START, WORD_END, Pieces, substitute
from pytest_dxil.checks.writer import Namer, in_capitals

_BLOCK = re.compile(rf"({ir.NAME}):|; <label>:(\d+)")
_RESULT = re.compile(rf"(%{ir.NAME}) = (?:(?:must|no)?tail )?(\w*)")
_OPERATION = re.compile(r'@"?(?:dx\.op\.|dx\.hl\.|llvm\.(?:dx\.|experimental\.|vector\.)?|\\01\?)?([A-Za-z]\w*)')
_ANY_LOCAL, _ANY_BLOCK = "%[^ ,)]+", "[^ ,:]+"
_BEFORE_DEFINITION = ("; <label>:", "attributes #", "@")
# The numbers of an alignment and of a float have a fixed form, so a longer one is no likely fault.
_OPEN_END = re.compile(rf"(?:(?<!align) -?\d+|[%@]{ir.NAME})$")


@dataclass(slots=True)
class Line:
    number: int
    indent: str
    text: str
    """Without its comment."""
    has_comment: bool
    function: str
    """Empty outside one."""
    pieces: Pieces
    closed: Pieces
    """With an edge at either end, if the pattern would otherwise pass on a longer name or number."""
    shape: str = field(init=False)
    """The text with a mark for each value."""

    def __post_init__(self) -> None:
        self.shape = "".join(piece if isinstance(piece, str) else "\0" for piece in self.pieces)

    @property
    def is_header(self) -> bool:
        return bool(self.function) and self.text.startswith("define ")

    @property
    def is_block(self) -> bool:
        return bool(self.function and _BLOCK.fullmatch(self.text))

    @property
    def variables(self) -> list[Value]:
        return [piece for piece in self.pieces if isinstance(piece, Value) and piece.name]


class Listing:
    """The lines of one print of a module, without the blank ones. A line is known by its index in `lines`."""

    def __init__(self, text: str, view: Callable[[str, Pieces], Pieces] = lambda _, pieces: pieces) -> None:
        """`view` gets each line and its pieces, and returns the pieces to keep."""
        self.lines: list[Line] = []
        self.bodies: dict[str, range] = {}
        """From each function's header to its closing brace."""
        self._origins: dict[tuple[str, str, str], tuple[int, int]] = {}
        types = ir.type_names(text)
        printed = (
            (function, number, raw, code)
            for number, (raw, function) in enumerate(llvm_lines(text))
            if (code := ir.without_comment(raw).strip())
        )
        for function, group in itertools.groupby(printed, lambda each: each[0]):
            start, stretch = len(self.lines), list(group)
            scope = _Scope([code for *_, code in stretch] if function else [], types)
            for _, number, raw, code in stretch:
                pieces, has_comment = view(code, scope.cut(code)), code != raw.strip()
                indent = raw[: len(raw) - len(raw.lstrip())]
                self._add(Line(number, indent, code, has_comment, function, pieces, scope.close(pieces, has_comment)))
            if function:
                self.bodies[function] = range(start, len(self.lines))

    def origin(self, line: Line, value: Value) -> tuple[int, int] | None:
        """Return the line that defines a value, and which of that line's values it is."""
        return self._origins.get(_identity(line, value))

    def _add(self, line: Line) -> None:
        first = line.pieces[0]
        if line.is_header:
            defined = [value for value in line.variables if not value.shared]
        else:
            defined = line.variables[:1] if isinstance(first, Value) or first in _BEFORE_DEFINITION else []
        for position, value in enumerate(defined):
            self._origins[_identity(line, value)] = (len(self.lines), position)
        self.lines.append(line)


def is_in_table(value: Value) -> bool:
    """Tell whether it is a metadata node or an attribute group."""
    return value.shared and value.key != "@"


def _shared(token: re.Match[str]) -> Pieces:
    sigil, number = token.group("sigil", "number")
    if sigil == "!":
        return [Value(token[0], "![0-9]+", f"META{number}", shared=True)]
    if sigil:
        return [sigil, Value(number, "[0-9]+", ("ATTR" if sigil == "#" else "GLOB") + number, sigil, shared=True)]
    return []


def _identity(line: Line, value: Value) -> tuple[str, str, str]:
    return "" if value.shared else line.function, value.key, value.text


class _Scope:
    """The locals and blocks of one function."""

    def __init__(self, lines: Sequence[str], types: set[str]) -> None:
        namer = Namer()
        self._values: dict[str, Pieces] = {}
        self._blocks: dict[str, Value] = {}
        for text, is_block, fallback in _definitions(lines):
            if text not in types:
                name = namer(in_capitals(text) or fallback)
                if is_block:
                    self._blocks[text] = Value(text[1:], _ANY_BLOCK, name)
                self._values[text] = ["%", self._blocks[text]] if is_block else [Value(text, _ANY_LOCAL, name)]
        self._starts = {short for short, long in itertools.pairwise(sorted(self._values)) if long.startswith(short)}
        backwards = sorted(text[:0:-1] for text in self._blocks)
        self._ends = {short[::-1] for short, long in itertools.pairwise(backwards) if long.startswith(short)}

    def cut(self, line: str) -> Pieces:
        if (label := _BLOCK.fullmatch(line)) and (block := self._blocks.get(f"%{label[1] or label[2]}")):
            return [block, ":"] if label[1] else ["; <label>:", block]
        pieces: Pieces = []
        for piece in substitute([line], ir.TOKEN, self._value):
            if pieces and isinstance(piece, str) and isinstance(last := pieces[-1], str):
                pieces[-1] = last + piece
            else:
                pieces.append(piece)
        return pieces

    def _value(self, token: re.Match[str]) -> Pieces:
        return _shared(token) or self._values.get(token[0], [token[0]])

    def close(self, pieces: Pieces, has_comment: bool) -> Pieces:
        first, last = pieces[0], pieces[-1]
        if isinstance(first, Value) and last == ":":
            return [LINE_START, *pieces] if first.text in self._ends else pieces
        if isinstance(last, str):
            is_open = bool(_OPEN_END.search(last))
        else:
            is_open = not last.shared and "%" + last.text.removeprefix("%") in self._starts
        return [*pieces, WORD_END if has_comment else LINE_END] if is_open else pieces


def _definitions(lines: Sequence[str]) -> Iterator[tuple[str, bool, str]]:
    """Yield each `%name`, whether it is a block, and what to call it if its name is a number."""
    for header in lines[:1]:
        yield from ((token[0], False, "ARG") for token in ir.TOKEN.finditer(header) if token["local"])
    for line in lines[1:]:
        if label := _BLOCK.fullmatch(line):
            yield f"%{label[1] or label[2]}", True, "BB"
        elif result := _RESULT.match(line):
            callee = result[2] == "call" and _OPERATION.match(ir.symbol_of(line))
            opcode = "gep" if result[2] == "getelementptr" else result[2]
            yield result[1], False, in_capitals(callee[1] if callee else opcode) or "TMP"
