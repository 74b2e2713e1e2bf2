"""Prints a container's Direct3D 12 reflection. It runs in the child."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.printers.rdat import print_rdat
from pytest_dxil.dxc.printers.text import Page, escaped, flags
from pytest_dxil.dxc.reflection import d3d
from pytest_dxil.dxc.reflection.d3d import Description
from pytest_dxil.dxc.reflection.enums import enumerator, hexadecimal

_COUNTS = """InstructionCount TempArrayCount DynamicFlowControlCount ArrayInstructionCount TextureNormalInstructions
    TextureLoadInstructions TextureCompInstructions TextureBiasInstructions TextureGradientInstructions
    FloatInstructionCount IntInstructionCount UintInstructionCount CutInstructionCount EmitInstructionCount
    cBarrierInstructions cInterlockedInstructions cTextureStoreInstructions"""
_STAGE_MEMBERS = {
    "Geometry": "cGSInstanceCount GSMaxOutputVertexCount GSOutputTopology InputPrimitive",
    "Hull": "PatchConstantParameters cControlPoints InputPrimitive HSOutputPrimitive HSPartitioning TessellatorDomain",
    "Domain": "PatchConstantParameters cControlPoints TessellatorDomain",
    "Mesh": "PatchConstantParameters",
}
_LABELS = {"Version": "Shader Version", "NumSamples": "NumSamples (or stride)", "Variables": "Num Variables"}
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
    "Class": d3d.VARIABLE_CLASS,
}


def _string(value: bytes | None) -> str:
    return "<nullptr>" if value is None else value.decode("latin-1")


def _stage(version: int) -> str:
    return d3d.STAGE.get(version >> 16, "<unknown>")


def _mask(mask: int) -> str:
    letters = "".join(letter if mask >> bit & 1 else "-" for bit, letter in enumerate("xyzw"))
    return f"{letters if mask < 16 else '<invalid mask>'} ({mask})"


_SPELLINGS: dict[str, Callable[[Any], str]] = {
    **{member: partial(enumerator, names) for member, names in _ENUMERATORS.items()},
    **dict.fromkeys(("Name", "Creator", "SemanticName"), _string),
    **dict.fromkeys(("Flags", "RequiredFeatureFlags"), hexadecimal),
    "Version": lambda version: f"{_stage(version)} {version >> 4 & 15}.{version & 15}",
    "HasReturn": lambda value: "TRUE" if value else "FALSE",
    "DefaultValue": lambda address: "<present>" if address else "<nullptr>",
    "Mask": _mask,
    "ReadWriteMask": lambda mask: f"{_mask(mask)} (AlwaysReads/NeverWrites)",
}


class _Form:
    """How a structure prints: the members of its first line, and the others. `own` spells those that differ here."""

    def __init__(self, structure: str, first: str, others: str, **own: Callable[[Any], str]) -> None:
        self._structure, self._first, self._others = structure, first, others
        self._spellings = _SPELLINGS | own

    def lines(self, desc: Description) -> list[str]:
        def spell(member: str) -> str:
            return f"{_LABELS.get(member, member)}: {self._spellings.get(member, str)(getattr(desc, member))}"

        heading = " ".join([f"D3D12_{self._structure}_DESC:", *map(spell, self._first.split())])
        return [heading, *map(spell, self._others.split())]


_LIBRARY = _Form("LIBRARY", "", "Creator Flags FunctionCount")
_FUNCTION = _Form(
    "FUNCTION",
    "Name",
    "Version Creator Flags RequiredFeatureFlags ConstantBuffers BoundResources FunctionParameterCount HasReturn",
    Name=lambda name: escaped(_string(name)),
)
_PARAMETER = _Form(
    "SIGNATURE_PARAMETER",
    "SemanticName SemanticIndex",
    "Register SystemValueType ComponentType Mask ReadWriteMask Stream MinPrecision",
)
_BINDING = _Form(
    "SHADER_INPUT_BIND",
    "Name",
    "Type uID BindCount BindPoint Space ReturnType Dimension NumSamples uFlags",
    Type=partial(enumerator, d3d.BINDING_TYPE),
    uFlags=partial(flags, d3d.BINDING_FLAGS),
)
_BUFFER = _Form(
    "SHADER_BUFFER",
    "Name",
    "Type Size uFlags Variables",
    Type=partial(enumerator, d3d.BUFFER_TYPE),
    uFlags=partial(flags, d3d.BUFFER_FLAGS),
)
_VARIABLE = _Form(
    "SHADER_VARIABLE", "Name", "Size StartOffset uFlags DefaultValue", uFlags=partial(flags, d3d.VARIABLE_FLAGS)
)
_TYPE = _Form(
    "SHADER_TYPE",
    "Name",
    "Class Type Elements Rows Columns Members Offset",
    Type=partial(enumerator, d3d.VARIABLE_TYPE),
)


def _shader_form(shader: Description) -> _Form:
    stage = _stage(shader.Version) if shader else ""
    members = "Version Creator Flags ConstantBuffers BoundResources InputParameters OutputParameters"
    count = "{} (output primitive parameters for mesh shader)" if stage == "Mesh" else "{}"
    return _Form(
        "SHADER", "", f"{members} {_STAGE_MEMBERS.get(stage, '')} {_COUNTS}", PatchConstantParameters=count.format
    )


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
        if not self._open(0, "ID3D12ShaderReflection", shader, _shader_form(shader)):
            return
        for signature, parameters in shader.signatures.items():
            if parameters:
                self.page.add(1, f"{signature} Elements: {len(parameters)}")
            for index, parameter in enumerate(parameters):
                self._add(2, parameter, _PARAMETER, f"Get{signature}Desc {index}")
        self._resources(1, shader)

    def shader_library(self, shaders: Description) -> None:
        if self._open(0, "ID3D12LibraryReflection", shaders, _LIBRARY):
            for function in shaders.functions:
                if self._open(1, "ID3D12FunctionReflection", function, _FUNCTION):
                    self._resources(2, function)

    def _resources(self, depth: int, owner: Description) -> None:
        if owner.buffers:
            self.page.add(depth, "Constant Buffers:")
        for buffer in owner.buffers:
            if self._open(depth + 1, "ID3D12ShaderReflectionConstantBuffer", buffer, _BUFFER):
                self._braced(depth + 2, self._variable, buffer.variables)
        if owner.bindings:
            self.page.add(depth, "Bound Resources:")
        for index, binding in enumerate(owner.bindings):
            self._add(depth + 1, binding, _BINDING, f"GetResourceBindingDesc {index}")

    def _variable(self, depth: int, variable: Description) -> None:
        if self._open(depth, "ID3D12ShaderReflectionVariable", variable, _VARIABLE):
            self._type(depth + 1, variable.type)
            if variable.owner:
                self.page.add(depth + 1, f"CBuffer: {_string(variable.owner.Name)}")

    def _type(self, depth: int, desc: Description) -> None:
        if self._open(depth, "ID3D12ShaderReflectionType", desc, _TYPE):
            self._braced(depth + 1, self._type, desc.members)

    def _braced(self, depth: int, show: Callable[[int, Description], None], parts: list[Description]) -> None:
        if parts:
            self.page.add(depth, "{")
            for part in parts:
                show(depth + 1, part)
            self.page.add(depth, "}")

    def _open(self, depth: int, interface: str, desc: Description, form: _Form) -> bool:
        """Print an object's interface and description, and tell whether it has one."""
        self.page.add(depth, f"{interface}:")
        self._add(depth + 1, desc, form, "GetDesc")
        return desc is not None

    def _add(self, depth: int, desc: Description, form: _Form, call: str) -> None:
        heading, *members = [f"Failed: {call}"] if desc is None else form.lines(desc)
        self.page.add(depth, heading)
        self.page.add(depth + 1, *members)
