"""Names the values of enumerations and the bits of flags, with the tables of runtime data up to DXC v1.9."""

from __future__ import annotations

from collections.abc import Mapping

Names = Mapping[int, str]

_STAGES = """Pixel Vertex Geometry Hull Domain Compute Library RayGeneration Intersection AnyHit ClosestHit Miss
    Callable Mesh Amplification Node"""


def numbered(words: str | Mapping[int, str], *, start: int = 0, prefix: str = "") -> dict[int, str]:
    """Name consecutive values. A mapping holds several runs of them, by their first value."""
    runs = {start: words} if isinstance(words, str) else words
    return {value: prefix + word for first, run in runs.items() for value, word in enumerate(run.split(), first)}


def bits(words: str, *, start: int = 0, prefix: str = "") -> dict[int, str]:
    """Name consecutive bits."""
    return {1 << position: name for position, name in numbered(words, start=start, prefix=prefix).items()}


def hexadecimal(value: int) -> str:
    return hex(value) if value else "0"


def enumerator(names: Names, value: int) -> str:
    return names.get(value) or f"<unknown: {hexadecimal(value)}>"


def flag_names(names: Names, value: int) -> tuple[str, ...]:
    return tuple(enumerator(names, 1 << bit) for bit in range(value.bit_length()) if value >> bit & 1)


SHADER_KIND = numbered(f"{_STAGES} Invalid")
STAGE_FLAGS = bits(_STAGES)
SHADER_FLAGS = {0: "None"} | bits("NodeProgramEntry OutputPositionPresent DepthOutput SampleFrequency UsesViewID")
LOW_FEATURES = bits(
    """Doubles ComputeShadersPlusRawAndStructuredBuffersViaShader4X UAVsAtEveryStage _64UAVs MinimumPrecision
    _11_1_DoubleExtensions _11_1_ShaderExtensions LEVEL9ComparisonFiltering TiledResources StencilRef InnerCoverage
    TypedUAVLoadAdditionalFormats ROVs ViewportAndRTArrayIndexFromAnyShaderFeedingRasterizer WaveOps Int64Ops ViewID
    Barycentrics NativeLowPrecision ShadingRate Raytracing_Tier_1_1 SamplerFeedback AtomicInt64OnTypedResource
    AtomicInt64OnGroupShared DerivativesInMeshAndAmpShaders ResourceDescriptorHeapIndexing
    SamplerDescriptorHeapIndexing WaveMMA AtomicInt64OnHeapResource AdvancedTextureOps WriteableMSAATextures
    SampleCmpGradientOrBias"""
)
HIGH_FEATURES = bits("ExtendedCommandInfo") | bits("Opt_UsesDerivatives Opt_RequiresGroup", start=8)

RESOURCE_CLASS = numbered("SRV UAV CBuffer Sampler Invalid")
RESOURCE_KIND = numbered(
    """Invalid Texture1D Texture2D Texture2DMS Texture3D TextureCube Texture1DArray Texture2DArray Texture2DMSArray
    TextureCubeArray TypedBuffer RawBuffer StructuredBuffer CBuffer Sampler TBuffer RTAccelerationStructure
    FeedbackTexture2D FeedbackTexture2DArray NumEntries"""
)
RESOURCE_FLAGS = {0: "None"} | bits(
    "UAVGloballyCoherent UAVCounter UAVRasterizerOrderedView DynamicIndexing Atomics64Use UAVReorderCoherent"
)

NODE_LAUNCH = numbered("Invalid Broadcasting Coalescing Thread Reserved_Mesh LastEntry")
NODE_FUNCTION_ATTRIBUTE = numbered(
    """None ID NumThreads ShareInputOf DispatchGrid MaxRecursionDepth LocalRootArgumentsTableIndex MaxDispatchGrid
    Reserved_MeshNodePreview1 Reserved_MeshNodePreview2 LastValue"""
)
NODE_RECORD_ATTRIBUTE = numbered(
    """None OutputID MaxRecords MaxRecordsSharedWith RecordSizeInBytes RecordDispatchGrid OutputArraySize
    AllowSparseNodes RecordAlignmentInBytes LastValue"""
)

SEMANTIC = numbered(
    """Arbitrary VertexID InstanceID Position RenderTargetArrayIndex ViewPortArrayIndex ClipDistance CullDistance
    OutputControlPointID DomainLocation PrimitiveID GSInstanceID SampleIndex IsFrontFace Coverage InnerCoverage Target
    Depth DepthLessEqual DepthGreaterEqual StencilRef DispatchThreadID GroupID GroupIndex GroupThreadID TessFactor
    InsideTessFactor ViewID Barycentrics ShadingRate CullPrimitive StartVertexLocation StartInstanceLocation Invalid"""
)
COMPONENT = numbered(
    """Invalid I1 I16 U16 I32 U32 I64 U64 F16 F32 F64 SNormF16 UNormF16 SNormF32 UNormF32 SNormF64 UNormF64 PackedS8x32
    PackedU8x32 I8 U8 F8_E4M3FN F8_E5M2 BFloat16 LastEntry"""
)
INTERPOLATION = numbered(
    """Undefined Constant Linear LinearCentroid LinearNoperspective LinearNoperspectiveCentroid LinearSample
    LinearNoperspectiveSample Invalid"""
)

SUBOBJECT_KIND = numbered("StateObjectConfig GlobalRootSignature LocalRootSignature") | numbered(
    "SubobjectToExportsAssociation RaytracingShaderConfig RaytracingPipelineConfig HitGroup RaytracingPipelineConfig1",
    start=8,
)
STATE_OBJECT_FLAGS = bits(
    "AllowLocalDependenciesOnExternalDefinitions AllowExternalDependenciesOnLocalDefinitions AllowStateObjectAdditions"
)
HIT_GROUP = numbered("Triangle ProceduralPrimitive")
PIPELINE_FLAGS = {0: "None"} | bits("SkipTriangles SkipProceduralPrimitives AllowOpacityMicromaps", start=8)
