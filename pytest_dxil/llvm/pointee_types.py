"""Gives an opaque pointer the pointee type that DXIL's typed pointers need, as LLVM's PointerTypeAnalysis does."""

from __future__ import annotations

from pytest_dxil.llvm.capi import Api, Ref
from pytest_dxil.llvm.edits import is_live, opcode_of
from pytest_dxil.llvm.enums import ARRAY_TYPE, OPCODE_NAMES, POINTER_TYPE, STRUCT_TYPE, ValueKind
from pytest_dxil.llvm.unit import Unit


def pointee_type(unit: Unit, pointer: Ref) -> Ref | None:
    """Return None for a pointer to a typed pointer or to a function, since no type in the IR equals those."""
    api = unit.api
    if api.value_kind(pointer) == ValueKind.FUNCTION:
        return None
    types = {_declared_type(api, pointer)}
    for user in api.users(pointer):
        opcode = _operator(api, user)
        if opcode == "store":
            stored = api.TypeOf(api.GetOperand(user, 0))
            types.add(None if is_pointer(api, stored) else stored)
        elif opcode == "load" or (opcode == "getelementptr" and is_live(api, user)):
            offered = api.TypeOf(user) if opcode == "load" else api.GetGEPSourceElementType(user)
            if is_pointer(api, offered):
                return None
            types.add(offered)
    types.discard(None)
    return types.pop() if len(types) == 1 else int(api.Int8TypeInContext(unit.context))


def array_element_type(api: Api, pointer: Ref) -> Ref | None:
    """Return the element type of the global or stack array that `pointer` is, or reaches through constant GEPs."""
    while api.IsAConstantExpr(pointer) and _operator(api, pointer) == "getelementptr":
        pointer = api.GetOperand(pointer, 0)
    stored = _storage_type(api, pointer)
    return api.GetElementType(stored) if stored and api.GetTypeKind(stored) == ARRAY_TYPE else None


def is_pointer(api: Api, value_type: Ref) -> bool:
    return bool(api.GetTypeKind(value_type) == POINTER_TYPE)


def _operator(api: Api, value: Ref) -> str | None:
    """The opcode of an instruction or of a constant expression."""
    kind = api.value_kind(value)
    if kind == ValueKind.INSTRUCTION:
        return opcode_of(api, value)
    return OPCODE_NAMES.get(api.GetConstOpcode(value)) if kind == ValueKind.EXPRESSION else None


def _storage_type(api: Api, pointer: Ref) -> Ref | None:
    if api.IsAGlobalVariable(pointer):
        return int(api.GlobalGetValueType(pointer))
    return int(api.GetAllocatedType(pointer)) if api.IsAAllocaInst(pointer) else None


def _declared_type(api: Api, pointer: Ref) -> Ref | None:
    if _operator(api, pointer) != "getelementptr":
        return _storage_type(api, pointer)
    element: Ref = api.GetGEPSourceElementType(pointer)
    for index in api.operands(pointer)[2:]:  # The first index steps over the pointer and keeps the type.
        if api.GetTypeKind(element) == STRUCT_TYPE:
            element = api.StructGetTypeAtIndex(element, api.ConstIntGetZExtValue(index))
        else:
            element = api.GetElementType(element)
    return None if is_pointer(api, element) else element
