"""The format of a DXIL container: a header, and parts that each have a code of four letters."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Iterator

MAGIC = b"DXBC"
PROGRAM, DEBUG_INFO, PRIVATE_DATA, ROOT_SIGNATURE = b"DXIL", b"ILDB", b"PRIV", b"RTS0"
DIGEST = slice(4, 20)

_HEADER = struct.Struct("<4s16sHHII")  # Magic, digest, major and minor version, size, number of parts.
_PART_HEADER = struct.Struct("<4sI")
_OFFSET_SIZE = 4


def listed_parts(container: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each part's offset, code and content. Raise `struct.error` where the container is cut short."""
    count = _HEADER.unpack_from(container)[-1]
    for offset in struct.unpack_from(f"<{count}I", container, _HEADER.size):
        code, length = _PART_HEADER.unpack_from(container, offset)
        yield offset, code, struct.unpack_from(f"{length}s", container, offset + _PART_HEADER.size)[0]


def split(container: bytes) -> list[tuple[bytes, bytes]] | None:
    """Return each part's code and content, or None unless the parts fill a container without a gap, as DXC asks."""
    parts = []
    try:
        magic, _, major, _, size, count = _HEADER.unpack_from(container)
        if magic != MAGIC or major != 1 or size > len(container):
            return None
        end = _HEADER.size + count * _OFFSET_SIZE
        for offset, code, content in listed_parts(container):
            if offset != end:
                return None
            end += _PART_HEADER.size + len(content)
            parts.append((code, content))
    except struct.error:
        return None
    return parts if end == size else None


def find_part(container: bytes, wanted: bytes) -> bytes | None:
    return next((content for code, content in split(container) or () if code == wanted), None)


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
