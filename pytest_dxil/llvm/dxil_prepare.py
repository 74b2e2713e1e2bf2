"""The `dxil-prepare` pass: it leaves only what LLVM 3.7's bitcode, which DXIL is, can say."""

from __future__ import annotations

from pytest_dxil.llvm.capi import (
    ARRAY_TYPE,
    CALLS,
    FUNCTION_INDEX,
    OPCODE_NAMES,
    POINTER_TYPE,
    RETURN_INDEX,
    STRUCT_TYPE,
    Api,
    Ref,
    ValueKind,
)
from pytest_dxil.llvm.dxil_metadata import DxilMetadata
from pytest_dxil.llvm.edits import AttributeCalls, enum_kind, is_live, opcode_of, string_key
from pytest_dxil.llvm.module import Module
from pytest_dxil.llvm.unit import Unit

_DXIL_ATTRIBUTES = """align alignstack alwaysinline builtin byval cold convergent dereferenceable
    dereferenceable_or_null inalloca inlinehint inreg jumptable memory minsize naked nest noalias nobuiltin noduplicate
    noimplicitfloat noinline nonlazybind nonnull noredzone noreturn nounwind optnone optsize readnone readonly returned
    returns_twice safestack sanitize_address sanitize_memory sanitize_thread signext sret ssp sspreq sspstrong uwtable
    zeroext"""
_DXIL_STRING_ATTRIBUTES = ("waveops-include-helper-lanes", "fp32-denorm-mode")
_POINTER_OPERAND = {"load": 0, "store": 1, "getelementptr": 0, "atomicrmw": 0, "cmpxchg": 0}


def prepare(module: Module, metadata: DxilMetadata) -> None:
    unit = module._unit
    api = unit.api
    functions = list(api.walk("Function", unit.module))
    instructions = [(item, opcode_of(api, item)) for function in functions for item in api.instructions(function)]
    _remove_unknown_attributes(api, functions, [item for item, opcode in instructions if opcode in CALLS])
    _remove_string_attributes(api, functions, keep_experimental=metadata.validator_version == (0, 0))
    _cast_pointers(unit, [(item, opcode) for item, opcode in instructions if opcode in _POINTER_OPERAND])


def _remove_unknown_attributes(api: Api, functions: list[Ref], calls: list[Ref]) -> None:
    known = {enum_kind(api, name) for name in _DXIL_ATTRIBUTES.split()}
    for owners, count_parameters, call_site in (
        (functions, api.CountParams, False),
        (calls, api.GetNumArgOperands, True),
    ):
        attributes = AttributeCalls(api, call_site=call_site)
        for owner in owners:
            for index in (FUNCTION_INDEX, *range(count_parameters(owner) + 1)):
                for attribute in attributes.at(owner, index):
                    if not api.IsStringAttribute(attribute) and api.GetEnumAttributeKind(attribute) not in known:
                        attributes.remove(owner, index, attribute)


def _remove_string_attributes(api: Api, functions: list[Ref], *, keep_experimental: bool) -> None:
    attributes = AttributeCalls(api, call_site=False)
    for function in functions:
        for index in (FUNCTION_INDEX, RETURN_INDEX):
            for attribute in filter(api.IsStringAttribute, attributes.at(function, index)):
                key = string_key(api, attribute)
                if key not in _DXIL_STRING_ATTRIBUTES and not (keep_experimental and key.startswith("exp-")):
                    attributes.remove(function, index, attribute)


def _cast_pointers(unit: Unit, accesses: list[tuple[Ref, str]]) -> None:
    api = unit.api
    # Inferred before any change, since a cast takes a user away from its pointer.
    pointers = {api.GetOperand(access, _POINTER_OPERAND[opcode]) for access, opcode in accesses}
    pointees = {pointer: _pointee_type(unit, pointer) for pointer in pointers}
    with unit.builder() as builder:
        for access, opcode in accesses:
            pointer = api.GetOperand(access, _POINTER_OPERAND[opcode])
            wanted = _accessed_type(api, access, opcode)
            if wanted == pointees.get(pointer) or wanted == _array_element_type(api, pointer):
                continue
            if not _is_pointer(api, api.TypeOf(pointer)):  # A GEP on a vector of pointers.
                continue
            api.PositionBuilderBefore(builder, access)
            cast = _build_no_op_cast(api, builder, pointer)
            # LLVM builds a load or store anew, so its name, flags, alignment and metadata go.
            if opcode == "load":
                api.ReplaceAllUsesWith(access, api.BuildLoad2(builder, wanted, cast, b""))
                pointees.pop(access, None)  # A later instruction may get its address.
                unit.erase_instruction(access)
            elif opcode == "store":
                api.BuildStore(builder, api.GetOperand(access, 0), cast)
                unit.erase_instruction(access)
            else:
                api.SetOperand(access, 0, cast)


def _accessed_type(api: Api, access: Ref, opcode: str) -> Ref:
    if opcode == "getelementptr":
        return int(api.GetGEPSourceElementType(access))
    return int(api.TypeOf(access if opcode == "load" else api.GetOperand(access, 0 if opcode == "store" else 1)))


def _build_no_op_cast(api: Api, builder: Ref, pointer: Ref) -> Ref:
    # The builder folds a cast to the same type, so cast something else and then swap the operand.
    pointer_type = api.TypeOf(pointer)
    placeholder = api.BuildFreeze(builder, api.GetPoison(api.VectorType(pointer_type, 1)), b"")
    cast: Ref = api.BuildBitCast(builder, placeholder, pointer_type, b"")
    api.SetOperand(cast, 0, pointer)
    api.InstructionEraseFromParent(placeholder)
    return cast


def _pointee_type(unit: Unit, pointer: Ref) -> Ref | None:
    """Return the pointee type that DXIL's typed pointers need, as LLVM's PointerTypeAnalysis does.

    It is None for a pointer to a typed pointer or to a function, since no type in the IR equals those.
    """
    api = unit.api
    if api.value_kind(pointer) == ValueKind.FUNCTION:
        return None
    types = {_declared_type(api, pointer)}
    for user in api.users(pointer):
        opcode = _operator(api, user)
        if opcode == "store":
            stored = api.TypeOf(api.GetOperand(user, 0))
            types.add(None if _is_pointer(api, stored) else stored)
        elif opcode == "load" or (opcode == "getelementptr" and is_live(api, user)):
            offered = api.TypeOf(user) if opcode == "load" else api.GetGEPSourceElementType(user)
            if _is_pointer(api, offered):
                return None
            types.add(offered)
    types.discard(None)
    return types.pop() if len(types) == 1 else int(api.Int8TypeInContext(unit.context))


def _array_element_type(api: Api, pointer: Ref) -> Ref | None:
    """Return the element type of the global or stack array that `pointer` is, or reaches through constant GEPs."""
    while api.IsAConstantExpr(pointer) and _operator(api, pointer) == "getelementptr":
        pointer = api.GetOperand(pointer, 0)
    stored = _storage_type(api, pointer)
    return api.GetElementType(stored) if stored and api.GetTypeKind(stored) == ARRAY_TYPE else None


def _is_pointer(api: Api, value_type: Ref) -> bool:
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
    return None if _is_pointer(api, element) else element
