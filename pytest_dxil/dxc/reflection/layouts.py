"""Says where each member of a buffer lies. Direct3D gives no size for the members of a struct, so we work it out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from pytest_dxil.dxc.records import ByName
from pytest_dxil.dxc.reflection import d3d
from pytest_dxil.dxc.reflection.model import Layout, Member
from pytest_dxil.dxc.reflection.reader import Description

_ROW_BYTES = 16
_SCALAR_BYTES = {"INT16": 2, "UINT16": 2, "FLOAT16": 2, "DOUBLE": 8, "INT64": 8, "UINT64": 8}
"""Any other takes 4, those of minimum precision too."""


def of_constant_buffer(buffer: Description) -> Layout:
    """The members of `ConstantBuffer<S> name` are those of S, as they are in HLSL."""
    members = ByName.of(
        (name_of(each.Name), replace(_member(each.type, in_rows=True), offset=each.StartOffset))
        for each in buffer.variables
        if _class(each.type) != "OBJECT"
    )
    whole = members.get(name_of(buffer.Name))
    return Layout(size=buffer.Size, members=whole.members if whole and whole.members and len(members) == 1 else members)


def of_structured_buffer(buffer: Description) -> Layout:
    """An element that is no struct is the one member `$Element`."""
    (variable,) = buffer.variables
    element = replace(_member(variable.type, in_rows=False), elements=0, size=buffer.Size)
    return Layout(size=buffer.Size, members=element.members or ByName({name_of(variable.Name): element}))


def name_of(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


def _member(desc: Description, *, in_rows: bool) -> Member:
    """`in_rows` is for a constant buffer, where each element of an array and each vector of a matrix starts a row."""
    members = ByName.of(_members(desc, in_rows)) if _class(desc) == "STRUCT" else ByName[Member]()
    if _class(desc) == "STRUCT":
        size = max((each.offset + each.size for each in members.values()), default=0)
        size = size if in_rows else _padded(size, _alignment(desc))
    else:
        count, length = (desc.Columns, desc.Rows) if _class(desc) == "MATRIX_COLUMNS" else (desc.Rows, desc.Columns)
        size = _repeated(length * _alignment(desc), count, in_rows)
    return Member(
        type=re.sub(r"^dword(?=[0-9x]*$)", "uint", name_of(desc.Name)),  # FXC's name for it, which DXC keeps.
        offset=desc.Offset,
        size=_repeated(size, desc.Elements or 1, in_rows),
        elements=desc.Elements,
        row_major=_class(desc) == "MATRIX_ROWS",
        members=members,
    )


def _members(struct: Description, in_rows: bool) -> Iterator[tuple[str, Member]]:
    for name, desc in zip(struct.member_names, struct.members, strict=True):
        member = _member(desc, in_rows=in_rows)
        if _class(desc) == "STRUCT" or not desc.members:
            yield name_of(name), member
            continue
        for field_name, field in zip(desc.member_names, desc.members, strict=True):
            yield name_of(field_name), replace(member, bits=(field.Offset, field.Columns))


def _alignment(desc: Description) -> int:
    if _class(desc) == "STRUCT":
        return max(map(_alignment, desc.members), default=1)
    return _SCALAR_BYTES.get(d3d.VARIABLE_TYPE.get(desc.Type, "").removeprefix("D3D_SVT_"), 4)


def _repeated(size: int, count: int, in_rows: bool) -> int:
    return (_padded(size, _ROW_BYTES) if in_rows else size) * (count - 1) + size


def _padded(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def _class(desc: Description) -> str:
    return d3d.VARIABLE_CLASS.get(desc.Class, "").removeprefix("D3D_SVC_")
