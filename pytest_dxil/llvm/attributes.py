"""The attributes at one place of a function or a call."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Iterator, MutableMapping

from pytest_dxil.llvm.capi import FUNCTION_INDEX, Api, Ref, decode, encode, filled, sized_text
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.unit import Unit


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
