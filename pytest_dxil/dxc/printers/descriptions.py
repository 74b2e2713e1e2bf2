"""The lines that DXC prints for each of the structures in `d3d`: a heading, and what stands under it."""

from __future__ import annotations

from typing import Any

from pytest_dxil.dxc.printers.text import escaped, flags
from pytest_dxil.dxc.reflection import d3d
from pytest_dxil.dxc.reflection.enums import enumerator, hexadecimal

_COUNTS = """InstructionCount TempArrayCount DynamicFlowControlCount ArrayInstructionCount TextureNormalInstructions
    TextureLoadInstructions TextureCompInstructions TextureBiasInstructions TextureGradientInstructions
    FloatInstructionCount IntInstructionCount UintInstructionCount CutInstructionCount EmitInstructionCount
    cBarrierInstructions cInterlockedInstructions cTextureStoreInstructions"""
_STAGE_MEMBERS = {
    "Geometry": "cGSInstanceCount GSMaxOutputVertexCount GSOutputTopology InputPrimitive",
    "Hull": "PatchConstantParameters cControlPoints InputPrimitive HSOutputPrimitive HSPartitioning TessellatorDomain",
    "Domain": "PatchConstantParameters cControlPoints TessellatorDomain",
}
_ENUMERATORS = {
    "GSOutputTopology": d3d.TOPOLOGY,
    "InputPrimitive": d3d.PRIMITIVE,
    "HSOutputPrimitive": d3d.TESSELLATOR_OUTPUT,
    "HSPartitioning": d3d.PARTITIONING,
    "TessellatorDomain": d3d.DOMAIN,
    "SystemValueType": d3d.SYSTEM_VALUE,
    "ComponentType": d3d.COMPONENT,
    "MinPrecision": d3d.PRECISION,
    "ReturnType": d3d.RETURN_TYPE,
    "Dimension": d3d.DIMENSION,
}


def string(value: bytes | None) -> str:
    return "<nullptr>" if value is None else value.decode("latin-1")


def shader(desc: Any) -> list[str]:
    stage = _stage(desc.Version)
    mesh = f"PatchConstantParameters: {desc.PatchConstantParameters} (output primitive parameters for mesh shader)"
    return [
        "D3D12_SHADER_DESC:",
        _version(desc.Version),
        *_origin(desc),
        *_members(desc, "ConstantBuffers BoundResources InputParameters OutputParameters"),
        *([mesh] if stage == "Mesh" else _members(desc, _STAGE_MEMBERS.get(stage, ""))),
        *_members(desc, _COUNTS),
    ]


def shader_library(desc: Any) -> list[str]:
    return ["D3D12_LIBRARY_DESC:", *_origin(desc), f"FunctionCount: {desc.FunctionCount}"]


def function(desc: Any) -> list[str]:
    return [
        f"D3D12_FUNCTION_DESC: Name: {escaped(string(desc.Name))}",
        _version(desc.Version),
        *_origin(desc),
        f"RequiredFeatureFlags: {hexadecimal(desc.RequiredFeatureFlags)}",
        *_members(desc, "ConstantBuffers BoundResources FunctionParameterCount"),
        f"HasReturn: {'TRUE' if desc.HasReturn else 'FALSE'}",
    ]


def parameter(desc: Any) -> list[str]:
    semantic = f"SemanticName: {string(desc.SemanticName)} SemanticIndex: {desc.SemanticIndex}"
    return [
        f"D3D12_SIGNATURE_PARAMETER_DESC: {semantic}",
        *_members(desc, "Register SystemValueType ComponentType"),
        f"Mask: {_mask(desc.Mask)}",
        f"ReadWriteMask: {_mask(desc.ReadWriteMask)} (AlwaysReads/NeverWrites)",
        *_members(desc, "Stream MinPrecision"),
    ]


def binding(desc: Any) -> list[str]:
    return [
        f"D3D12_SHADER_INPUT_BIND_DESC: Name: {string(desc.Name)}",
        f"Type: {enumerator(d3d.BINDING_TYPE, desc.Type)}",
        *_members(desc, "uID BindCount BindPoint Space ReturnType Dimension"),
        f"NumSamples (or stride): {desc.NumSamples}",
        f"uFlags: {flags(d3d.BINDING_FLAGS, desc.uFlags)}",
    ]


def buffer(desc: Any) -> list[str]:
    return [
        f"D3D12_SHADER_BUFFER_DESC: Name: {string(desc.Name)}",
        f"Type: {enumerator(d3d.BUFFER_TYPE, desc.Type)}",
        f"Size: {desc.Size}",
        f"uFlags: {flags(d3d.BUFFER_FLAGS, desc.uFlags)}",
        f"Num Variables: {desc.Variables}",
    ]


def variable(desc: Any) -> list[str]:
    return [
        f"D3D12_SHADER_VARIABLE_DESC: Name: {string(desc.Name)}",
        *_members(desc, "Size StartOffset"),
        f"uFlags: {flags(d3d.VARIABLE_FLAGS, desc.uFlags)}",
        f"DefaultValue: {'<present>' if desc.DefaultValue else '<nullptr>'}",
    ]


def variable_type(desc: Any) -> list[str]:
    return [
        f"D3D12_SHADER_TYPE_DESC: Name: {string(desc.Name)}",
        f"Class: {enumerator(d3d.VARIABLE_CLASS, desc.Class)}",
        f"Type: {enumerator(d3d.VARIABLE_TYPE, desc.Type)}",
        *_members(desc, "Elements Rows Columns Members Offset"),
    ]


def _members(desc: Any, names: str) -> list[str]:
    lines = []
    for name in names.split():
        value = getattr(desc, name)
        lines.append(f"{name}: {enumerator(_ENUMERATORS[name], value) if name in _ENUMERATORS else value}")
    return lines


def _origin(desc: Any) -> list[str]:
    return [f"Creator: {string(desc.Creator)}", f"Flags: {hexadecimal(desc.Flags)}"]


def _stage(version: int) -> str:
    return d3d.STAGE.get(version >> 16, "<unknown>")


def _version(version: int) -> str:
    return f"Shader Version: {_stage(version)} {version >> 4 & 15}.{version & 15}"


def _mask(mask: int) -> str:
    letters = "".join(letter if mask >> bit & 1 else "-" for bit, letter in enumerate("xyzw"))
    return f"{letters if mask < 16 else '<invalid mask>'} ({mask})"
