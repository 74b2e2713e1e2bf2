"""An IDxcIncludeHandler written in Python, for sources that are not on disk."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_uint32, c_void_p

from pytest_dxil.dxc import interfaces
from pytest_dxil.dxc.com import E_FAIL, E_NOINTERFACE, guid, method_type
from pytest_dxil.dxc.results import Blob

_Query = method_type(c_uint32, c_void_p, c_void_p, POINTER(c_void_p))
_Count = method_type(c_uint32, c_void_p)
_Load = method_type(c_uint32, c_void_p, ctypes.c_wchar_p, POINTER(c_void_p))
_ADD_REF = 1


class IncludeHandler:
    """Python keeps it alive, so it does not count references. `load` returns None for a file that is not there."""

    def __init__(self, load: Callable[[str], Blob | None], shift: int) -> None:
        def query(this: int, interface: int, found: ctypes._Pointer[c_void_p]) -> int:
            known = ctypes.string_at(interface, 16) in (guid(interfaces.UNKNOWN), guid(interfaces.INCLUDE_HANDLER))
            found[0] = this if known else None
            return 0 if known else E_NOINTERFACE

        def load_source(this: int, name: str, found: ctypes._Pointer[c_void_p]) -> int:
            blob = load(name)
            if blob is None:
                found[0] = None
                return E_FAIL
            blob.invoke(_ADD_REF)
            found[0] = blob._as_parameter_
            return 0

        self._methods = [_Query(query), *[_Count(lambda this: 1)] * (2 + shift), _Load(load_source)]
        self._table = (c_void_p * len(self._methods))(*(ctypes.cast(method, c_void_p) for method in self._methods))
        self._as_parameter_ = ctypes.pointer(c_void_p(ctypes.addressof(self._table)))
