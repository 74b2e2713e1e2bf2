"""Prints a container's runtime data (RDAT) part.

part    = version, count, count offsets, each of a section
section = kind, size, size bytes
table   = rows, stride, rows * stride bytes
"""

from __future__ import annotations

import struct

from pytest_dxil.dxc.printers import rdat_tables
from pytest_dxil.dxc.printers.rdat_fields import Printing, Rows, Table
from pytest_dxil.errors import InputError

_OLDEST_VERSION = 0x10
_STRINGS, _INDICES, _RAW_BYTES = 1, 2, 5
_FIRST_EXPERIMENTAL = 12
_PAIR = struct.Struct("<2I")


def print_rdat(part: bytes) -> bytes:
    """Return the text of `dxa -dumprdat`. Raise InputError if the part is malformed."""
    try:
        sections = _sections(part)
        tables = {table: _rows(sections[kind]) for kind, table in _numbering(sections).items() if kind in sections}
    except struct.error:
        raise InputError("the runtime data is cut short") from None
    indices = sections.get(_INDICES, b"")
    out = Printing(
        sections.get(_STRINGS, b"").decode("latin-1"), struct.unpack_from(f"<{len(indices) // 4}I", indices), tables
    )
    out.page.add(0, f"DxilRuntimeData (size = {len(part)} bytes):")
    out.page.add(
        1,
        f"StringBuffer (size = {len(out.strings)} bytes)",
        f"IndexTable (size = {len(out.indices) * 4} bytes)",
        f"RawBytes (size = {len(sections.get(_RAW_BYTES, b''))} bytes)",
    )
    for table in rdat_tables.PRINTING_ORDER:
        if table in tables and tables[table].count:
            _print_table(out, table, tables[table])
    return bytes(out.page)


def _sections(part: bytes) -> dict[int, bytes]:
    version, count = _PAIR.unpack_from(part)
    if version < _OLDEST_VERSION:
        raise InputError(f"the runtime data has the unknown version {version:#x}")
    sections = {}
    end = _PAIR.size + 4 * count
    for offset in struct.unpack_from(f"<{count}I", part, _PAIR.size):
        if offset < end:
            raise InputError("sections of the runtime data overlap")
        kind, size = _PAIR.unpack_from(part, offset)
        (sections[kind],) = struct.unpack_from(f"{size}s", part, offset + _PAIR.size)
        end = offset + _PAIR.size + size
    return sections


def _rows(section: bytes) -> Rows:
    count, stride = _PAIR.unpack_from(section)
    return Rows(struct.unpack_from(f"{count * stride}s", section, _PAIR.size)[0], count, stride)


def _numbering(sections: dict[int, bytes]) -> dict[int, Table]:
    """Return the table of each kind of section.

    Releases after v1.8.2405 number the experimental tables from one higher, under the same version.
    Only the strides tell the two apart.
    """
    for first in (_FIRST_EXPERIMENTAL + 1, _FIRST_EXPERIMENTAL):
        experimental = dict(enumerate(rdat_tables.EXPERIMENTAL, first))
        present = {kind: table for kind, table in experimental.items() if kind in sections}
        fits = all(_PAIR.unpack_from(sections[kind])[1] == table.versions[0].size for kind, table in present.items())
        # Signature elements never come without the table of a stage.
        if fits and _FIRST_EXPERIMENTAL not in sections and list(present.values()) != [rdat_tables.ELEMENTS]:
            break
    return rdat_tables.STABLE_PARTS | experimental


def _print_table(out: Printing, table: Table, rows: Rows) -> None:
    record = table.record_of(rows.stride)
    if record is None:
        raise InputError(f"the rows of {table.name} in the runtime data are too short, at {rows.stride} bytes")
    out.page.add(1, f"RecordTable (stride = {rows.stride} bytes) {table.name}[{rows.count}] = {{")
    for index in range(rows.count):
        out.expanded.clear()
        out.page.add(2, f"<{index}:{record.name}> = {{")
        record.print_fields(out, 3, rows[index])
        out.page.add(2, "}")
    out.page.add(1, "}")
