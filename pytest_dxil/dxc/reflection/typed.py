"""Turns Direct3D's descriptions of a shader into the records of the `dxc` fixture. It runs in the child."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pytest_dxil import dxbc
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.records import Binding, ByName, Layout, Member, Reflection, SignatureElement
from pytest_dxil.dxc.reflection import d3d, enums
from pytest_dxil.dxc.reflection.d3d import Description
from pytest_dxil.dxc.reflection.enums import flag_names, numbered
from pytest_dxil.dxc.reflection.root_signature import read_root_signature

_NONE = 0xFFFFFFFF
_STRUCTURED = 3
"""D3D_CT_RESOURCE_BIND_INFO, the type of the buffer that describes a structured buffer's element."""
_KINDS = numbered(
    """b:cbuffer t:tbuffer t:{} s:SamplerState u:RW{} t:StructuredBuffer u:RWStructuredBuffer t:ByteAddressBuffer
    u:RWByteAddressBuffer u:AppendStructuredBuffer u:ConsumeStructuredBuffer u:RWStructuredBuffer
    t:RaytracingAccelerationStructure u:Feedback{}"""
)
_WITH_COUNTER = (9, 10, 11)
_SHAPES = numbered(
    """Buffer Buffer Texture1D Texture1DArray Texture2D Texture2DArray Texture2DMS Texture2DMSArray Texture3D
    TextureCube TextureCubeArray Buffer"""
)
_COMPONENT_TYPES = numbered("unknown uint int float uint16_t int16_t float16_t uint64_t int64_t double")
_MIN_PRECISION_TYPES = {1: "min16float", 2: "min10float", 4: "min16int", 5: "min16uint"}
# Direct3D has this bit for another feature than the container has.
_FEATURES = {**enums.LOW_FEATURES, 2: "EarlyDepthStencil", 1 << 32: "ExtendedCommandInfo"}
_REQUIRED_FEATURES = (1 << 40) - 1
"""The higher bits are notes for the linker."""
_MANGLED = re.compile(r"\x01\?(\w+)@((?:\w+@)*)@.*")

_ROW_BYTES = 16
_SCALAR_BYTES = {"INT16": 2, "UINT16": 2, "FLOAT16": 2, "DOUBLE": 8, "INT64": 8, "UINT64": 8}
"""Any other takes 4, those of minimum precision too."""


def reflect(library: Library, container: bytes) -> Reflection:
    parts = dxbc.split(container) or []
    found = Reflection()
    for index, (code, content) in enumerate(parts):
        if code == dxbc.PROGRAM and d3d.is_library(content):
            found = _library(d3d.read_library(library, container, index))
        elif code == dxbc.PROGRAM:
            found = _shader(d3d.read_shader(library, container, index))
    signature = dict(parts).get(dxbc.ROOT_SIGNATURE)
    return replace(found, root_signature=read_root_signature(signature) if signature else None)


def _shader(desc: Description) -> Reflection:
    inputs, outputs, patch_constants = (tuple(map(_element, desc.signatures[name])) for name in d3d.SIGNATURES)
    size = desc.thread_group if any(desc.thread_group) else None
    return replace(
        _uses([desc]), inputs=inputs, outputs=outputs, patch_constants=patch_constants, thread_group_size=size
    )


def _library(desc: Description) -> Reflection:
    names = [_unmangled(_name_of(function.Name)) for function in desc.functions]
    overloads = Counter(names)
    functions = ByName.of(
        (name if overloads[name] == 1 else _name_of(function.Name), _uses([function]))
        for name, function in zip(names, desc.functions, strict=True)
    )
    return replace(_uses(desc.functions), stage="library", functions=functions)


def _unmangled(name: str) -> str:
    found = _MANGLED.fullmatch(name)
    return "::".join([*reversed(found[2].split("@")[:-1]), found[1]]) if found else name


