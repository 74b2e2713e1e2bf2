"""Prints a container's Direct3D 12 reflection. It runs in the child."""

from __future__ import annotations

from collections.abc import Callable

from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.printers import descriptions
from pytest_dxil.dxc.printers.rdat import print_rdat
from pytest_dxil.dxc.printers.text import Page
from pytest_dxil.dxc.reflection import reader
from pytest_dxil.dxc.reflection.reader import Description

_Spell = Callable[[Description], list[str]]


def print_reflection(library: Library, container: Source) -> bytes | None:
    """Return the text of `dxa -dumpreflection`, or None if the container has no DXIL part."""
    runtime_data = b""
    for index, (kind, content) in enumerate(library.parts(container)):
        if kind == b"RDAT":
            runtime_data += print_rdat(content)
        elif kind == b"DXIL":
            printer = _Printer()
            if reader.is_library(content):
                printer.shader_library(reader.read_library(library, container, index))
            else:
                printer.shader(reader.read_shader(library, container, index))
            return runtime_data + bytes(printer.page)
    return None


class _Printer:
    def __init__(self) -> None:
        self.page = Page()

    def shader(self, shader: Description) -> None:
        if not self._open(0, "ID3D12ShaderReflection", shader, descriptions.shader):
            return
        for signature, parameters in shader.signatures.items():
            if parameters:
                self.page.add(1, f"{signature} Elements: {len(parameters)}")
            for index, parameter in enumerate(parameters):
                self._add(2, parameter, descriptions.parameter, f"Get{signature}Desc {index}")
        self._resources(1, shader)

    def shader_library(self, shaders: Description) -> None:
        if self._open(0, "ID3D12LibraryReflection", shaders, descriptions.shader_library):
            for function in shaders.functions:
                if self._open(1, "ID3D12FunctionReflection", function, descriptions.function):
                    self._resources(2, function)

    def _resources(self, depth: int, owner: Description) -> None:
        if owner.buffers:
            self.page.add(depth, "Constant Buffers:")
        for buffer in owner.buffers:
            if self._open(depth + 1, "ID3D12ShaderReflectionConstantBuffer", buffer, descriptions.buffer):
                self._braced(depth + 2, self._variable, buffer.variables)
        if owner.bindings:
            self.page.add(depth, "Bound Resources:")
        for index, binding in enumerate(owner.bindings):
            self._add(depth + 1, binding, descriptions.binding, f"GetResourceBindingDesc {index}")

    def _variable(self, depth: int, variable: Description) -> None:
        if self._open(depth, "ID3D12ShaderReflectionVariable", variable, descriptions.variable):
            self._type(depth + 1, variable.type)
            if variable.owner:
                self.page.add(depth + 1, f"CBuffer: {descriptions.string(variable.owner.Name)}")

    def _type(self, depth: int, desc: Description) -> None:
        if self._open(depth, "ID3D12ShaderReflectionType", desc, descriptions.variable_type):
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
