"""COM through ctypes: an object's first word is its table of methods, and a method is a slot in it."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from collections.abc import Sequence
from ctypes import byref, c_uint32, c_void_p
from typing import Any, TypeVar

from pytest_dxil.process.isolated_child import crash_on_fault

E_NOINTERFACE = 0x80004002
E_FAIL = 0x80004005
E_INVALIDARG = 0x80070057
E_UNREADABLE_IR = 0x80AA0009
SYSTEM_ERROR = 0x8007_0000
"""The high half of an HRESULT that is made from errno, or from an error of Windows."""

_MEANINGS = {
    0x80004001: "this build of DXC does not implement that",
    E_NOINTERFACE: "this release of DXC lacks an interface that is needed",
    0x80004003: "DXC was given nothing where it needs data",
    E_FAIL: "DXC gave up without a message, as it does when a pass hits a fatal error or leaves the IR broken",
    0x8007000E: "DXC ran out of memory",
    E_INVALIDARG: "DXC refuses an argument, such as the name of a pass or of an option",
    0x80AA0001: "semantics overlap",
    0x80AA0002: "there is more than one depth semantic",
    0x80AA0003: "the input file is too large",
    0x80AA0006: "the data is too large",
    0x80AA0008: "the control flow is irreducible",
    E_UNREADABLE_IR: "the IR does not parse or is not valid",
    0x80AA000B: "DXC does not support that",
    0x80AA000C: "a string cannot be converted to the encoding that DXC needs",
    0x80AA000D: "the input is no valid DXIL container",
    0x80AA000E: "the container has no DXIL part",
    0x80AA000F: "DXC cannot read the module's DXIL metadata, such as !dx.entryPoints",
    0x80AA0011: "the container has that part already",
    0x80AA0012: "the container lacks that part",
    0x80AA0013: "the container is malformed",
    0x80AA0014: "the root signature does not fit the shader",
    0x80AA0015: "the container has no debug information",
    0x80AA0016: "a macro cannot be expanded",
    0x80AA0017: "an optimization pass failed",
    0x80AA0018: "DXC met an internal error",
    0x80AA0019: "DXC aborted the compile",
    0x80AA001A: "an extension of the compiler failed",
    0x80AA001B: "LLVM reported a fatal error",
    0x80AA001C: "LLVM reached code that is marked unreachable",
    0x80AA001D: "LLVM cast a value to the wrong type",
    0x80AA001E: "the external validator is needed and is missing",
    0x80AA001F: "the container's version is not that of the module's shader model",
}
_PRINTED_CODE = re.compile(r"error code 0x(8[0-9a-fA-F]{7})")

_Wrapper = TypeVar("_Wrapper", bound="ComObject")
# Out of memory, and LLVM's fatal error, unreachable code and bad cast.
_FAULTS = (0x8007000E, 0x80AA001B, 0x80AA001C, 0x80AA001D)
_RELEASE = 2
_POINTER_SIZE = ctypes.sizeof(c_void_p)

# On 64-bit Windows stdcall is cdecl, and ctypes passes undeclared arguments only to that.
method_type = ctypes.CFUNCTYPE


class ComError(Exception):
    """A call failed. `code` is its HRESULT, unsigned, and `message` is what an executable prints in place of that."""

    def __init__(self, code: int, message: str = "") -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.detail = ""
        """What we found out about the cause, which no executable prints."""

    def __str__(self) -> str:
        return self.message or self.detail.strip() or meaning_of(self.code)


class MissingClass(ComError):
    """The library does not have a class or interface. Up to v1.7.2207 several were only built for Windows."""


def describe_system_error(number: int) -> str:
    if sys.platform == "win32":
        return ctypes.FormatError(number)
    return os.strerror(number)


def meaning_of(code: int) -> str:
    """Say in words what a failing HRESULT stands for."""
    if code not in _MEANINGS and code & 0xFFFF_0000 == SYSTEM_ERROR:
        return describe_system_error(code & 0xFFFF)
    return _MEANINGS.get(code, f"DXC failed with 0x{code:08x}, a code that is newer than pytest-dxil or is not DXC's")


def explain_codes(printed: str) -> list[str]:
    """Return a line for each HRESULT that one of DXC's executables printed in place of a cause."""
    return [f"0x{code} means: {meaning_of(int(code, 16))}" for code in dict.fromkeys(_PRINTED_CODE.findall(printed))]


