"""Changes a module. The C API checks nothing, so each change that would crash LLVM is refused here first."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator, MutableMapping

from pytest_dxil.llvm.capi import (
    FUNCTION_INDEX,
    OPCODE_NAMES,
    VOID_TYPE,
    Api,
    Ref,
    ValueKind,
    decode,
    encode,
    filled,
    ref_array,
    sized_text,
)
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.unit import Unit

_GLOBALS = (ValueKind.FUNCTION, ValueKind.VARIABLE)


def type_text(api: Api, value: Ref) -> str:
    text = decode(api.take_message(api.PrintTypeToString(api.TypeOf(value))))
    return text.partition(" = type ")[0]  # A named struct is printed with its body.


def opcode_of(api: Api, instruction: Ref) -> str:
    number = api.GetInstructionOpcode(instruction)
    return OPCODE_NAMES.get(number, f"opcode {number}")


def rename(unit: Unit, value: Ref, name: str) -> None:
    api = unit.api
    nameable = api.IsAGlobalValue(value) or _function_of(api, value)
    if not nameable or api.GetTypeKind(api.TypeOf(value)) == VOID_TYPE or "\0" in name:
        raise LlvmError(f"{_show(api, value)} cannot be named {name!r}")
    api.SetValueName2(value, encode(name), len(encode(name)))


def set_operand(unit: Unit, instruction: Ref, index: int, value: Ref) -> None:
    api = unit.api
    index = api.operand_slots(instruction)[index]
    _check_can_stand_for(api, value, api.GetOperand(instruction, index), instruction)
    api.SetOperand(instruction, index, value)


def replace_uses(unit: Unit, old: Ref, new: Ref) -> None:
    api = unit.api
    kind = api.value_kind(old)
    if kind in _GLOBALS:
        if api.value_kind(new) != kind:
            raise LlvmError(f"only another of its kind can replace {_show(api, old)}")
        unit.constant_handles.clear()
    elif kind not in (ValueKind.INSTRUCTION, ValueKind.ARGUMENT):
        raise LlvmError(f"only instructions, arguments, functions and variables can be replaced, not {_show(api, old)}")
    _check_can_stand_for(api, new, old, old)
    if new != old:
        api.ReplaceAllUsesWith(old, new)


def erase(unit: Unit, value: Ref) -> None:
    api = unit.api
    kind = api.value_kind(value)
    if kind not in (*_GLOBALS, ValueKind.INSTRUCTION):
        raise LlvmError(f"only instructions, functions and variables can be erased, not {_show(api, value)}")
    for user in api.users(value):
        if user != value and _function_of(api, user) != value and is_live(api, user):
            raise LlvmError(f"{_show(api, value)} is still used by {_show(api, user)}")
    if kind == ValueKind.INSTRUCTION:
        if api.GetFirstUse(value):  # A phi that uses itself.
            api.ReplaceAllUsesWith(value, api.GetPoison(api.TypeOf(value)))
        unit.erase_instruction(value)
        return
    unit.constant_handles.clear()
    unit.handles.pop(value, None)
    if kind == ValueKind.VARIABLE:
        api.DeleteGlobal(value)
        return
    for inner in (*api.walk("Param", value), *api.walk("BasicBlock", value), *api.instructions(value)):
        unit.handles.pop(inner, None)
    api.DeleteFunction(value)


def is_live(api: Api, value: Ref) -> bool:
    """False for a constant that the context still holds though no instruction or global reaches it."""
    waiting, seen = [iter([value])], set()
    while waiting:
        user = next(waiting[-1], None)
        if user is None:
            waiting.pop()
        elif not api.IsAConstant(user) or api.IsAGlobalValue(user):
            return True
        elif user not in seen:
            seen.add(user)
            waiting.append(api.users(user))
    return False


def insert_text(unit: Unit, place: Ref, text: str, operands: list[Ref]) -> Ref:
    """Have LLVM's parser build the instruction: it checks the types and, unlike the builder, folds nothing."""
    api = unit.api
    for operand in operands:
        _check_in_reach(api, operand, place)
    parameters = ", ".join(type_text(api, operand) for operand in operands)
    with unit.scratch(f"define void @new({parameters}) {{\nentry:\n{text}\nunreachable\n}}") as module:
        function = api.GetFirstFunction(module)
        model, *rest = api.instructions(function)
        actual = dict(zip(api.walk("Param", function), operands, strict=True))
        if (
            len(rest) != 1
            or opcode_of(api, model) == "phi"
            or api.GetInstructionParent(rest[0]) != api.GetInstructionParent(model)
        ):
            raise LlvmError(f"{text!r} must be one instruction, and neither a phi nor a terminator")
        if not all(operand in actual or _stands_alone(api, operand) for operand in api.operands(model)):
            raise LlvmError(f"{text!r} may use only constants and %0, %1, ...")
        instruction: Ref = api.InstructionClone(model)
        for index, operand in enumerate(api.operands(model)):
            api.SetOperand(instruction, index, actual.get(operand, operand))
        name = sized_text(api.GetValueName2, model)
    with unit.builder() as builder:
        api.PositionBuilderBefore(builder, place)
        api.InsertIntoBuilderWithName(builder, instruction, encode(name))
    return instruction