def _uses(functions: list[Description]) -> Reflection:
    """Return what these functions use between them."""
    bindings = _distinct(each for function in functions for each in function.bindings)
    buffers = _distinct(each for function in functions for each in function.buffers)
    features = 0
    for function in functions:
        features |= function.RequiredFeatureFlags & _REQUIRED_FEATURES
    return Reflection(
        stage=enums.SHADER_KIND.get(functions[0].Version >> 16, "unknown").lower() if functions else None,
        bindings=ByName.of((_name_of(each.Name), _binding(each)) for each in bindings),
        cbuffers=ByName.of(
            (_name_of(each.Name), _of_constant_buffer(each)) for each in buffers if each.Type != _STRUCTURED
        ),
        structured_buffers=ByName.of(
            (_name_of(each.Name).partition("[")[0], _of_structured_buffer(each))
            for each in buffers
            if each.Type == _STRUCTURED
        ),
        feature_flags=flag_names(_FEATURES, features),
    )


def _distinct(descriptions: Iterable[Description]) -> list[Description]:
    return list({repr(each): each for each in descriptions if each}.values())


def _binding(desc: Description) -> Binding:
    register_type, _, kind = _KINDS.get(desc.Type, f"?:unknown {desc.Type}").partition(":")
    if "D3D_SIF_COMPARISON_SAMPLER" in flag_names(d3d.BINDING_FLAGS, desc.uFlags):
        kind = "SamplerComparisonState"
    return Binding(
        kind=kind.format(_SHAPES.get(desc.Dimension, "Texture")),
        register_type=register_type,
        register=None if desc.BindPoint == _NONE else desc.BindPoint,
        space=None if desc.Space == _NONE else desc.Space,
        count=None if desc.BindCount in (0, _NONE) else desc.BindCount,
        has_counter=desc.Type in _WITH_COUNTER,
    )


def _element(desc: Description) -> SignatureElement:
    components = "".join(letter for bit, letter in enumerate("xyzw") if desc.Mask >> bit & 1)
    scalar = _MIN_PRECISION_TYPES.get(desc.MinPrecision) or _COMPONENT_TYPES.get(desc.ComponentType, "unknown")
    return SignatureElement(
        semantic=_name_of(desc.SemanticName).upper(),
        index=desc.SemanticIndex,
        type=f"{scalar}{len(components)}" if len(components) > 1 else scalar,
        register=None if desc.Register == _NONE else desc.Register,
        components=components,
        stream=desc.Stream,
    )


def _of_constant_buffer(buffer: Description) -> Layout:
    """The members of `ConstantBuffer<S> name` are those of S, as they are in HLSL."""
    members = ByName.of(
        (_name_of(each.Name), replace(_member(each.type, in_rows=True), offset=each.StartOffset))
        for each in buffer.variables
        if _class(each.type) != "OBJECT"
    )
    whole = members.get(_name_of(buffer.Name))
    return Layout(size=buffer.Size, members=whole.members if whole and whole.members and len(members) == 1 else members)


def _of_structured_buffer(buffer: Description) -> Layout:
    """An element that is no struct is the one member `$Element`."""
    (variable,) = buffer.variables
    element = replace(_member(variable.type, in_rows=False), elements=0, size=buffer.Size)
    return Layout(size=buffer.Size, members=element.members or ByName({_name_of(variable.Name): element}))


def _name_of(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


def _member(desc: Description, *, in_rows: bool) -> Member:
    """Work out a member's size, which Direct3D does not give inside a struct.

    `in_rows` is for a constant buffer, where each element of an array and each vector of a matrix starts a row.
    """
    members = ByName.of(_members(desc, in_rows)) if _class(desc) == "STRUCT" else ByName[Member]()
    if _class(desc) == "STRUCT":
        size = max((each.offset + each.size for each in members.values()), default=0)
        size = size if in_rows else _padded(size, _alignment(desc))
    else:
        count, length = (desc.Columns, desc.Rows) if _class(desc) == "MATRIX_COLUMNS" else (desc.Rows, desc.Columns)
        size = _repeated(length * _alignment(desc), count, in_rows)
    return Member(
        type=re.sub(r"^dword(?=[0-9x]*$)", "uint", _name_of(desc.Name)),  # FXC's name for it, which DXC keeps.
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
            yield _name_of(name), member
            continue
        for field_name, field in zip(desc.member_names, desc.members, strict=True):
            yield _name_of(field_name), replace(member, bits=(field.Offset, field.Columns))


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
