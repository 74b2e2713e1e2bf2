"""Two things that a 64-bit, little-endian ELF file tells: where its loader searches, and where its functions are."""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Iterable, Iterator

MAGIC = b"\x7fELF\x02\x01"

_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 5, 15, 29
_SHT_SYMTAB, _STT_FUNC = 2, 2
_SYMBOL = struct.Struct("<IBxHQ8x")  # Name, binding and type, section, address.


def mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def run_paths(elf: mmap.mmap) -> tuple[str, str]:
    """Return the folders that the loader tries before LD_LIBRARY_PATH, and those after it."""
    try:
        strings = dict(_dynamic_strings(elf))
    except (struct.error, LookupError):
        return "", ""
    return ("", strings[_DT_RUNPATH]) if _DT_RUNPATH in strings else (strings.get(_DT_RPATH, ""), "")


def functions(elf: mmap.mmap, names: Iterable[str]) -> dict[str, int]:
    """Return the offset from the load address of each function that the symbol table has, exported or not.

    It searches for bytes: a parser such as pyelftools takes seconds over a compiler's symbols.
    """
    if elf[: len(MAGIC)] != MAGIC:
        return {}
    try:
        table, entry_size, count = struct.unpack_from("<Q10xHH", elf, 40)
        # Each section's type, offset in the file, size, and linked section.
        sections = [struct.unpack_from("<4xI16xQQI", elf, table + index * entry_size) for index in range(count)]
        _, symbols, size, link = {section[0]: section for section in sections}[_SHT_SYMTAB]
        _, strings, strings_size, _ = sections[link]
    except (struct.error, LookupError):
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


def _occurrences(elf: mmap.mmap, needle: bytes, start: int, size: int) -> Iterator[int]:
    position = start - 1
    while (position := elf.find(needle, position + 1, start + size)) >= 0:
        yield position


def _dynamic_strings(elf: mmap.mmap) -> Iterator[tuple[int, str]]:
    table, entry_size, count = struct.unpack_from("<Q14xHH", elf, 32)
    # Each segment's type, offset in the file, address and size.
    segments = [struct.unpack_from("<I4xQQ8xQ", elf, table + index * entry_size) for index in range(count)]
    offset, size = {kind: (offset, size) for kind, offset, _, size in segments}[_PT_DYNAMIC]
    tags = dict(struct.iter_unpack("<qQ", elf[offset : offset + size]))
    for kind, offset, address, size in segments:
        if kind == _PT_LOAD and address <= tags[_DT_STRTAB] < address + size:
            for tag in tags.keys() & {_DT_RPATH, _DT_RUNPATH}:
                start = offset + tags[_DT_STRTAB] - address + tags[tag]
                yield tag, os.fsdecode(elf[start : elf.find(b"\0", start)])
