"""Reads a serialized root signature, which is a container's RTS0 part, and prints it as `dxa -dumprs` does."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from pytest_dxil.dxc.records import DescriptorRange, RootParameter, RootSignature, StaticSampler
from pytest_dxil.dxc.reflection.enums import bits, enumerator, flag_names, numbered
from pytest_dxil.errors import InputError

FLAGS = bits(
    """ALLOW_INPUT_ASSEMBLER_INPUT_LAYOUT DENY_VERTEX_SHADER_ROOT_ACCESS DENY_HULL_SHADER_ROOT_ACCESS
    DENY_DOMAIN_SHADER_ROOT_ACCESS DENY_GEOMETRY_SHADER_ROOT_ACCESS DENY_PIXEL_SHADER_ROOT_ACCESS ALLOW_STREAM_OUTPUT
    LOCAL_ROOT_SIGNATURE DENY_AMPLIFICATION_SHADER_ROOT_ACCESS DENY_MESH_SHADER_ROOT_ACCESS
    CBV_SRV_UAV_HEAP_DIRECTLY_INDEXED SAMPLER_HEAP_DIRECTLY_INDEXED"""
) | bits("ALLOW_LOW_TIER_RESERVED_HW_CB_LIMIT", start=31)
VISIBILITY = numbered("ALL VERTEX HULL DOMAIN GEOMETRY PIXEL AMPLIFICATION MESH")
NO_BOUND = 0xFFFFFFFF

_VERSIONS = numbered("1.0 1.1", start=1)
_PARAMETER_KINDS = numbered("DescriptorTable RootConstants CBV SRV UAV")
_RANGE_KINDS = numbered("SRV UAV CBV Sampler")
_DATA_FLAGS = bits("DESCRIPTORS_VOLATILE DATA_VOLATILE DATA_STATIC_WHILE_SET_AT_EXECUTE DATA_STATIC") | bits(
    "DESCRIPTORS_STATIC_KEEPING_BUFFER_BOUNDS_CHECKS", start=16
)
_SAMPLING = numbered(
    {
        0x0: "MIN_MAG_MIP_POINT MIN_MAG_POINT_MIP_LINEAR",
        0x4: "MIN_POINT_MAG_LINEAR_MIP_POINT MIN_POINT_MAG_MIP_LINEAR",
        0x10: "MIN_LINEAR_MAG_MIP_POINT MIN_LINEAR_MAG_POINT_MIP_LINEAR",
        0x14: "MIN_MAG_LINEAR_MIP_POINT MIN_MAG_MIP_LINEAR",
        0x54: "MIN_MAG_ANISOTROPIC_MIP_POINT ANISOTROPIC",
    }
)
_FILTERS = {
    reduction << 7 | value: prefix + name
    for reduction, prefix in enumerate(("", "COMPARISON_", "MINIMUM_", "MAXIMUM_"))
    for value, name in _SAMPLING.items()
}
_ADDRESS_MODES = numbered("WRAP MIRROR CLAMP BORDER MIRROR_ONCE", start=1)
_COMPARISONS = numbered("NEVER LESS EQUAL LESS_EQUAL GREATER NOT_EQUAL GREATER_EQUAL ALWAYS", start=1)
_BORDER_COLORS = numbered("TRANSPARENT_BLACK OPAQUE_BLACK OPAQUE_WHITE OPAQUE_BLACK_UINT OPAQUE_WHITE_UINT")

_OPENINGS = {"SRV": "SRV(t", "UAV": "UAV(u", "CBV": "CBV(b", "Sampler": "Sampler(s"}


def read_root_signature(part: bytes) -> RootSignature:
    """Raise InputError if the part is malformed."""
    try:
        version, parameter_count, parameters_at, sampler_count, samplers_at, flags = struct.unpack_from("<6I", part)
        if version not in _VERSIONS:
            raise InputError(f"the root signature has the unknown version {version}")
        flag_words = version - 1  # 1.1 adds flags to descriptors and to ranges.
        parameters = _rows(part, parameters_at, parameter_count, "<3I")
        return RootSignature(
            version=_VERSIONS[version],
            flags=flag_names(FLAGS, flags),
            parameters=tuple(_parameter(part, flag_words, *row) for row in parameters),
            static_samplers=tuple(map(_sampler, _rows(part, samplers_at, sampler_count, "<4If3I2f3I"))),
        )
    except struct.error:
        raise InputError("the root signature is cut short") from None


def _rows(part: bytes, offset: int, count: int, layout: str) -> Iterator[tuple[Any, ...]]:
    return struct.iter_unpack(layout, struct.unpack_from(f"{count * struct.calcsize(layout)}s", part, offset)[0])


def _parameter(part: bytes, flag_words: int, number: int, stage: int, offset: int) -> RootParameter:
    kind, visibility = _PARAMETER_KINDS.get(number), enumerator(VISIBILITY, stage)
    if kind is None:
        raise InputError(f"the root signature has a parameter of the unknown kind {number}")
    if kind == "DescriptorTable":
        count, ranges_at = struct.unpack_from("<2I", part, offset)
        ranges = tuple(map(_range, _rows(part, ranges_at, count, f"<{5 + flag_words}I")))
        return RootParameter(kind=kind, visibility=visibility, ranges=ranges)
    if kind == "RootConstants":
        register, space, count = struct.unpack_from("<3I", part, offset)
        return RootParameter(kind=kind, visibility=visibility, register=register, space=space, constants=count)
    register, space, *flags = struct.unpack_from(f"<{2 + flag_words}I", part, offset)
    names = flag_names(_DATA_FLAGS, sum(flags))
    return RootParameter(kind=kind, visibility=visibility, register=register, space=space, flags=names)


def _range(row: tuple[int, ...]) -> DescriptorRange:
    kind, count, register, space, *flags, offset = row
    return DescriptorRange(
        kind=enumerator(_RANGE_KINDS, kind),
        register=register,
        space=space,
        count=None if count == NO_BOUND else count,
        offset=None if offset == NO_BOUND else offset,
        flags=flag_names(_DATA_FLAGS, sum(flags)),
    )


def _sampler(row: tuple[Any, ...]) -> StaticSampler:
    sampling, *address, bias, anisotropy, comparison, border, min_lod, max_lod, register, space, stage = row
    return StaticSampler(
        register=register,
        space=space,
        filter=enumerator(_FILTERS, sampling),
        address=tuple(enumerator(_ADDRESS_MODES, mode) for mode in address),
        mip_lod_bias=bias,
        max_anisotropy=anisotropy,
        comparison=enumerator(_COMPARISONS, comparison),
        border_color=enumerator(_BORDER_COLORS, border),
        min_lod=min_lod,
        max_lod=max_lod,
        visibility=enumerator(VISIBILITY, stage),
    )


def print_root_signature(part: bytes) -> bytes:
    """Return the text of `dxa -dumprs`, with its omissions and odd commas. Raise InputError on a malformed part."""
    return "".join(f"{clause}," for clause in _clauses(read_root_signature(part))).encode()


def _clauses(signature: RootSignature) -> Iterator[str]:
    if signature.flags:
        yield f"RootFlags({'|'.join(_flag(name) for name in signature.flags if name in FLAGS.values())})"
    for parameter in signature.parameters:
        yield f"{_parameter_text(parameter)}{_visibility(parameter.visibility)})"
    for sampler in signature.static_samplers:
        yield f"StaticSampler(s{sampler.register}, space={sampler.space}{_visibility(sampler.visibility)})"


def _flag(name: str) -> str:
    """DXC prints three of them as HLSL spells them, and the others as its C++ does."""
    return name if name.endswith(("_LAYOUT", "_INDEXED")) else name.title().replace("_", "")


def _visibility(name: str) -> str:
    return f",visibility=SHADER_VISIBILITY_{name}" if name != "ALL" and name in VISIBILITY.values() else ""


def _parameter_text(parameter: RootParameter) -> str:
    if parameter.kind == "DescriptorTable":
        return "DescriptorTable(" + "".join(
            f"{_OPENINGS.get(each.kind, '')}{_binding(each.register, each.space, each.count)}),"
            for each in parameter.ranges
        )
    opening = _OPENINGS.get(parameter.kind, f"RootConstants(num32BitConstants={parameter.constants}b")
    return opening + _binding(parameter.register, parameter.space)


def _binding(register: int | None, space: int | None, count: int | None = 1) -> str:
    count = NO_BOUND if count is None else count
    return f"{register}{f', space={space}' if space else ''}{f', numDescriptors ={count}' if count > 1 else ''}"
