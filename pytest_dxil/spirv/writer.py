"""Builds instructions and modules. The grammar says whether a string is a literal or an enumerant's name."""

from __future__ import annotations

import collections
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from pytest_dxil.spirv.grammar import Named, Names, Slot, SpirvError, core_grammar, extended_instructions

MAGIC = 0x07230203

Operand: TypeAlias = int | float | str
MAX_WORDS = 0xFFFF
_FLOAT_FORMATS = {16: "<e2x", 32: "<f", 64: "<d"}
_ANY_WORDS = Slot("Word", "*")
_OPEN_ENDED = ("Decoration", "ExecutionMode")  # One that the grammar lacks may take any literals.


@dataclass(frozen=True, init=False)
class Instruction:
    """Operands are in the binary's order, so a result's type and id come first. `bytes()` is little-endian."""

    opcode: str
    operands: tuple[Operand, ...]

    def __init__(self, opcode: str, *operands: Operand) -> None:
        object.__setattr__(self, "opcode", opcode)
        object.__setattr__(self, "operands", operands)

    @property
    def words(self) -> list[int]:
        """Outside a builder no type is known, so a number takes one word if it fits."""
        return Encoder().encode(self.opcode, self.operands)

    def __bytes__(self) -> bytes:
        return _pack(self.words)


class Builder:
    """A module, whose instructions stay in the order they were added. `bytes()` is the header and then the body."""

    def __init__(self, *, version: tuple[int, int] = (1, 3), generator: int = 0) -> None:
        self._version = version
        self._generator = generator
        self._encoder = Encoder()
        self._body: list[int] = []

    def new_id(self) -> int:
        """Return an id above all that were given out or used."""
        self._encoder.highest_id += 1
        return self._encoder.highest_id

    def add(self, instruction: Instruction | str, *operands: Operand) -> None:
        """Append an instruction, or an opcode with its operands."""
        if isinstance(instruction, str):
            self._body += self._encoder.encode(instruction, operands)
        else:
            self.add(instruction.opcode, *instruction.operands, *operands)

    @property
    def header(self) -> list[int]:
        major, minor = self._version
        return [MAGIC, major << 16 | minor << 8, self._generator, self._encoder.highest_id + 1, 0]

    @property
    def body(self) -> list[int]:
        return list(self._body)

    def __bytes__(self) -> bytes:
        return _pack(self.header + self._body)


def _pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


class Encoder:
    """Encodes a module's instructions in turn, since a literal's width comes from an earlier type."""

    def __init__(self) -> None:
        self.highest_id = 0
        self._definitions: dict[Operand, tuple[str, Sequence[Operand]]] = {}
        self._types: dict[Operand, Operand] = {}

    def encode(self, opcode: str, operands: Sequence[Operand]) -> list[int]:
        described = core_grammar().opcodes[opcode]
        reader = _OperandReader(self, described.name, operands)
        try:
            reader.read(described.slots)
            if reader.left:
                raise SpirvError(f"operand {reader.left[0]!r} is one too many")
            if len(reader.words) >= MAX_WORDS:
                raise SpirvError(f"an instruction has at most {MAX_WORDS:,} words")
        except SpirvError as error:
            raise SpirvError(f"{opcode}: {error}") from None
        self.highest_id = max(self.highest_id, *reader.ids)
        kinds = [slot.kind for slot in described.slots[:2]]
        if kinds[:1] == ["IdResult"]:
            self._definitions[operands[0]] = (opcode, operands[1:])
        elif kinds == ["IdResultType", "IdResult"]:
            self._types[operands[1]] = operands[0]
        return [len(reader.words) + 1 << 16 | described.value, *reader.words]

    def definition(self, id_: Operand) -> tuple[str, Sequence[Operand]]:
        """Return the opcode and operands of a type or an import. For a value, return its type's."""
        return self._definitions.get(self._types.get(id_, id_), ("", ()))


