"""What DXC's library hands back: blobs, and results that hold blobs. They live in the child only."""

from __future__ import annotations

import ctypes
import enum
import functools
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_uint32, c_void_p

from pytest_dxil.dxc import interfaces
from pytest_dxil.dxc.com import ComObject, failed, guid, meaning_of

UNKNOWN_CODE_PAGE = 0
UTF8 = 65001
WIDE, WIDE_CODEC = (1200, "utf-16-le") if ctypes.sizeof(ctypes.c_wchar) == 2 else (12000, "utf-32-le")


class Output(enum.IntEnum):
    """DXC_OUT_KIND."""

    PDB = 3
    SHADER_HASH = 4
    REFLECTION = 8
    ROOT_SIGNATURE = 9
    EXTRA = 10
    REMARKS = 11
    TIME_REPORT = 12
    TIME_TRACE = 13


class Blob(ComObject):
    __slots__ = ()

    @property
    def size(self) -> int:
        return int(self.invoke(4, returns=c_size_t))

    @property
    def data(self) -> bytes:
        size = self.size
        return ctypes.string_at(self.invoke(3, returns=c_void_p), size) if size else b""

    @property
    def code_page(self) -> int | None:
        """The encoding of a blob that knows that it is text, else None."""
        encoded = self.query(ComObject, interfaces.BLOB_ENCODING)
        known = c_uint32()
        code_page = encoded.get_number(5, byref(known)) if encoded else None
        return code_page if known else None

    @property
    def text(self) -> bytes:
        """The content as UTF-8, up to the NUL that may end it."""
        data = self.data
        narrow, _, rest = data.partition(b"\0")
        if rest and self.code_page == WIDE:  # Wide text, with its closing NUL, has more than one zero byte.
            return data.decode(WIDE_CODEC).encode().partition(b"\0")[0]
        return narrow


class Result(ComObject):
    """IDxcOperationResult, and IDxcResult where the object has it."""

    pdb: Blob | None = None
    pdb_name = ""
    """The compiler's choice, for a -Fd that names a folder."""

    @functools.cached_property
    def status(self) -> int:
        return self.get_number(3)

    @property
    def ok(self) -> bool:
        return not failed(self.status)

    @property
    def blob(self) -> Blob | None:
        return self.get_optional(Blob, 4)

    @property
    def error_blob(self) -> Blob | None:
        return self.get_optional(Blob, 5)

    @property
    def data(self) -> bytes:
        """The product, if it is binary."""
        return blob.data if (blob := self.blob) else b""

    @property
    def text(self) -> bytes:
        """The product, if it is text."""
        return blob.text if (blob := self.blob) else b""

    @property
    def errors(self) -> bytes:
        """Errors and warnings."""
        return blob.text if (blob := self.error_blob) else b""

    @property
    def diagnostics(self) -> bytes:
        """Errors and warnings, or the meaning of the status if it failed with none."""
        return self.errors or (b"" if self.ok else meaning_of(self.status).encode())

    def output(self, kind: Output) -> tuple[Blob | None, str]:
        """Return a further output, and the name of the file that the options gave it."""
        found, name = self._output(kind, interfaces.BLOB)
        return self.adopt(Blob, found), name

    def extra_outputs(self) -> Iterator[tuple[Blob, str]]:
        """Yield what a compiler's extensions add, each with its file name."""
        extras = self.adopt(ComObject, self._output(Output.EXTRA, interfaces.EXTRA_OUTPUTS)[0])
        if extras is None:
            return
        for index in range(extras.invoke(3)):
            found, name = c_void_p(), c_void_p()
            extras.invoke(4, index, guid(interfaces.BLOB), byref(found), None, byref(name))
            if blob := self.adopt(Blob, found):
                yield blob, self._name(name)

    def _output(self, kind: Output, interface: str) -> tuple[c_void_p, str]:
        found, name = c_void_p(), c_void_p()
        outputs = self.query(ComObject, interfaces.RESULT)
        # HasOutput returns C++'s bool on POSIX, so only its low byte counts.
        if outputs and outputs.invoke(6, kind, returns=ctypes.c_bool):
            outputs.call(7, kind, guid(interface), byref(found), byref(name))
        return found, self._name(name)

    def _name(self, pointer: c_void_p) -> str:
        blob = self.adopt(Blob, pointer)
        return blob.data.decode(WIDE_CODEC).rstrip("\0") if blob else ""
