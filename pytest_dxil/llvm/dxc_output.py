"""Makes what DXC wrote readable by today's LLVM, which refuses the `i8:32` in DXC's data layout."""

from __future__ import annotations

import re
import struct

from pytest_dxil.llvm.errors import LlvmError

CONTAINER_MAGIC = b"DXBC"
_PART_COUNT_OFFSET = 28
_PROGRAM_HEADER_OFFSET = 16
_LAYOUT_LINE = re.compile(rb'^(target datalayout = "e-m:e-p:32:32-i1:32-i8:)32(?=-)', re.MULTILINE)


def readable_text(text: bytes) -> bytes:
    return _LAYOUT_LINE.sub(rb"\g<1>8", text, count=1) if b"-i8:32-" in text else text


def bitcode_of_container(container: bytes, name: str) -> bytes:
    """Return the DXIL part, which never has the old debug information that today's LLVM cannot read."""
    try:
        (count,) = struct.unpack_from("<I", container, _PART_COUNT_OFFSET)
        for part in struct.unpack_from(f"<{count}I", container, _PART_COUNT_OFFSET + 4):
            if container[part : part + 4] == b"DXIL":
                header = part + _PROGRAM_HEADER_OFFSET
                offset, size = struct.unpack_from("<8xII", container, header)
                bitcode: bytes = struct.unpack_from(f"{size}s", container, header + offset)[0]
                return bitcode
    except struct.error:
        raise LlvmError("error: the DXIL container is cut short", name) from None
    raise LlvmError("error: the container has no DXIL part", name)


def readable_bitcode(bitcode: bytes) -> bytes:
    """Write `i8:08` over `i8:32`. Both take the same number of bits, so nothing else in the stream moves."""
    old, new = (_as_record(b"-i1:32-i8:" + alignment + b"-") for alignment in (b"32", b"08"))
    stream = int.from_bytes(bitcode, "little")
    for shift in range(8):
        found = (stream >> shift).to_bytes(len(bitcode), "little").find(old[:-1])
        if found >= 0:
            change = int.from_bytes(old, "little") ^ int.from_bytes(new, "little")
            return (stream ^ change << found * 8 + shift).to_bytes(len(bitcode), "little")
    return bitcode


def _as_record(text: bytes) -> bytes:
    """A record with no abbreviation holds a printable character as two 6-bit chunks, the first marked as continued."""
    bits = sum((char & 31 | 32 | char >> 5 << 6) << 12 * index for index, char in enumerate(text))
    return bits.to_bytes((12 * len(text) + 7) // 8, "little")
