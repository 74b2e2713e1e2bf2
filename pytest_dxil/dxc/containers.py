"""DXIL containers and PDBs: reading their parts and sources, and editing them through the library."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable

from pytest_dxil.dxc import interfaces
from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.results import Blob, Result

MAGIC = b"DXBC"
PROGRAM, DEBUG_INFO, PRIVATE_DATA, ROOT_SIGNATURE = b"DXIL", b"ILDB", b"PRIV", b"RTS0"
DIGEST = slice(4, 20)

_HEADER = struct.Struct("<4s16sHHII")  # Magic, digest, major and minor version, size, number of parts.
_PART_HEADER = struct.Struct("<4sI")
_OFFSET_SIZE = 4
_E_CONTAINER_INVALID, _E_MISSING_PART = 0x80AA000D, 0x80AA0012


def split(container: bytes) -> list[tuple[bytes, bytes]] | None:
    """Return each part's code and content, or None unless the parts fill a container without a gap."""
    parts = []
    try:
        magic, _, major, _, size, count = _HEADER.unpack_from(container)
        if magic != MAGIC or major != 1 or size > len(container):
            return None
        end = _HEADER.size + count * _OFFSET_SIZE
        for offset in struct.unpack_from(f"<{count}I", container, _HEADER.size):
            if offset != end:
                return None
            code, length = _PART_HEADER.unpack_from(container, offset)
            end += _PART_HEADER.size + length
            parts.append((code, container[end - length : end]))
    except struct.error:
        return None
    return parts if end == size else None


def find_part(container: bytes, wanted: bytes) -> bytes | None:
    return next((content for code, content in split(container) or () if code == wanted), None)


def keep_only(container: bytes, code: bytes) -> bytes:
    """Return an unsigned container of one part."""
    part = find_part(container, code)
    if part is None:
        raise ComError(_E_CONTAINER_INVALID if split(container) is None else _E_MISSING_PART)
    return join([(code, part)])


def join(parts: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Return an unsigned container."""
    chunks = [_PART_HEADER.pack(code, len(content)) + content for code, content in parts]
    *offsets, size = itertools.accumulate(map(len, chunks), initial=_HEADER.size + len(chunks) * _OFFSET_SIZE)
    header = _HEADER.pack(MAGIC, b"", 1, 0, size, len(chunks))
    return header + struct.pack(f"<{len(chunks)}I", *offsets) + b"".join(chunks)


def first_part(parts: bytes) -> tuple[bytes, bytes]:
    """Read parts that have no container around them, as in the file of -Fre."""
    code, length = _PART_HEADER.unpack_from(parts)
    return code, parts[_PART_HEADER.size :][:length]


class ContainerBuilder:
    """IDxcContainerBuilder."""

    def __init__(self, library: Library, container: Source) -> None:
        self._library = library
        self._builder = library.create(*interfaces.CONTAINER_BUILDER)
        self._builder.call(3, library.blob(container))

    def remove(self, code: bytes) -> None:
        self._builder.call(5, int.from_bytes(code, "little"))

    def replace(self, code: bytes, content: Source) -> None:
        number = int.from_bytes(code, "little")
        self._builder.invoke(5, number)  # It fails if there is none yet.
        self._builder.call(4, number, self._library.blob(content))

    def build(self) -> Result:
        """With a new root signature, this also checks it against the shader."""
        return self._builder.get(Result, 6)


class Pdb:
    """IDxcPdbUtils."""

    def __init__(self, library: Library, content: Source) -> None:
        self._utils = library.create(*interfaces.PDB_UTILS)
        self._utils.call(3, library.blob(content))

    def sources(self) -> dict[str, Blob]:
        return {name: self._utils.get(Blob, 5, index) for index, name in enumerate(self._strings(4, 6))}

    @property
    def flags(self) -> list[str]:
        return self._strings(7, 8)

    @property
    def defines(self) -> list[str]:
        return self._strings(13, 14)

    @property
    def profile(self) -> str:
        return self._utils.get_string(15, counted=True)

    @property
    def entry(self) -> str:
        return self._utils.get_string(16, counted=True)

    @property
    def main_file(self) -> str:
        return self._utils.get_string(17, counted=True)

    def _strings(self, count_slot: int, item_slot: int) -> list[str]:
        count = self._utils.get_number(count_slot)
        return [self._utils.get_string(item_slot, index, counted=True) for index in range(count)]