def insert_call(unit: Unit, place: Ref, function: Ref, arguments: list[Ref]) -> Ref:
    api = unit.api
    if api.value_kind(function) != ValueKind.FUNCTION:
        raise LlvmError(f"{_show(api, function)} is not a function")
    signature = api.GlobalGetValueType(function)
    wanted = filled(api.GetParamTypes, api.CountParamTypes(signature), signature)
    given = [api.TypeOf(argument) for argument in arguments]
    if wanted != (given[: len(wanted)] if api.IsFunctionVarArg(signature) else given):
        raise LlvmError(f"{_show(api, function)} does not take ({', '.join(type_text(api, one) for one in arguments)})")
    for argument in arguments:
        _check_in_reach(api, argument, place)
    with unit.builder() as builder:
        api.PositionBuilderBefore(builder, place)
        return int(api.BuildCall2(builder, signature, function, ref_array(arguments), len(arguments), b""))


def constant(unit: Unit, text: str) -> Ref:
    with unit.scratch(f"@new = global {text}") as module:
        value: Ref = unit.api.GetInitializer(unit.api.GetFirstGlobal(module))
        if not value or not _stands_alone(unit.api, value):
            raise LlvmError(f"{text!r} is not a constant such as 'i32 1'")
    return value


def declare(unit: Unit, declaration: str) -> Ref:
    api = unit.api
    with unit.scratch(f"declare {declaration}") as module:
        model = api.GetFirstFunction(module)
        name, signature = encode(sized_text(api.GetValueName2, model)), api.GlobalGetValueType(model)
    function: Ref = api.GetNamedFunctionWithLength(unit.module, name, len(name)) or api.AddFunction(
        unit.module, name, signature
    )
    if api.GlobalGetValueType(function) != signature:
        raise LlvmError(f"{_show(api, function)} is already there, with another type")
    return function


def _stands_alone(api: Api, value: Ref) -> bool:
    """True for a constant that points into no module, and so outlives a scratch one."""
    if not api.IsAConstant(value) or api.IsAGlobalValue(value) or api.value_kind(value) == ValueKind.BLOCK_ADDRESS:
        return False
    return all(_stands_alone(api, operand) for operand in api.operands(value))


def _check_can_stand_for(api: Api, new: Ref, old: Ref, place: Ref) -> None:
    if api.TypeOf(new) != api.TypeOf(old):
        raise LlvmError(f"{_show(api, new)} has type {type_text(api, new)}, where {type_text(api, old)} is needed")
    _check_in_reach(api, new, place)


def _check_in_reach(api: Api, value: Ref, place: Ref) -> None:
    if _function_of(api, value) not in (None, _function_of(api, place)):
        raise LlvmError(f"{_show(api, value)} belongs to another function")


def _function_of(api: Api, value: Ref) -> Ref | None:
    kind = api.value_kind(value)
    if kind == ValueKind.ARGUMENT:
        return int(api.GetParamParent(value))
    if kind in (ValueKind.INSTRUCTION, ValueKind.BLOCK):
        return int(api.GetBasicBlockParent(value if kind == ValueKind.BLOCK else api.GetInstructionParent(value)))
    return None


def _show(api: Api, value: Ref) -> str:
    if api.IsAGlobalValue(value):
        return f"@{sized_text(api.GetValueName2, value)}"
    return f"`{decode(api.take_message(api.PrintValueToString(value))).strip()}`"


