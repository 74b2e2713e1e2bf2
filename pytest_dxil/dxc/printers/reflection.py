"""Walks a container's Direct3D 12 reflection and prints it. It runs in the child."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import byref, c_void_p
from typing import Any, NamedTuple

from pytest_dxil.dxc.com import Borrowed, ComObject, failed
from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.printers import d3d, descriptions, rdat_names
from pytest_dxil.dxc.printers.rdat import print_rdat
from pytest_dxil.dxc.printers.text import Page


class _Interface(NamedTuple):
    name: str
    structure: Any
    spell: Callable[[Any], list[str]]
    describe_slot: int = 0


_SHADER = _Interface("ID3D12ShaderReflection", d3d.Shader, descriptions.shader, 3)
_LIBRARY = _Interface("ID3D12LibraryReflection", d3d.ShaderLibrary, descriptions.shader_library, 3)
_FUNCTION = _Interface("ID3D12FunctionReflection", d3d.Function, descriptions.function)
_BUFFER = _Interface("ID3D12ShaderReflectionConstantBuffer", d3d.Buffer, descriptions.buffer)
_VARIABLE = _Interface("ID3D12ShaderReflectionVariable", d3d.Variable, descriptions.variable)
_TYPE = _Interface("ID3D12ShaderReflectionType", d3d.Type, descriptions.variable_type)

# Slots. Shaders and functions have those for resources at the same distance from GetDesc.
_GET_BUFFER, _GET_BINDING = 1, 3
_GET_SIGNATURE = {"InputParameter": 7, "OutputParameter": 8, "PatchConstantParameter": 9}
_GET_FUNCTION = 4
_GET_VARIABLE = _GET_TYPE = _GET_MEMBER = 1
_GET_OWNER = 2


def print_reflection(library: Library, container: Source) -> bytes | None:
    """Return the text of `dxa -dumpreflection`, or None if the container has no DXIL part."""
    runtime_data = b""
    for index, (kind, content) in enumerate(library.parts(container)):
        if kind == b"RDAT":
            runtime_data += print_rdat(content)
        elif kind == b"DXIL":
            walk = _Walk()
            if rdat_names.SHADER_KIND.get(int.from_bytes(content[2:4], "little")) == "Library":
                walk.shader_library(library.reflect(container, index, d3d.LIBRARY_REFLECTION))
            else:
                walk.shader(library.reflect(container, index, d3d.SHADER_REFLECTION))
            return runtime_data + bytes(walk.page)
    return None


def _part(owner: ComObject | None, slot: int, *index: int) -> Borrowed | None:
    address = owner and owner.invoke(slot, *index, returns=c_void_p)
    return Borrowed(c_void_p(address)) if address else None


def _describe(source: ComObject | None, structure: Any, slot: int, *index: int) -> Any:
    """Return the structure that a method fills in, or None if it fails."""
    desc = structure()
    return None if source is None or failed(source.invoke(slot, *index, byref(desc))) else desc


class _Walk:
    def __init__(self) -> None:
        self.page = Page()

    def shader(self, shader: ComObject) -> None:
        desc = self._open(0, shader, _SHADER)
        if desc is None:
            return
        for signature, slot in _GET_SIGNATURE.items():
            if count := getattr(desc, f"{signature}s"):
                self.page.add(1, f"{signature} Elements: {count}")
            for index in range(count):
                parameter = _describe(shader, d3d.Parameter, slot, index)
                self._add(2, parameter, descriptions.parameter, f"Get{signature}Desc {index}")
        self._resources(1, shader, desc, _SHADER.describe_slot)

    def shader_library(self, shader_library: ComObject) -> None:
        desc = self._open(0, shader_library, _LIBRARY)
        for index in range(desc.FunctionCount if desc else 0):
            function = _part(shader_library, _GET_FUNCTION, index)
            if function_desc := self._open(1, function, _FUNCTION):
                self._resources(2, function, function_desc, _FUNCTION.describe_slot)

    def _resources(self, depth: int, owner: ComObject | None, desc: Any, first_slot: int) -> None:
        if desc.ConstantBuffers:
            self.page.add(depth, "Constant Buffers:")
        for index in range(desc.ConstantBuffers):
            self._buffer(depth + 1, _part(owner, first_slot + _GET_BUFFER, index))
        if desc.BoundResources:
            self.page.add(depth, "Bound Resources:")
        for index in range(desc.BoundResources):
            binding = _describe(owner, d3d.Binding, first_slot + _GET_BINDING, index)
            self._add(depth + 1, binding, descriptions.binding, f"GetResourceBindingDesc {index}")

    def _buffer(self, depth: int, buffer: Borrowed | None) -> None:
        if desc := self._open(depth, buffer, _BUFFER):
            self._braced(depth + 1, self._variable, [_part(buffer, _GET_VARIABLE, i) for i in range(desc.Variables)])

    def _variable(self, depth: int, variable: Borrowed | None) -> None:
        if self._open(depth, variable, _VARIABLE):
            self._type(depth + 1, _part(variable, _GET_TYPE))
            if owner := _describe(_part(variable, _GET_OWNER), d3d.Buffer, _BUFFER.describe_slot):
                self.page.add(depth + 1, f"CBuffer: {descriptions.string(owner.Name)}")

    def _type(self, depth: int, variable_type: Borrowed | None) -> None:
        if desc := self._open(depth, variable_type, _TYPE):
            self._braced(depth + 1, self._type, [_part(variable_type, _GET_MEMBER, i) for i in range(desc.Members)])

    def _braced(self, depth: int, show: Callable[[int, Borrowed | None], None], parts: list[Borrowed | None]) -> None:
        if parts:
            self.page.add(depth, "{")
            for part in parts:
                show(depth + 1, part)
            self.page.add(depth, "}")

    def _open(self, depth: int, source: ComObject | None, interface: _Interface) -> Any:
        """Print an object's interface and description. Return that description, or None if it has none."""
        self.page.add(depth, f"{interface.name}:")
        desc = _describe(source, interface.structure, interface.describe_slot)
        self._add(depth + 1, desc, interface.spell, "GetDesc")
        return desc

    def _add(self, depth: int, desc: Any, spell: Callable[[Any], list[str]], call: str) -> None:
        heading, *members = [f"Failed: {call}"] if desc is None else spell(desc)
        self.page.add(depth, heading)
        self.page.add(depth + 1, *members)
