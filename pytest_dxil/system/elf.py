"""Reads 64-bit, little-endian ELF files: their segments and sections, their loader, and where their functions are.

pyelftools would add more to each worker's start than all of this costs, and takes seconds over a compiler's symbols.
"""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF\x02\x01"

_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 5, 15, 29
_SHT_SYMTAB, _STT_FUNC = 2, 2
_SYMBOL = struct.Struct("<IBxHQ8x")  # Name, binding and type, section, address.


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int
    """In the file."""


class Section(NamedTuple):
    kind: int
    offset: int
    size: int
    link: int


def mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def segments(elf: mmap.mmap) -> list[Segment]:
    """Return none if it is another kind of file, or a damaged one."""
    return [Segment(*row) for row in _table(elf, "<32xQ14xHH", "<I4xQQ8xQ")]


def sections(elf: mmap.mmap) -> list[Section]:
    """Return none if it is another kind of file, or a damaged one."""
    return [Section(*row) for row in _table(elf, "<40xQ10xHH", "<4xI16xQQI")]


def machine(elf: mmap.mmap) -> bytes:
    """Return what two files have in common if one process can load both."""
    return elf[4:6] + elf[18:20]


def loader(elf: mmap.mmap) -> str:
    """Return the path of the program's dynamic loader, or nothing if it is linked statically."""
    return next((_string(elf, segment.offset) for segment in segments(elf) if segment.kind == _PT_INTERP), "")


def run_paths(elf: mmap.mmap) -> tuple[str, str]:
    """Return the folders that the loader tries before LD_LIBRARY_PATH, and those after it."""
    try:
        strings = dict(_dynamic_strings(elf))
    except (struct.error, LookupError):
        return "", ""
    return ("", strings[_DT_RUNPATH]) if _DT_RUNPATH in strings else (strings.get(_DT_RPATH, ""), "")


def functions(elf: mmap.mmap, names: Iterable[str]) -> dict[str, int]:
    """Return the offset from the load address of each function that the symbol table has, exported or not."""
    table = sections(elf)
    try:
        _, symbols, size, link = {section.kind: section for section in table}[_SHT_SYMTAB]
        _, strings, strings_size, _ = table[link]
    except LookupError:
        return {}
    found = {}
    for name in names:
        for text in _occurrences(elf, name.encode() + b"\0", strings, strings_size):
            for entry in _occurrences(elf, (text - strings).to_bytes(4, "little"), symbols, size):
                if (entry - symbols) % _SYMBOL.size == 0:
                    _, kind, section, address = _SYMBOL.unpack_from(elf, entry)
                    if section and kind & 0xF == _STT_FUNC:
                        found[name] = address
    return found


def _table(elf: mmap.mmap, header: str, row: str) -> list[tuple[int, ...]]:
    """`header` is the format of the table's offset, the size of a row and their number."""
    if elf[: len(MAGIC)] != MAGIC:
        return []
    try:
        offset, row_size, count = struct.unpack_from(header, elf)
        return [struct.unpack_from(row, elf, offset + index * row_size) for index in range(count)]
    except (struct.error, OverflowError):
        return []


def _string(elf: mmap.mmap, offset: int) -> str:
    return os.fsdecode(elf[offset : elf.find(b"\0", offset)]) if offset < len(elf) else ""


def _occurrences(elf: mmap.mmap, needle: bytes, start: int, size: int) -> Iterator[int]:
    position = start - 1
    while (position := elf.find(needle, position + 1, start + size)) >= 0:
        yield position


def _dynamic_strings(elf: mmap.mmap) -> Iterator[tuple[int, str]]:
    table = segments(elf)
    _, offset, _, size = {segment.kind: segment for segment in table}[_PT_DYNAMIC]
    tags = dict(struct.iter_unpack("<qQ", elf[offset : offset + size]))
    for kind, offset, address, size in table:
        if kind == _PT_LOAD and address <= tags[_DT_STRTAB] < address + size:
            for tag in tags.keys() & {_DT_RPATH, _DT_RUNPATH}:
                yield tag, _string(elf, offset + tags[_DT_STRTAB] - address + tags[tag])
