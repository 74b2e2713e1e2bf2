"""Python's view of the things in a module. Each checks that it is still there before it touches LLVM."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, overload

from pytest_dxil.llvm import edits
from pytest_dxil.llvm.capi import (
    CALLS,
    FUNCTION_INDEX,
    RETURN_INDEX,
    VECTOR_TYPES,
    Api,
    Ref,
    ValueKind,
    decode,
    encode,
    filled,
    ref_array,
    sized_text,
)
from pytest_dxil.llvm.edits import Attributes
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.unit import Unit

MetadataItem: TypeAlias = "int | str | Value | Sequence[MetadataItem] | None"


class Value:
    """An argument, a constant, a global variable, or one of the subclasses. `str()` is its IR.

    There is one for each thing in a module, so `is` and `==` agree.
    """

    __slots__ = ("_address", "_unit")

    def __init__(self, unit: Unit, address: Ref) -> None:
        self._unit: Unit = unit
        self._address: Ref = address

    @property
    def _ref(self) -> Ref:
        unit, address = self._unit, self._address
        if unit.handles.get(address) is not self and unit.constant_handles.get(address) is not self:
            unit.check_open()
            raise ReferenceError(f"this {type(self).__name__} was erased, or LLVM has changed its module since")
        return address

    def _ref_in(self, unit: Unit) -> Ref:
        if self._unit is not unit:
            raise LlvmError(f"{self!r} belongs to another module")
        return self._ref

    def __str__(self) -> str:
        api = self._unit.api
        return decode(api.take_message(api.PrintValueToString(self._ref))).strip()

    def __repr__(self) -> str:
        try:
            return f"<{type(self).__name__} {self._summary()}>"
        except ReferenceError:
            return f"<{type(self).__name__}, gone>"

    def _summary(self) -> str:
        return str(self)

    def __reduce__(self) -> Any:
        raise TypeError(f"a {type(self).__name__} cannot be copied or leave its process")

    @property
    def name(self) -> str:
        return sized_text(self._unit.api.GetValueName2, self._ref)

    @name.setter
    def name(self, name: str) -> None:
        edits.rename(self._unit, self._ref, name)

    @property
    def type(self) -> str:
        return edits.type_text(self._unit.api, self._ref)

    @property
    def number(self) -> int | float | None:
        """The value of an integer or floating-point constant, else None."""
        api, ref = self._unit.api, self._ref
        kind = api.value_kind(ref)
        if kind == ValueKind.FLOAT and api.GetTypeKind(api.TypeOf(ref)) not in VECTOR_TYPES:
            return float(api.ConstRealGetDouble(ref, ctypes.byref(ctypes.c_int())))
        if kind != ValueKind.INT or not self.type[1:].isdigit():
            return None
        width = int(self.type[1:])
        if width > 64:
            return int(str(self).split()[1])
        return bool(api.ConstIntGetZExtValue(ref)) if width == 1 else int(api.ConstIntGetSExtValue(ref))

    @property
    def operands(self) -> list[Value]:
        """A call's last operand is what it calls. A global variable's only one is its initializer."""
        return [wrap(self._unit, operand) for operand in self._unit.api.operands(self._ref)]

    @property
    def users(self) -> list[Value]:
        return [wrap(self._unit, user) for user in dict.fromkeys(self._unit.api.users(self._ref))]

    def replace_uses_with(self, other: Value) -> None:
        edits.replace_uses(self._unit, self._ref, other._ref_in(self._unit))

    def erase(self) -> None:
        """Remove an instruction, a function or a global variable that nothing uses."""
        edits.erase(self._unit, self._ref)


class _HasAttributes(Value):
    __slots__ = ()

    @property
    def attributes(self) -> Attributes:
        return self._attributes_at(FUNCTION_INDEX)

    @property
    def return_attributes(self) -> Attributes:
        return self._attributes_at(RETURN_INDEX)

    @property
    def parameter_attributes(self) -> list[Attributes]:
        return [self._attributes_at(index + 1) for index in range(self._parameter_count())]

    def _attributes_at(self, index: int) -> Attributes:
        self._parameter_count()  # Refuses an instruction that is no call.
        return Attributes(self._unit, lambda: self._ref, index, call_site=isinstance(self, Instruction))

    def _parameter_count(self) -> int:
        return int(self._unit.api.CountParams(self._ref))


class Function(_HasAttributes):
    __slots__ = ()

    @property
    def is_declaration(self) -> bool:
        return bool(self._unit.api.IsDeclaration(self._ref))

    @property
    def arguments(self) -> list[Value]:
        return wrap_each(self._unit, "Param", self._ref)

    @property
    def blocks(self) -> list[Block]:
        return wrap_each(self._unit, "BasicBlock", self._ref)

    @property
    def instructions(self) -> list[Instruction]:
        return [instruction for block in self.blocks for instruction in block.instructions]

    def _summary(self) -> str:
        return f"@{self.name}"


class Block(Value):
    __slots__ = ()

    @property
    def function(self) -> Function:
        function: Function = wrap(self._unit, self._unit.api.GetBasicBlockParent(self._ref))
        return function

    @property
    def instructions(self) -> list[Instruction]:
        return wrap_each(self._unit, "Instruction", self._ref)

    def _summary(self) -> str:
        return f"%{self.name}"


class Instruction(_HasAttributes):
    __slots__ = ()

    @property
    def opcode(self) -> str:
        """As the IR spells it: "load", "getelementptr", "call"."""
        return edits.opcode_of(self._unit.api, self._ref)

    @property
    def block(self) -> Block:
        block: Block = wrap(self._unit, self._unit.api.GetInstructionParent(self._ref))
        return block

    @property
    def callee(self) -> Function | None:
        """None unless this is a direct call."""
        called = wrap(self._unit, self._unit.api.GetCalledValue(self._ref)) if self.opcode in CALLS else None
        return called if isinstance(called, Function) else None

    def set_operand(self, index: int, value: Value) -> None:
        edits.set_operand(self._unit, self._ref, index, value._ref_in(self._unit))

    def insert_before(self, instruction: str | Function, *operands: Value) -> Instruction:
        """Add one instruction, written as IR in which %0, %1, ... are the operands. A function gives a call of it."""
        refs = [operand._ref_in(self._unit) for operand in operands]
        if isinstance(instruction, str):
            made = edits.insert_text(self._unit, self._ref, instruction, refs)
        else:
            made = edits.insert_call(self._unit, self._ref, instruction._ref_in(self._unit), refs)
        inserted: Instruction = wrap(self._unit, made)
        return inserted

    def metadata(self, kind: str) -> Metadata | None:
        """Return the node attached as `!kind`."""
        node = self._unit.api.GetMetadata(self._ref, self._kind_id(kind))
        return wrap(self._unit, node) if node else None

    def set_metadata(self, kind: str, node: Sequence[MetadataItem] | None) -> None:
        if kind in ("dbg", "DIAssignID") and node is not None:  # LLVM casts these unchecked.
            raise LlvmError(f"!{kind} can be removed, but not set")
        self._unit.api.SetMetadata(
            self._ref, self._kind_id(kind), None if node is None else make_node(self._unit, node)
        )

    def _kind_id(self, kind: str) -> int:
        return int(self._unit.api.GetMDKindIDInContext(self._unit.context, encode(kind), len(encode(kind))))

    def _parameter_count(self) -> int:
        if self.opcode not in CALLS:
            raise LlvmError(f"only a call has attributes, not: {self}")
        return int(self._unit.api.GetNumArgOperands(self._ref))


class Metadata(Value, Sequence[Any]):
    """A node. Its items are integers, strings, None, other nodes, and values such as functions."""

    __slots__ = ()

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> list[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        items = self._items()
        return (
            [self._convert(item) for item in items[index]] if isinstance(index, slice) else self._convert(items[index])
        )

    def __len__(self) -> int:
        return int(self._unit.api.GetMDNodeNumOperands(self._ref))

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])

    def __str__(self) -> str:
        text = super().__str__()
        return f"!{{{text}}}" if self._unit.api.IsAValueAsMetadata(self._ref) else re.sub(r"^<0x\w+> = ", "", text)

    def _items(self) -> list[Ref]:
        return filled(self._unit.api.GetMDNodeOperands, len(self), self._ref)

    def _convert(self, item: Ref | None) -> Any:
        if not item:
            return None
        if self._unit.api.IsAMDString(item):
            return sized_text(self._unit.api.GetMDString, item, ctypes.c_uint)
        value = wrap(self._unit, item)
        return number if isinstance(number := value.number, int) else value


_CLASSES: dict[int, type[Value]] = {
    ValueKind.FUNCTION: Function,
    ValueKind.BLOCK: Block,
    ValueKind.INSTRUCTION: Instruction,
}


def wrap(unit: Unit, ref: Ref) -> Any:
    """Return the one handle of a value."""
    if (handle := unit.handles.get(ref)) is not None:
        return handle
    api = unit.api
    kind = api.value_kind(ref)
    # The C API gives a node that holds one constant as a wrapper of that constant, which dies when it is replaced.
    inner = filled(api.GetMDNodeOperands, 1, ref)[0] if api.IsAValueAsMetadata(ref) else None
    if inner and not api.IsAConstant(inner):
        return wrap(unit, inner)
    mortal = (inner and api.IsAGlobalValue(inner)) or _is_rebuilt(api, inner or ref)
    table = unit.constant_handles if mortal else unit.handles
    return table.setdefault(ref, (Metadata if api.IsAMDNode(ref) else _CLASSES.get(kind, Value))(unit, ref))


def _is_rebuilt(api: Api, value: Ref) -> bool:
    if not api.IsAConstant(value) or api.IsAGlobalValue(value):
        return False
    return bool(api.IsAUser(value) and api.GetNumOperands(value)) or api.value_kind(value) == ValueKind.BLOCK_ADDRESS


def wrap_each(unit: Unit, kind: str, parent: Ref) -> list[Any]:
    return [wrap(unit, ref) for ref in unit.api.walk(kind, parent)]


def make_node(unit: Unit, items: Sequence[MetadataItem]) -> Ref:
    """Return, as a value, the node with these items. An int becomes an `i32` and a bool an `i1`."""
    if isinstance(items, str) or not isinstance(items, Sequence):
        raise LlvmError(f"a metadata node is a list, not {items!r}")
    return int(unit.api.MetadataAsValue(unit.context, _as_metadata(unit, items)))


def _as_metadata(unit: Unit, item: MetadataItem) -> Ref | None:
    api, context = unit.api, unit.context
    if item is None:
        return None
    if isinstance(item, str):
        return int(api.MDStringInContext2(context, encode(item), len(encode(item))))
    if isinstance(item, int) and -(1 << 31) <= item < 1 << 32:
        int_type = api.Int1TypeInContext(context) if isinstance(item, bool) else api.Int32TypeInContext(context)
        return int(api.ValueAsMetadata(api.ConstInt(int_type, item & 0xFFFFFFFF, 0)))
    if isinstance(item, Value) and (isinstance(item, Metadata) or api.IsAConstant(item._ref_in(unit))):
        metadata: Ref = api.ValueAsMetadata(item._ref_in(unit))
        unwrapped = api.IsAValueAsMetadata(item._ref)
        return int(api.MDNodeInContext2(context, ref_array([metadata]), 1)) if unwrapped else metadata
    if isinstance(item, Sequence):
        return int(api.MDNodeInContext2(context, ref_array([_as_metadata(unit, part) for part in item]), len(item)))
    raise LlvmError(f"metadata holds 32-bit integers, strings, None, lists and constants, not {item!r}")
