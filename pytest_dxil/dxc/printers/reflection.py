"""Prints a container's Direct3D 12 reflection. It runs in the child."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.printers.rdat import print_rdat
from pytest_dxil.dxc.printers.text import Page, escaped, flags
from pytest_dxil.dxc.reflection import d3d
from pytest_dxil.dxc.reflection.d3d import Description
from pytest_dxil.dxc.reflection.enums import enumerator, hexadecimal

_Spell = Callable[[Description], list[str]]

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


def print_reflection(library: Library, container: Source) -> bytes | None:
    """Return the text of `dxa -dumpreflection`, or None if the container has no DXIL part."""
    runtime_data = b""
    for index, (kind, content) in enumerate(library.parts(container)):
        if kind == b"RDAT":
            runtime_data += print_rdat(content)
        elif kind == b"DXIL":
            printer = _Printer()
            if d3d.is_library(content):
                printer.shader_library(d3d.read_library(library, container, index))
            else:
                printer.shader(d3d.read_shader(library, container, index))
            return runtime_data + bytes(printer.page)
    return None


class _Printer:
    def __init__(self) -> None:
        self.page = Page()

    def shader(self, shader: Description) -> None:
        if not self._open(0, "ID3D12ShaderReflection", shader, _shader_lines):
            return
        for signature, parameters in shader.signatures.items():
            if parameters:
                self.page.add(1, f"{signature} Elements: {len(parameters)}")
            for index, parameter in enumerate(parameters):
                self._add(2, parameter, _parameter_lines, f"Get{signature}Desc {index}")
        self._resources(1, shader)

    def shader_library(self, shaders: Description) -> None:
        if self._open(0, "ID3D12LibraryReflection", shaders, _shader_library_lines):
            for function in shaders.functions:
                if self._open(1, "ID3D12FunctionReflection", function, _function_lines):
                    self._resources(2, function)

    def _resources(self, depth: int, owner: Description) -> None:
        if owner.buffers:
            self.page.add(depth, "Constant Buffers:")
        for buffer in owner.buffers:
            if self._open(depth + 1, "ID3D12ShaderReflectionConstantBuffer", buffer, _buffer_lines):
                self._braced(depth + 2, self._variable, buffer.variables)
        if owner.bindings:
            self.page.add(depth, "Bound Resources:")
        for index, binding in enumerate(owner.bindings):
            self._add(depth + 1, binding, _binding_lines, f"GetResourceBindingDesc {index}")

    def _variable(self, depth: int, variable: Description) -> None:
        if self._open(depth, "ID3D12ShaderReflectionVariable", variable, _variable_lines):
            self._type(depth + 1, variable.type)
            if variable.owner:
                self.page.add(depth + 1, f"CBuffer: {_string(variable.owner.Name)}")

    def _type(self, depth: int, desc: Description) -> None:
        if self._open(depth, "ID3D12ShaderReflectionType", desc, _variable_type_lines):
            self._braced(depth + 1, self._type, desc.members)

    def _braced(self, depth: int, show: Callable[[int, Description], None], parts: list[Description]) -> None:
        if parts:
            self.page.add(depth, "{")
            for part in parts:
                show(depth + 1, part)
            self.page.add(depth, "}")

    def _open(self, depth: int, interface: str, desc: Description, spell: _Spell) -> bool:
        """Print an object's interface and description, and tell whether it has one."""
        self.page.add(depth, f"{interface}:")
        self._add(depth + 1, desc, spell, "GetDesc")
        return desc is not None

    def _add(self, depth: int, desc: Description, spell: _Spell, call: str) -> None:
        heading, *members = [f"Failed: {call}"] if desc is None else spell(desc)
        self.page.add(depth, heading)
        self.page.add(depth + 1, *members)


def _string(value: bytes | None) -> str:
    return "<nullptr>" if value is None else value.decode("latin-1")


def _shader_lines(desc: Any) -> list[str]:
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


def _shader_library_lines(desc: Any) -> list[str]:
    return ["D3D12_LIBRARY_DESC:", *_origin(desc), f"FunctionCount: {desc.FunctionCount}"]


def _function_lines(desc: Any) -> list[str]:
    return [
        f"D3D12_FUNCTION_DESC: Name: {escaped(_string(desc.Name))}",
        _version(desc.Version),
        *_origin(desc),
        f"RequiredFeatureFlags: {hexadecimal(desc.RequiredFeatureFlags)}",
        *_members(desc, "ConstantBuffers BoundResources FunctionParameterCount"),
        f"HasReturn: {'TRUE' if desc.HasReturn else 'FALSE'}",
    ]


def _parameter_lines(desc: Any) -> list[str]:
    semantic = f"SemanticName: {_string(desc.SemanticName)} SemanticIndex: {desc.SemanticIndex}"
    return [
        f"D3D12_SIGNATURE_PARAMETER_DESC: {semantic}",
        *_members(desc, "Register SystemValueType ComponentType"),
        f"Mask: {_mask(desc.Mask)}",
        f"ReadWriteMask: {_mask(desc.ReadWriteMask)} (AlwaysReads/NeverWrites)",
        *_members(desc, "Stream MinPrecision"),
    ]


def _binding_lines(desc: Any) -> list[str]:
    return [
        f"D3D12_SHADER_INPUT_BIND_DESC: Name: {_string(desc.Name)}",
        f"Type: {enumerator(d3d.BINDING_TYPE, desc.Type)}",
        *_members(desc, "uID BindCount BindPoint Space ReturnType Dimension"),
        f"NumSamples (or stride): {desc.NumSamples}",
        f"uFlags: {flags(d3d.BINDING_FLAGS, desc.uFlags)}",
    ]


def _buffer_lines(desc: Any) -> list[str]:
    return [
        f"D3D12_SHADER_BUFFER_DESC: Name: {_string(desc.Name)}",
        f"Type: {enumerator(d3d.BUFFER_TYPE, desc.Type)}",
        f"Size: {desc.Size}",
        f"uFlags: {flags(d3d.BUFFER_FLAGS, desc.uFlags)}",
        f"Num Variables: {desc.Variables}",
    ]


def _variable_lines(desc: Any) -> list[str]:
    return [
        f"D3D12_SHADER_VARIABLE_DESC: Name: {_string(desc.Name)}",
        *_members(desc, "Size StartOffset"),
        f"uFlags: {flags(d3d.VARIABLE_FLAGS, desc.uFlags)}",
        f"DefaultValue: {'<present>' if desc.DefaultValue else '<nullptr>'}",
    ]


def _variable_type_lines(desc: Any) -> list[str]:
    return [
        f"D3D12_SHADER_TYPE_DESC: Name: {_string(desc.Name)}",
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
    return [f"Creator: {_string(desc.Creator)}", f"Flags: {hexadecimal(desc.Flags)}"]


def _stage(version: int) -> str:
    return d3d.STAGE.get(version >> 16, "<unknown>")


def _version(version: int) -> str:
    return f"Shader Version: {_stage(version)} {version >> 4 & 15}.{version & 15}"


def _mask(mask: int) -> str:
    letters = "".join(letter if mask >> bit & 1 else "-" for bit, letter in enumerate("xyzw"))
    return f"{letters if mask < 16 else '<invalid mask>'} ({mask})"
