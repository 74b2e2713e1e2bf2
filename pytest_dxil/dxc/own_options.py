"""The table of options inside a loaded library, which tells what this very release knows. It runs in the child.

No symbol exports the table. It is found by the entry that points at a known name; the ids count up from the first.
"""

from __future__ import annotations

import ctypes
import functools
import os
import struct
import sys
from collections.abc import Iterator
from ctypes import c_char_p, c_void_p

from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import CORE, DRIVER, KINDS, REWRITE, Spec

GROUP, HIDDEN = 0, 1
_LANDMARK = b"Qstrip_rootsignature\0"
"""The name of an option that every release has."""


class OptionInfo(ctypes.Structure):
    """LLVM's OptTable::Info."""

    _fields_ = (
        ("prefixes", ctypes.POINTER(c_char_p)),
        ("name", c_char_p),
        ("help", c_char_p),
        ("placeholder", c_char_p),
        ("id", ctypes.c_uint),
        ("kind", ctypes.c_ubyte),
        ("value_count", ctypes.c_ubyte),
        ("flags", ctypes.c_ulong),
        ("group", ctypes.c_ushort),
        ("alias", ctypes.c_ushort),
        ("alias_values", c_char_p),
    )


@functools.cache
def entries(library: Library) -> dict[int, OptionInfo]:
    """Return the table by id. It is empty where it cannot be found, as on macOS."""
    segments = {start: ctypes.string_at(start, size) for start, size in segments_of(library)}

    def places(needle: bytes) -> Iterator[int]:
        for start, content in segments.items():
            offset = -1
            while (offset := content.find(needle, offset + 1)) >= 0:
                yield start + offset

    pointers = (place for name in places(_LANDMARK) for place in places(bytes(c_void_p(name))))
    table: dict[int, OptionInfo] = {}
    if pointer := next(pointers, None):
        landmark, size = pointer - OptionInfo.name.offset, ctypes.sizeof(OptionInfo)
        first = landmark - (OptionInfo.from_address(landmark).id - 1) * size
        while (entry := OptionInfo.from_address(first + len(table) * size)).id == len(table) + 1:
            table[entry.id] = entry
    return table


@functools.cache
def specs(library: Library) -> dict[str, Spec]:
    """Return the table in the form of `options.SPECS`."""
    found = {}
    for entry in entries(library).values():
        if entry.kind in KINDS:
            spec = Spec(
                entry.name.decode(), entry.kind, entry.flags & (CORE | DRIVER | REWRITE), entry.value_count or 1
            )
            index = 0
            while prefix := entry.prefixes[index]:
                found[prefix.decode() + spec.name] = spec
                index += 1
    return found


def mapped_files() -> list[tuple[int, int, str]]:
    """Return the start, size and file of this process's readable memory, on Linux."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    readable = [(*row[0].split("-"), row[-1]) for row in rows if row[1].startswith("r")]
    return [(int(start, 16), int(end, 16) - int(start, 16), path) for start, end, path in readable]


def segments_of(library: Library) -> list[tuple[int, int]]:
    """Return the start and size of its readable memory. On Linux there is none once its file has been replaced."""
    if sys.platform == "linux":
        real_path = os.path.realpath(library.path)
        return [(start, size) for start, size, path in mapped_files() if path == real_path]
    return _data_sections(library.handle) if sys.platform == "win32" else []


def _data_sections(base: int) -> list[tuple[int, int]]:
    """A DLL's handle is the address of its headers."""
    headers = ctypes.string_at(base, 4096)
    (signature_at,) = struct.unpack_from("<I", headers, 0x3C)
    count, optional_size = struct.unpack_from("<6xH12xH", headers, signature_at)
    rows = struct.iter_unpack("<8sII24x", headers[signature_at + 24 + optional_size :][: 40 * count])
    return [(base + offset, size) for name, size, offset in rows if name.rstrip(b"\0") in (b".rdata", b".data")]
