"""Prints a serialized root signature (the RTS0 part), with the omissions and odd commas that DXC's text has."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from pytest_dxil.dxc.printers.text import bits, numbered
from pytest_dxil.errors import InputError

_FLAGS = bits(
    """ALLOW_INPUT_ASSEMBLER_INPUT_LAYOUT DenyVertexShaderRootAccess DenyHullShaderRootAccess DenyDomainShaderRootAccess
    DenyGeometryShaderRootAccess DenyPixelShaderRootAccess AllowStreamOutput LocalRootSignature
    DenyAmplificationShaderRootAccess DenyMeshShaderRootAccess CBV_SRV_UAV_HEAP_DIRECTLY_INDEXED
    SAMPLER_HEAP_DIRECTLY_INDEXED"""
) | bits("AllowLowTierReservedHwCbLimit", start=31)
_VISIBILITY = numbered(
    "VERTEX HULL DOMAIN GEOMETRY PIXEL AMPLIFICATION MESH", start=1, prefix=",visibility=SHADER_VISIBILITY_"
)
_RANGE_OPENINGS = numbered("SRV(t UAV(u CBV(b Sampler(s")
_DESCRIPTOR_OPENINGS = numbered("CBV(b SRV(t UAV(u", start=2)
_TABLE, _CONSTANTS = 0, 1
_FLAG_WORDS = {1: 0, 2: 1}
"""By version: 1.1, which is stored as 2, adds flags to descriptors and to ranges."""


def print_root_signature(part: bytes) -> bytes:
    """Return the text of `dxa -dumprs`. Raise InputError if the part is malformed."""
    try:
        return "".join(f"{clause}," for clause in _clauses(part)).encode()
    except struct.error:
        raise InputError("the root signature is cut short") from None


def _rows(part: bytes, offset: int, count: int, words: int) -> Iterator[tuple[int, ...]]:
    return struct.iter_unpack(f"<{words}I", struct.unpack_from(f"{count * words * 4}s", part, offset)[0])


def _clauses(part: bytes) -> Iterator[str]:
    version, parameter_count, parameters_at, sampler_count, samplers_at, flags = struct.unpack_from("<6I", part)
    if version not in _FLAG_WORDS:
        raise InputError(f"the root signature has the unknown version {version}")
    if flags:
        yield f"RootFlags({'|'.join(name for bit, name in _FLAGS.items() if flags & bit)})"
    for kind, visibility, offset in _rows(part, parameters_at, parameter_count, 3):
        yield f"{_parameter(part, kind, offset, _FLAG_WORDS[version])}{_VISIBILITY.get(visibility, '')})"
    for *_, register, space, visibility in _rows(part, samplers_at, sampler_count, 13):
        yield f"StaticSampler(s{register}, space={space}{_VISIBILITY.get(visibility, '')})"


def _parameter(part: bytes, kind: int, offset: int, flag_words: int) -> str:
    if kind == _TABLE:
        range_count, ranges_at = struct.unpack_from("<2I", part, offset)
        return "DescriptorTable(" + "".join(
            f"{_RANGE_OPENINGS.get(range_kind, '')}{_binding(register, space, count)}),"
            for range_kind, count, register, space, *_ in _rows(part, ranges_at, range_count, 5 + flag_words)
        )
    if kind == _CONSTANTS:
        register, space, count = struct.unpack_from("<3I", part, offset)
        return f"RootConstants(num32BitConstants={count}b{_binding(register, space)}"
    if kind not in _DESCRIPTOR_OPENINGS:
        raise InputError(f"the root signature has a parameter of the unknown kind {kind}")
    register, space, *_ = struct.unpack_from(f"<{2 + flag_words}I", part, offset)
    return _DESCRIPTOR_OPENINGS[kind] + _binding(register, space)


def _binding(register: int, space: int, count: int = 1) -> str:
    return f"{register}{f', space={space}' if space else ''}{f', numDescriptors ={count}' if count > 1 else ''}"
