"""Direct3D 12's reflection: its structures and enumerators, and reading them out of the library in the child."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_char_p, c_int32, c_uint8, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

from pytest_dxil.dxc.com import Borrowed, ComObject, failed
from pytest_dxil.dxc.library import Library, Source
from pytest_dxil.dxc.reflection import enums
from pytest_dxil.dxc.reflection.enums import bits, numbered

SHADER_REFLECTION = "5a58797d-a72c-478d-8ba2-efc6b0efe88e"
LIBRARY_REFLECTION = "8e349d19-54db-4a56-9dc9-119d87bdb804"

_NOT_UINT = {
    "Name": c_char_p,
    "Creator": c_char_p,
    "SemanticName": c_char_p,
    "DefaultValue": c_void_p,
    "Mask": c_uint8,
    "ReadWriteMask": c_uint8,
    "RequiredFeatureFlags": c_uint64,
    "FunctionParameterCount": c_int32,
}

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


def _structure(members: str) -> Any:
    fields = [(name, _NOT_UINT.get(name, c_uint32)) for name in members.split()]
    return type("Description", (ctypes.Structure,), {"_fields_": fields})


_COUNTS = """InstructionCount TempRegisterCount TempArrayCount DefCount DclCount TextureNormalInstructions
    TextureLoadInstructions TextureCompInstructions TextureBiasInstructions TextureGradientInstructions
    FloatInstructionCount IntInstructionCount UintInstructionCount StaticFlowControlCount DynamicFlowControlCount
    MacroInstructionCount ArrayInstructionCount"""

Shader = _structure(
    f"""Version Creator Flags ConstantBuffers BoundResources InputParameters OutputParameters {_COUNTS}
    CutInstructionCount EmitInstructionCount GSOutputTopology GSMaxOutputVertexCount InputPrimitive
    PatchConstantParameters cGSInstanceCount cControlPoints HSOutputPrimitive HSPartitioning TessellatorDomain
    cBarrierInstructions cInterlockedInstructions cTextureStoreInstructions"""
)
Function = _structure(
    f"""Version Creator Flags ConstantBuffers BoundResources {_COUNTS} MovInstructionCount MovcInstructionCount
    ConversionInstructionCount BitwiseInstructionCount MinFeatureLevel RequiredFeatureFlags Name FunctionParameterCount
    HasReturn Has10Level9VertexShader Has10Level9PixelShader"""
)
ShaderLibrary = _structure("Creator Flags FunctionCount")
Parameter = _structure(
    "SemanticName SemanticIndex Register SystemValueType ComponentType Mask ReadWriteMask Stream MinPrecision"
)
Binding = _structure("Name Type BindPoint BindCount uFlags ReturnType Dimension NumSamples Space uID")
Buffer = _structure("Name Type Variables Size uFlags")
Variable = _structure("Name StartOffset Size uFlags DefaultValue StartTexture TextureSize StartSampler SamplerSize")
Type = _structure("Class Type Rows Columns Elements Members Offset Name")


def _patches(suffix: str) -> str:
    return " ".join(f"{points}_CONTROL_POINT_{suffix}" for points in range(1, 33))


# DXC's printer has no name for a node shader.
STAGE = {value: name for value, name in enums.SHADER_KIND.items() if name != "Node"}
BUFFER_TYPE = numbered("CBUFFER TBUFFER INTERFACE_POINTERS RESOURCE_BIND_INFO", prefix="D3D_CT_")
BUFFER_FLAGS = bits("D3D_CBF_USERPACKED")
VARIABLE_FLAGS = bits("USERPACKED USED INTERFACE_POINTER INTERFACE_PARAMETER", prefix="D3D_SVF_")
VARIABLE_CLASS = numbered(
    "SCALAR VECTOR MATRIX_ROWS MATRIX_COLUMNS OBJECT STRUCT INTERFACE_CLASS INTERFACE_POINTER BIT_FIELD",
    prefix="D3D_SVC_",
)
VARIABLE_TYPE = numbered(
    """VOID BOOL INT FLOAT STRING TEXTURE TEXTURE1D TEXTURE2D TEXTURE3D TEXTURECUBE SAMPLER SAMPLER1D SAMPLER2D
    SAMPLER3D SAMPLERCUBE PIXELSHADER VERTEXSHADER PIXELFRAGMENT VERTEXFRAGMENT UINT UINT8 GEOMETRYSHADER RASTERIZER
    DEPTHSTENCIL BLEND BUFFER CBUFFER TBUFFER TEXTURE1DARRAY TEXTURE2DARRAY RENDERTARGETVIEW DEPTHSTENCILVIEW
    TEXTURE2DMS TEXTURE2DMSARRAY TEXTURECUBEARRAY HULLSHADER DOMAINSHADER INTERFACE_POINTER COMPUTESHADER DOUBLE
    RWTEXTURE1D RWTEXTURE1DARRAY RWTEXTURE2D RWTEXTURE2DARRAY RWTEXTURE3D RWBUFFER BYTEADDRESS_BUFFER
    RWBYTEADDRESS_BUFFER STRUCTURED_BUFFER RWSTRUCTURED_BUFFER APPEND_STRUCTURED_BUFFER CONSUME_STRUCTURED_BUFFER
    MIN8FLOAT MIN10FLOAT MIN16FLOAT MIN12INT MIN16INT MIN16UINT INT16 UINT16 FLOAT16 INT64 UINT64""",
    prefix="D3D_SVT_",
)

BINDING_TYPE = numbered(
    """CBUFFER TBUFFER TEXTURE SAMPLER UAV_RWTYPED STRUCTURED UAV_RWSTRUCTURED BYTEADDRESS UAV_RWBYTEADDRESS
    UAV_APPEND_STRUCTURED UAV_CONSUME_STRUCTURED UAV_RWSTRUCTURED_WITH_COUNTER RTACCELERATIONSTRUCTURE
    UAV_FEEDBACKTEXTURE""",
    prefix="D3D_SIT_",
)
BINDING_FLAGS = bits("USERPACKED COMPARISON_SAMPLER TEXTURE_COMPONENT_0 TEXTURE_COMPONENT_1 UNUSED", prefix="D3D_SIF_")
RETURN_TYPE = numbered("UNORM SNORM SINT UINT FLOAT MIXED DOUBLE CONTINUED", start=1, prefix="D3D_RETURN_TYPE_")
DIMENSION = numbered(
    """UNKNOWN BUFFER TEXTURE1D TEXTURE1DARRAY TEXTURE2D TEXTURE2DARRAY TEXTURE2DMS TEXTURE2DMSARRAY TEXTURE3D
    TEXTURECUBE TEXTURECUBEARRAY BUFFEREX""",
    prefix="D3D_SRV_DIMENSION_",
)

TOPOLOGY = numbered(
    {
        0: "UNDEFINED POINTLIST LINELIST LINESTRIP TRIANGLELIST TRIANGLESTRIP",
        10: "LINELIST_ADJ LINESTRIP_ADJ TRIANGLELIST_ADJ TRIANGLESTRIP_ADJ",
        33: _patches("PATCHLIST"),
    },
    prefix="D3D_PRIMITIVE_TOPOLOGY_",
)
PRIMITIVE = numbered(
    {0: "UNDEFINED POINT LINE TRIANGLE", 6: f"LINE_ADJ TRIANGLE_ADJ {_patches('PATCH')}"}, prefix="D3D_PRIMITIVE_"
)
TESSELLATOR_OUTPUT = numbered("UNDEFINED POINT LINE TRIANGLE_CW TRIANGLE_CCW", prefix="D3D_TESSELLATOR_OUTPUT_")
PARTITIONING = numbered("UNDEFINED INTEGER POW2 FRACTIONAL_ODD FRACTIONAL_EVEN", prefix="D3D_TESSELLATOR_PARTITIONING_")
DOMAIN = numbered("UNDEFINED ISOLINE TRI QUAD", prefix="D3D_TESSELLATOR_DOMAIN_")

SYSTEM_VALUE = numbered(
    {
        0: """UNDEFINED POSITION CLIP_DISTANCE CULL_DISTANCE RENDER_TARGET_ARRAY_INDEX VIEWPORT_ARRAY_INDEX VERTEX_ID
            PRIMITIVE_ID INSTANCE_ID IS_FRONT_FACE SAMPLE_INDEX FINAL_QUAD_EDGE_TESSFACTOR FINAL_QUAD_INSIDE_TESSFACTOR
            FINAL_TRI_EDGE_TESSFACTOR FINAL_TRI_INSIDE_TESSFACTOR FINAL_LINE_DETAIL_TESSFACTOR
            FINAL_LINE_DENSITY_TESSFACTOR""",
        23: "BARYCENTRICS SHADINGRATE CULLPRIMITIVE",
        64: "TARGET DEPTH COVERAGE DEPTH_GREATER_EQUAL DEPTH_LESS_EQUAL STENCIL_REF INNER_COVERAGE",
    },
    prefix="D3D_NAME_",
)
COMPONENT = numbered("UNKNOWN UINT32 SINT32 FLOAT32", prefix="D3D_REGISTER_COMPONENT_")
PRECISION = numbered(
    {0: "DEFAULT FLOAT_16 FLOAT_2_8 RESERVED SINT_16 UINT_16", 0xF0: "ANY_16 ANY_10"}, prefix="D3D_MIN_PRECISION_"
)


def is_library(program: bytes) -> bool:
    """`program` is the content of a DXIL part."""
    return enums.SHADER_KIND.get(int.from_bytes(program[2:4], "little")) == "Library"


def read_shader(library: Library, container: Source, index: int) -> Description:
    """It has `signatures`, `buffers`, `bindings`, `thread_group` and `RequiredFeatureFlags`."""
    shader = library.reflect(container, index, SHADER_REFLECTION)
    if desc := _with_resources(shader, Shader, _COUNTED_DESC):
        desc.signatures = {
            name: [_describe(shader, Parameter, slot, each) for each in range(getattr(desc, f"{name}s"))]
            for slot, name in enumerate(SIGNATURES, _GET_FIRST_SIGNATURE)
        }
        sizes = [c_uint32() for _ in "xyz"]
        shader.invoke(_GET_THREAD_GROUP, *map(byref, sizes))
        desc.thread_group = tuple(size.value for size in sizes)
        desc.RequiredFeatureFlags = shader.invoke(_GET_FEATURES, returns=c_uint64)
    return desc


def read_library(library: Library, container: Source, index: int) -> Description:
    """It has `functions`, and each of those has `buffers` and `bindings`."""
    shaders = library.reflect(container, index, LIBRARY_REFLECTION)
    if desc := _describe(shaders, ShaderLibrary, _COUNTED_DESC):
        functions = _parts(shaders, _GET_FUNCTION, desc.FunctionCount)
        desc.functions = [_with_resources(function, Function, _DESC) for function in functions]
    return desc


def _with_resources(owner: ComObject | None, structure: Any, slot: int) -> Description:
    if desc := _describe(owner, structure, slot):
        desc.buffers = [_buffer(each) for each in _parts(owner, slot + _GET_BUFFER, desc.ConstantBuffers)]
        desc.bindings = [_describe(owner, Binding, slot + _GET_BINDING, i) for i in range(desc.BoundResources)]
    return desc


def _buffer(buffer: Borrowed | None) -> Description:
    if desc := _describe(buffer, Buffer, _DESC):
        desc.variables = [_variable(each) for each in _parts(buffer, _GET_VARIABLE, desc.Variables)]
    return desc


def _variable(variable: Borrowed | None) -> Description:
    if desc := _describe(variable, Variable, _DESC):
        desc.type = _type(_part(variable, _GET_TYPE))
        desc.owner = _describe(_part(variable, _GET_OWNER), Buffer, _DESC)
    return desc


def _type(source: Borrowed | None) -> Description:
    desc = _describe(source, Type, _DESC)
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