def failed(code: int) -> bool:
    return code >= 0x80000000


def ends_in_fault(code: int) -> bool:
    """Tell whether the library got here by unwinding out of a fatal error, which leaves its state in doubt."""
    return code in _FAULTS


def check(code: int) -> None:
    if failed(code):
        raise ComError(code)


@functools.cache
def guid(text: str) -> bytes:
    """Return a GUID as it lies in memory. Importing `uuid` would slow every start of the child."""
    raw = bytes.fromhex(text.replace("-", ""))
    return raw[3::-1] + raw[5:3:-1] + raw[7:5:-1] + raw[8:]


def wide_strings(strings: Sequence[str]) -> tuple[Any, int]:
    """Return the two arguments, array and count, that stand for a list of strings."""
    return (ctypes.c_wchar_p * len(strings))(*strings), len(strings)


@functools.cache
def _method(table: int, index: int, returns: Any) -> Any:
    # With no declared arguments ctypes passes int as int, bytes as char *, str as wchar_t * and None as NULL.
    return crash_on_fault(method_type(returns)(ctypes.c_size_t.from_address(table + index * _POINTER_SIZE).value))


class ComObject:
    """Owns one reference. Slots are numbered as in the headers: 0 to 2 are IUnknown's.

    `shift` is 2 for a library whose IUnknown has a virtual destructor, which moves every later method.
    """

    __slots__ = ("_as_parameter_", "_table", "shift")

    def __init__(self, pointer: c_void_p, shift: int) -> None:
        assert pointer.value
        self._as_parameter_ = pointer
        self._table = ctypes.c_size_t.from_address(pointer.value).value
        self.shift = shift

    def __del__(self) -> None:
        self.invoke(_RELEASE)

    def invoke(self, slot: int, *args: Any, returns: Any = c_uint32) -> Any:
        """Call a method and return its value unchecked."""
        index = slot + self.shift if slot > _RELEASE else slot
        return _method(self._table, index, returns)(self._as_parameter_, *args)

    def call(self, slot: int, *args: Any) -> None:
        """Call a method that returns an HRESULT, and raise ComError if that is a failure."""
        check(self.invoke(slot, *args))

    def get_number(self, slot: int, *args: Any) -> int:
        """Call a method whose last argument receives a 32-bit number."""
        number = c_uint32()
        self.call(slot, *args, byref(number))
        return number.value

    def get_string(self, slot: int, *args: Any, counted: bool = False) -> str:
        """Call a method whose last argument receives a string for us to free."""
        address = c_void_p()
        self.call(slot, *args, byref(address))
        return take_string(address, counted=counted)

    def get_optional(self, kind: type[_Wrapper], slot: int, *args: Any) -> _Wrapper | None:
        """Call a method whose last argument receives an object or NULL."""
        pointer = c_void_p()
        self.call(slot, *args, byref(pointer))
        return self.adopt(kind, pointer)

    def get(self, kind: type[_Wrapper], slot: int, *args: Any) -> _Wrapper:
        found = self.get_optional(kind, slot, *args)
        if found is None:
            raise ComError(E_FAIL)
        return found

    def query(self, kind: type[_Wrapper], interface: str) -> _Wrapper | None:
        """Return this object as another interface, or None if it does not have it."""
        pointer = c_void_p()
        return None if failed(self.invoke(0, guid(interface), byref(pointer))) else self.adopt(kind, pointer)

    def adopt(self, kind: type[_Wrapper], pointer: c_void_p) -> _Wrapper | None:
        """Take over the reference that a method of this object handed out."""
        return kind(pointer, self.shift) if pointer else None


class Borrowed(ComObject):
    """An object that is not counted, such as the parts of a shader reflection. Its table has no IUnknown."""

    __slots__ = ()

    def __init__(self, pointer: c_void_p, shift: int = 0) -> None:
        super().__init__(pointer, 0)

    def __del__(self) -> None:
        pass


def take_string(address: c_void_p, *, counted: bool = False) -> str:
    """Return and free a wide string that the library allocated. A counted one is a BSTR."""
    if not address.value:
        return ""
    text = ctypes.wstring_at(address.value)
    if sys.platform == "win32":
        (ctypes.windll.oleaut32.SysFreeString if counted else ctypes.windll.ole32.CoTaskMemFree)(address)
    else:
        ctypes.pythonapi.free(c_void_p(address.value - 4 if counted else address.value))
    return text
