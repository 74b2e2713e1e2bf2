"""Direct3D 12's reflection structures, and the names that DXC prints for their enumerators."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int32, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any

from pytest_dxil.dxc.reflection import rdat_names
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
STAGE = {value: name for value, name in rdat_names.SHADER_KIND.items() if name != "Node"}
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
