"""Builds instructions and modules."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_dxil.spirv.encoding import Encoder, Operand

MAGIC = 0x07230203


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