class AttributeCalls:
    """The C API has one set of calls for functions and another for call sites."""

    def __init__(self, api: Api, *, call_site: bool) -> None:
        self._api = api
        self._count = api.GetCallSiteAttributeCount if call_site else api.GetAttributeCountAtIndex
        self._get = api.GetCallSiteAttributes if call_site else api.GetAttributesAtIndex
        self._remove_enum = api.RemoveCallSiteEnumAttribute if call_site else api.RemoveEnumAttributeAtIndex
        self._remove_string = api.RemoveCallSiteStringAttribute if call_site else api.RemoveStringAttributeAtIndex
        self.add = api.AddCallSiteAttribute if call_site else api.AddAttributeAtIndex

    def at(self, owner: Ref, index: int) -> list[Ref]:
        count = self._count(owner, index)
        return filled(self._get, count, owner, index) if count else []

    def remove(self, owner: Ref, index: int, attribute: Ref) -> None:
        if self._api.IsStringAttribute(attribute):
            key = encode(string_key(self._api, attribute))
            self._remove_string(owner, index, key, len(key))
        else:
            self._remove_enum(owner, index, self._api.GetEnumAttributeKind(attribute))


def string_key(api: Api, attribute: Ref) -> str:
    return sized_text(api.GetStringAttributeKind, attribute, ctypes.c_uint)


def enum_kind(api: Api, name: str) -> int:
    """Return 0 for a name that is none of LLVM's own attributes."""
    return int(api.GetEnumAttributeKindForName(encode(name), len(encode(name))))


class Attributes(MutableMapping[str, str]):
    """A live view: `{"nounwind": "", "memory": "none", "align": "4", "hlsl.shader": "compute"}`."""

    def __init__(self, unit: Unit, owner: Callable[[], Ref], index: int, *, call_site: bool) -> None:
        self._unit = unit
        self._owner = owner
        self._index = index
        self._calls = AttributeCalls(unit.api, call_site=call_site)

    def __iter__(self) -> Iterator[str]:
        return iter([self._read(attribute)[0] for attribute in self._all()])

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, name: str) -> str:
        return self._read(self._find(name))[1]

    def __delitem__(self, name: str) -> None:
        self._calls.remove(self._owner(), self._index, self._find(name))

    def __setitem__(self, name: str, value: str) -> None:
        self._calls.add(self._owner(), self._index, self._make(name, value))

    def __repr__(self) -> str:
        return repr(dict(self))

    def _all(self) -> list[Ref]:
        return self._calls.at(self._owner(), self._index)

    def _find(self, name: str) -> Ref:
        api = self._unit.api
        kind = enum_kind(api, name)
        for attribute in self._all():
            is_string = api.IsStringAttribute(attribute)
            if string_key(api, attribute) == name if is_string else api.GetEnumAttributeKind(attribute) == kind:
                return attribute
        raise KeyError(name)

    def _read(self, attribute: Ref) -> tuple[str, str]:
        api = self._unit.api
        if api.IsStringAttribute(attribute):
            return string_key(api, attribute), sized_text(api.GetStringAttributeValue, attribute, ctypes.c_uint)
        # No call names a kind, so have LLVM print the attribute.
        with self._unit.scratch("declare void @f(ptr)") as module:
            function = api.GetFirstFunction(module)
            api.AddAttributeAtIndex(function, 1, attribute)
            text = decode(api.take_message(api.PrintValueToString(function)))
        parts = re.search(r"@f\(ptr ([\w-]+)(?:\((.*)\)| (.*))?\)$", text, re.MULTILINE)
        assert parts, text
        return parts[1], parts[2] or parts[3] or ""

    def _make(self, name: str, value: str) -> Ref:
        api = self._unit.api
        if not enum_kind(api, name):
            key, text = encode(name), encode(value)
            return int(api.CreateStringAttribute(self._unit.context, key, len(key), text, len(text)))
        # The parser knows what value each kind takes. The C API would accept one that crashes LLVM later.
        written = f"{name}({value})" if value else name
        on_function = self._index == FUNCTION_INDEX
        with self._unit.scratch(
            f"declare void @f() {written}" if on_function else f"declare void @f(ptr {written})"
        ) as module:
            made = AttributeCalls(api, call_site=False).at(
                api.GetFirstFunction(module), FUNCTION_INDEX if on_function else 1
            )
        if len(made) != 1:
            raise LlvmError(f"{written} is not one attribute")
        return made[0]