class _OperandReader:
    def __init__(self, encoder: Encoder, opcode: str, operands: Sequence[Operand]) -> None:
        self._encoder = encoder
        self._opcode = opcode
        self._operands = operands
        self.left = collections.deque(operands)
        self.words: list[int] = []
        self.ids = [0]

    def read(self, slots: Iterable[Slot]) -> None:
        for slot in slots:
            if self.left:
                self._read_one(slot.kind)
            elif not slot.quantifier:
                raise SpirvError(f"an operand of kind {slot.kind} is missing")
            while self.left and slot.quantifier == "*":
                self._read_one(slot.kind)

    def _read_one(self, kind: str) -> None:
        grammar = core_grammar()
        if kind in grammar.pairs:
            self.read(grammar.pairs[kind])
            return
        operand = self.left.popleft()
        if kind in grammar.masks:
            self._mask(grammar.enums[kind], operand)
        elif kind in grammar.enums:
            self._enumerant(grammar.enums[kind], operand)
        elif kind == "LiteralString":
            self.words += _string(operand)
        elif kind == "LiteralContextDependentNumber" or (self._opcode, kind) == ("OpSwitch", "LiteralInteger"):
            self.words += _typed_number(operand, *self._encoder.definition(self._operands[0]))
        elif kind == "LiteralExtInstInteger":
            self._extended_instruction(operand)
        elif kind == "LiteralSpecConstantOpInteger":
            named = self._named(
                grammar.opcodes, f"Op{operand.removeprefix('Op')}" if isinstance(operand, str) else operand
            )
            self.read(named.slots[2:] if named else [_ANY_WORDS])  # Its type and result came before.
        elif kind.startswith("Id"):
            if not isinstance(operand, int) or not 0 < operand < 0xFFFFFFFF:
                raise SpirvError(f"{operand!r} is not an id, which is a positive integer")
            self.ids.append(operand)
            self.words.append(operand)
        else:
            self.words += (
                _float(operand, 32) if isinstance(operand, float) or kind == "LiteralFloat" else _integer(operand, 32)
            )

    def _named(self, names: Names, operand: Operand) -> Named | None:
        """Write a name's value. A number is written as it is, also one that the grammar does not have."""
        value = names[operand].value if isinstance(operand, str) else _integer(operand, 32)[0]
        self.words.append(value)
        return names.by_value.get(value)

    def _enumerant(self, names: Names, operand: Operand) -> None:
        named = self._named(names, operand)
        self.read(named.slots if named else [_ANY_WORDS] if names.what in _OPEN_ENDED else ())

    def _mask(self, names: Names, operand: Operand) -> None:
        bits = {names[name].value for name in operand.split("|")} if isinstance(operand, str) else _integer(operand, 32)
        mask = sum(bits)
        self.words.append(mask)
        for bit in sorted(bit for bit in names.by_value if bit & mask):
            self.read(names.by_value[bit].slots)

    def _extended_instruction(self, operand: Operand) -> None:
        opcode, operands = self._encoder.definition(self._operands[2])
        names = extended_instructions(str(operands[0])) if opcode == "OpExtInstImport" else None
        if names:
            named = self._named(names, operand)
            self.read(named.slots if named else ())
        elif isinstance(operand, str):
            raise SpirvError(
                f"'{operand}' has no number until an OpExtInstImport of a known set defines %{self._operands[2]}"
            )
        else:
            self.words += _integer(operand, 32)


def _string(operand: Operand) -> list[int]:
    if not isinstance(operand, str) or "\0" in operand:
        raise SpirvError(f"{operand!r} is not a string without NUL")
    data = operand.encode(errors="surrogateescape")
    return _words(data + bytes(4 - len(data) % 4))


def _typed_number(operand: Operand, type_opcode: str, type_operands: Sequence[Operand]) -> list[int]:
    if type_opcode == "OpTypeFloat":
        if len(type_operands) > 1:
            raise SpirvError("only IEEE floats can be written")
        return _float(operand, int(type_operands[0]))
    if type_opcode == "OpTypeInt":
        width, signed = map(int, type_operands)
        return _integer(operand, width, signed=bool(signed))
    if isinstance(operand, float):
        return _float(operand, 32)
    return _integer(operand, 64 if isinstance(operand, int) and not -(1 << 31) <= operand < 1 << 32 else 32)


def _integer(operand: Operand, width: int, *, signed: bool = False) -> list[int]:
    if not isinstance(operand, int) or not 0 < width <= 64 or not -(1 << width - 1) <= operand < 1 << width:
        raise SpirvError(f"{operand!r} is not an integer of {width} bits")
    bits = operand & (1 << width) - 1
    if signed and bits >> width - 1:  # A narrow signed number fills its word with its sign.
        bits -= 1 << width
    return [bits >> shift & 0xFFFFFFFF for shift in range(0, width, 32)]


def _float(operand: Operand, width: int) -> list[int]:
    try:
        return _words(struct.pack(_FLOAT_FORMATS[width], operand))
    except (KeyError, OverflowError, struct.error):
        raise SpirvError(f"{operand!r} is not a float of {width} bits") from None


def _words(data: bytes) -> list[int]:
    return list(struct.unpack(f"<{len(data) // 4}I", data))
