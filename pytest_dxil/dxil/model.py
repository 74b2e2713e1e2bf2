"""The records of the database. `description`, `remarks` and `message` are empty unless a checkout was read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pytest_dxil.errors import InputError, nearest_names

Version = tuple[int, int]

# In the order of their numbers in a module's metadata.
STAGES = (
    *("pixel", "vertex", "geometry", "hull", "domain", "compute", "library", "raygeneration"),
    *("intersection", "anyhit", "closesthit", "miss", "callable", "mesh", "amplification", "node"),
)
FLAGS = ("barrier", "convergent", "derivative", "feedback", "gradient", "uniform_inputs", "wave")
OPCODE_MASK = 0xFFFFFFFF  # IR prints an opcode signed, and the experimental ones have the top bit set.


@dataclass(frozen=True, kw_only=True)
class Operand:
    name: str = ""
    type: str
    """As IR spells it, with `$T` for the overload's type, and `$T1`, `$T2` for further ones."""
    unsigned: bool = False
    constant: bool = False
    enum: str = ""
    max_value: int | None = None
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class Instruction:
    """An LLVM instruction, numbered as in DXC's LLVM 3.7."""

    opcode: int
    name: str
    llvm_class: str
    allowed: bool = True
    types: tuple[str, ...] = ()
    operands: tuple[Operand, ...] = ()
    counters: tuple[str, ...] = ()
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """A `dx.op` call."""

    opcode: int
    name: str
    op_class: str
    """As in the function's name: `loadInput`, `unary`."""
    category: str = ""
    result: Operand
    operands: tuple[Operand, ...]
    """The call's arguments, of which the first is the opcode."""
    overload_sets: tuple[tuple[str, ...], ...] = ()
    """The types that `$T` may be, then those of `$T1`, and so on."""
    attribute: str = ""
    """The function's attribute in IR, such as `readnone`."""
    flags: tuple[str, ...] = ()
    shader_model: Version = (6, 0)
    translated_shader_model: Version | None = None
    """The lowest model when the linker may translate the call."""
    stages: tuple[str, ...] = ()
    """Empty for every stage."""
    counters: tuple[str, ...] = ()
    description: str = ""
    remarks: str = ""

    @property
    def overloads(self) -> tuple[str, ...]:
        return self.overload_sets[0] if self.overload_sets else ()

    @property
    def reserved(self) -> bool:
        return self.op_class == "reserved"

    @property
    def signature(self) -> str:
        suffix = "".join(f".$T{index or ''}" for index in range(len(self.overload_sets)))
        types = ", ".join(operand.type for operand in self.operands)
        return f"{self.result.type} @dx.op.{self.op_class}{suffix}({types})"

    def is_allowed_in(self, stage: str, shader_model: Version) -> bool:
        if stage not in STAGES and stage not in self.stages:
            raise unknown("stage", stage, STAGES)
        return shader_model >= self.shader_model and (not self.stages or stage in self.stages)


@dataclass(frozen=True, kw_only=True)
class EnumValue:
    name: str
    value: int
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class Enum:
    name: str
    values: tuple[EnumValue, ...]
    internal: bool = False
    """Its numbers are never written to a module, and change between releases."""
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class PassOption:
    name: str
    type: str = ""
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class Pass:
    name: str
    cpp_class: str
    library: str
    options: tuple[PassOption, ...] = ()
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule of the validator."""

    number: int
    name: str
    identifier: str
    category: str
    description: str = ""
    message: str = ""
    """With `%0`, `%1` where the validator puts values."""


@dataclass(frozen=True, kw_only=True)
class SignaturePoint:
    name: str
    related: str
    stage: str
    packing: str
    signature: str


@dataclass(frozen=True, kw_only=True)
class Interpretation:
    """What a semantic means at a signature point. A pair with no record is not available."""

    semantic: str
    point: str
    kind: str
    shader_model: Version = (6, 0)


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str = ""
    type: str
    qualifiers: tuple[str, ...] = ()
    shape_from: int | None = None
    """The parameter, counted from 1, whose shape it must have."""
    component_from: int | None = None


@dataclass(frozen=True, kw_only=True)
class Intrinsic:
    """One signature of an HLSL function or method."""

    opcode: int
    name: str
    identifier: str
    namespace: str
    result: Parameter
    parameters: tuple[Parameter, ...] = ()
    flags: tuple[str, ...] = ()
    unsigned_opcode: int | None = None
    shader_model: Version | None = None

    @property
    def signature(self) -> str:
        words = ([*each.qualifiers, each.type, each.name] for each in self.parameters)
        return f"{self.result.type} {self.name}({', '.join(' '.join(filter(None, each)) for each in words)})"


@dataclass(frozen=True, kw_only=True, repr=False)
class Database:
    release: str
    """DXC's version; for a checkout, the last release before it."""
    from_checkout: bool = False
    instructions: tuple[Instruction, ...]
    operations: tuple[Operation, ...]
    enums: tuple[Enum, ...]
    counters: tuple[str, ...]
    passes: tuple[Pass, ...]
    rules: tuple[Rule, ...]
    signature_points: tuple[SignaturePoint, ...]
    interpretations: tuple[Interpretation, ...]
    intrinsics: tuple[Intrinsic, ...]

    def __repr__(self) -> str:
        return f"<Database of {self.origin}: {len(self.operations)} operations>"

    @property
    def origin(self) -> str:
        return "the DXC checkout" if self.from_checkout else f"DXC {self.release}"

    def find(self, key: int | str) -> Operation | None:
        """Return the operation with this opcode, or this name in any case."""
        if isinstance(key, str):
            return self._by_name.get(key.lower())
        return self._by_opcode.get(key & OPCODE_MASK) if -(1 << 31) <= key <= OPCODE_MASK else None

    def operation(self, key: int | str) -> Operation:
        """Like `find`, but raise an error that lists the nearest operations."""
        if found := self.find(key):
            return found
        if isinstance(key, str):
            raise unknown("operation", key, [operation.name for operation in self.operations])
        wanted = key & OPCODE_MASK if -(1 << 31) <= key < -(1 << 30) else key
        near = sorted(self.operations, key=lambda operation: abs(operation.opcode - wanted))[:3]
        listed = ", ".join(f"{operation.opcode} ({operation.name})" for operation in near)
        raise InputError(f"unknown opcode {key}; the nearest are {listed}")

    def of_class(self, op_class: str) -> tuple[Operation, ...]:
        return tuple(operation for operation in self.operations if operation.op_class == op_class)

    def enum(self, name: str) -> Enum:
        for enum in self.enums:
            if enum.name == name:
                return enum
        raise unknown("enum", name, [enum.name for enum in self.enums])

    @cached_property
    def _by_opcode(self) -> dict[int, Operation]:
        return {operation.opcode: operation for operation in self.operations}

    @cached_property
    def _by_name(self) -> dict[str, Operation]:
        return {operation.name.lower(): operation for operation in self.operations}


def unknown(what: str, name: str, known: list[str] | tuple[str, ...]) -> InputError:
    """Return the error for a name that is not among `known`. It always suggests something."""
    containing = [candidate for candidate in known if name.lower() in candidate.lower()]
    if near := list(dict.fromkeys([*nearest_names(name, known), *containing[:5]])):
        return InputError(f"unknown {what} {name!r}; the nearest are {', '.join(near)}")
    more = f" and {len(known) - 16} more" if len(known) > 16 else ""
    return InputError(f"unknown {what} {name!r}; there are {', '.join(known[:16])}{more}")
