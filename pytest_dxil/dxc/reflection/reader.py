"""Copies a container's Direct3D 12 reflection out of the library, with the members that `d3d` names. In the child."""

from __future__ import annotations

from ctypes import byref, c_char_p, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

from pytest_dxil.dxc.com import Borrowed, ComObject, failed
from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.reflection import d3d, rdat_names

Description = Any
"""A structure's members under Direct3D's names, and its parts under ours. None where the library refused it."""

SIGNATURES = ("InputParameter", "OutputParameter", "PatchConstantParameter")

# Slots. Counted objects have GetDesc at 3, the others at 0. Those for resources are at the same distance from it.
_COUNTED_DESC, _DESC = 3, 0
_GET_BUFFER, _GET_BINDING = 1, 3
_GET_FIRST_SIGNATURE, _GET_THREAD_GROUP, _GET_FEATURES = 7, 20, 21
_GET_FUNCTION = 4
_GET_VARIABLE = _GET_TYPE = _GET_MEMBER = 1
_GET_OWNER, _GET_MEMBER_NAME = 2, 3


def is_library(program: bytes) -> bool:
    """`program` is the content of a DXIL part."""
    return rdat_names.SHADER_KIND.get(int.from_bytes(program[2:4], "little")) == "Library"


def read_shader(library: Library, container: Source, index: int) -> Description:
    """It has `signatures`, `buffers`, `bindings`, `thread_group` and `RequiredFeatureFlags`."""
    shader = library.reflect(container, index, d3d.SHADER_REFLECTION)
    if desc := _with_resources(shader, d3d.Shader, _COUNTED_DESC):
        desc.signatures = {
            name: [_describe(shader, d3d.Parameter, slot, each) for each in range(getattr(desc, f"{name}s"))]
            for slot, name in enumerate(SIGNATURES, _GET_FIRST_SIGNATURE)
        }
        sizes = [c_uint32() for _ in "xyz"]
        shader.invoke(_GET_THREAD_GROUP, *map(byref, sizes))
        desc.thread_group = tuple(size.value for size in sizes)
        desc.RequiredFeatureFlags = shader.invoke(_GET_FEATURES, returns=c_uint64)
    return desc


def read_library(library: Library, container: Source, index: int) -> Description:
    """It has `functions`, and each of those has `buffers` and `bindings`."""
    shaders = library.reflect(container, index, d3d.LIBRARY_REFLECTION)
    if desc := _describe(shaders, d3d.ShaderLibrary, _COUNTED_DESC):
        functions = _parts(shaders, _GET_FUNCTION, desc.FunctionCount)
        desc.functions = [_with_resources(function, d3d.Function, _DESC) for function in functions]
    return desc


def _with_resources(owner: ComObject | None, structure: Any, slot: int) -> Description:
    if desc := _describe(owner, structure, slot):
        desc.buffers = [_buffer(each) for each in _parts(owner, slot + _GET_BUFFER, desc.ConstantBuffers)]
        desc.bindings = [_describe(owner, d3d.Binding, slot + _GET_BINDING, i) for i in range(desc.BoundResources)]
    return desc


def _buffer(buffer: Borrowed | None) -> Description:
    if desc := _describe(buffer, d3d.Buffer, _DESC):
        desc.variables = [_variable(each) for each in _parts(buffer, _GET_VARIABLE, desc.Variables)]
    return desc


def _variable(variable: Borrowed | None) -> Description:
    if desc := _describe(variable, d3d.Variable, _DESC):
        desc.type = _type(_part(variable, _GET_TYPE))
        desc.owner = _describe(_part(variable, _GET_OWNER), d3d.Buffer, _DESC)
    return desc


def _type(source: Borrowed | None) -> Description:
    desc = _describe(source, d3d.Type, _DESC)
    if source and desc:
        desc.members = [_type(each) for each in _parts(source, _GET_MEMBER, desc.Members)]
        desc.member_names = [source.invoke(_GET_MEMBER_NAME, i, returns=c_char_p) for i in range(desc.Members)]
    return desc


def _parts(owner: ComObject | None, slot: int, count: int) -> list[Borrowed | None]:
    return [_part(owner, slot, index) for index in range(count)]


def _part(owner: ComObject | None, slot: int, *index: int) -> Borrowed | None:
    address = owner and owner.invoke(slot, *index, returns=c_void_p)
    return Borrowed(c_void_p(address)) if address else None


def _describe(source: ComObject | None, structure: Any, slot: int, *index: int) -> Description:
    desc = structure()
    if source is None or failed(source.invoke(slot, *index, byref(desc))):
        return None
    # A copy, since the structure's strings end with the reflection.
    return SimpleNamespace(**{name: getattr(desc, name) for name, _ in structure._fields_})
