"""The layout of every table in runtime data. A label is the name that DXC prints."""

from __future__ import annotations

from pytest_dxil.dxc.printers.rdat_fields import (
    Field,
    Number,
    Numbers,
    Record,
    References,
    String,
    Strings,
    Table,
    Union,
    enumerator,
    flags,
)
from pytest_dxil.dxc.reflection import enums
from pytest_dxil.dxc.reflection.enums import hexadecimal

U8, U16, U32 = Number(1), Number(2), Number(4)
STRING, STRINGS, NUMBERS = String(), Strings(), Numbers()
BYTES = Number(8, lambda start_and_size: f"<{start_and_size & 0xFFFFFFFF}:bytes[{start_and_size >> 32}]>")


def _table(record_name: str, /, **fields: Field) -> Table:
    return Table(f"{record_name}Table", Record(record_name, **fields))


def _cases(**fields: Field) -> dict[str, tuple[str, Field]]:
    """Return cases of a union that print under the name of their tag."""
    return {tag: (tag, member) for tag, member in fields.items()}


RESOURCES = Table(
    "ResourceTable",
    Record(
        "RuntimeDataResourceInfo",
        Class=enumerator(enums.RESOURCE_CLASS),
        Kind=enumerator(enums.RESOURCE_KIND),
        ID=U32,
        Space=U32,
        LowerBound=U32,
        UpperBound=U32,
        Name=STRING,
        Flags=flags(enums.RESOURCE_FLAGS),
    ),
)

NODE_IDS = _table("NodeID", Name=STRING, Index=U32)
NODE_ATTRIBUTES = _table(
    "NodeShaderFuncAttrib",
    AttribKind=enumerator(enums.NODE_FUNCTION_ATTRIBUTE),
    value=Union(
        0,
        enums.NODE_FUNCTION_ATTRIBUTE,
        **_cases(ID=NODE_IDS, ShareInputOf=NODE_IDS, NumThreads=NUMBERS, DispatchGrid=NUMBERS, MaxDispatchGrid=NUMBERS),
        **_cases(MaxRecursionDepth=U32, LocalRootArgumentsTableIndex=U32),
    ),
)
PORT_ATTRIBUTES = _table(
    "NodeShaderIOAttrib",
    AttribKind=enumerator(enums.NODE_RECORD_ATTRIBUTE),
    value=Union(
        0,
        enums.NODE_RECORD_ATTRIBUTE,
        **_cases(OutputID=NODE_IDS, OutputArraySize=U32, AllowSparseNodes=U32),
        **_cases(MaxRecords=U32, MaxRecordsSharedWith=U32, RecordSizeInBytes=U32, RecordAlignmentInBytes=U32),
        **_cases(RecordDispatchGrid=Record("RecordDispatchGrid", ByteOffset=U16, ComponentNumAndType=U16)),
    ),
)
PORTS = _table("IONode", IOFlagsAndKind=U32, Attribs=References(PORT_ATTRIBUTES))
NODES = _table(
    "NodeShaderInfo",
    LaunchType=enumerator(enums.NODE_LAUNCH),
    GroupSharedBytesUsed=U32,
    Attribs=References(NODE_ATTRIBUTES),
    Outputs=References(PORTS),
    Inputs=References(PORTS),
)

ELEMENTS = _table(
    "SignatureElement",
    SemanticName=STRING,
    SemanticIndices=NUMBERS,
    SemanticKind=enumerator(enums.SEMANTIC, 1),
    ComponentType=enumerator(enums.COMPONENT, 1),
    InterpolationMode=enumerator(enums.INTERPOLATION, 1),
    StartRow=U8,
    ColsAndStream=U8,
    UsageAndDynIndexMasks=U8,
)
SIGNATURE = References(ELEMENTS)
_IN_AND_OUT = {"SigInputElements": SIGNATURE, "SigOutputElements": SIGNATURE}
_THREAD_GROUP = {"NumThreads": NUMBERS, "GroupSharedBytesUsed": U32}
VERTEX = _table("VSInfo", **_IN_AND_OUT, ViewIDOutputMask=BYTES)
PIXEL = _table("PSInfo", **_IN_AND_OUT)
HULL = _table(
    "HSInfo",
    **_IN_AND_OUT,
    SigPatchConstOutputElements=SIGNATURE,
    ViewIDOutputMask=BYTES,
    ViewIDPatchConstOutputMask=BYTES,
    InputToOutputMasks=BYTES,
    InputToPatchConstOutputMasks=BYTES,
    InputControlPointCount=U8,
    OutputControlPointCount=U8,
    TessellatorDomain=U8,
    TessellatorOutputPrimitive=U8,
)
DOMAIN = _table(
    "DSInfo",
    **_IN_AND_OUT,
    SigPatchConstInputElements=SIGNATURE,
    ViewIDOutputMask=BYTES,
    InputToOutputMasks=BYTES,
    PatchConstInputToOutputMasks=BYTES,
    InputControlPointCount=U8,
    TessellatorDomain=U8,
)
GEOMETRY = _table(
    "GSInfo",
    **_IN_AND_OUT,
    ViewIDOutputMask=BYTES,
    InputToOutputMasks=BYTES,
    InputPrimitive=U8,
    OutputTopology=U8,
    MaxVertexCount=U8,
    OutputStreamMask=U8,
)
COMPUTE = _table("CSInfo", **_THREAD_GROUP)
MESH = _table(
    "MSInfo",
    SigOutputElements=SIGNATURE,
    SigPrimOutputElements=SIGNATURE,
    ViewIDOutputMask=BYTES,
    ViewIDPrimOutputMask=BYTES,
    **_THREAD_GROUP,
    GroupSharedBytesDependentOnViewID=U32,
    PayloadSizeInBytes=U32,
    MaxOutputVertices=U16,
    MaxOutputPrimitives=U16,
    MeshOutputTopology=U8,
)
AMPLIFICATION = _table("ASInfo", **_THREAD_GROUP, PayloadSizeInBytes=U32)

_FUNCTION = Record(
    "RuntimeDataFunctionInfo",
    Name=STRING,
    UnmangledName=STRING,
    Resources=References(RESOURCES),
    FunctionDependencies=STRINGS,
    ShaderKind=enumerator(enums.SHADER_KIND),
    PayloadSizeInBytes=U32,
    AttributeSizeInBytes=U32,
    FeatureInfo1=flags(enums.LOW_FEATURES),
    FeatureInfo2=flags(enums.HIGH_FEATURES),
    ShaderStageFlag=flags(enums.STAGE_FLAGS),
    MinShaderTarget=Number(4, hexadecimal),
)
_SHADER_KIND_OFFSET = 16
FUNCTIONS = Table(
    "FunctionTable",
    _FUNCTION,
    Record(
        "RuntimeDataFunctionInfo2",
        **_FUNCTION.fields,
        MinimumExpectedWaveLaneCount=U8,
        MaximumExpectedWaveLaneCount=U8,
        ShaderFlags=flags(enums.SHADER_FLAGS, 2),
        stage=Union(
            _SHADER_KIND_OFFSET,
            enums.SHADER_KIND,
            Invalid=("RawShaderRef", U32),
            Node=("Node", NODES),
            Vertex=("VS", VERTEX),
            Pixel=("PS", PIXEL),
            Hull=("HS", HULL),
            Domain=("DS", DOMAIN),
            Geometry=("GS", GEOMETRY),
            Compute=("CS", COMPUTE),
            Mesh=("MS", MESH),
            Amplification=("AS", AMPLIFICATION),
        ),
    ),
)

PDB_LIBRARIES = _table("DxilPdbInfoLibrary", Name=STRING, Data=BYTES)
PDB_SOURCES = _table("DxilPdbInfoSource", Name=STRING, Content=STRING)
PDBS = _table(
    "DxilPdbInfo",
    Sources=References(PDB_SOURCES),
    Libraries=References(PDB_LIBRARIES),
    ArgPairs=STRINGS,
    Hash=BYTES,
    PdbName=STRING,
    CustomToolchainId=U32,
    CustomToolchainData=BYTES,
    WholeDxil=BYTES,
)


def _subobject(label: str, /, **fields: Field) -> tuple[str, Field]:
    return label, Record(f"{label}_t", **fields)


SUBOBJECTS = Table(
    "SubobjectTable",
    Record(
        "RuntimeDataSubobjectInfo",
        Kind=enumerator(enums.SUBOBJECT_KIND),
        Name=STRING,
        value=Union(
            0,
            enums.SUBOBJECT_KIND,
            StateObjectConfig=_subobject("StateObjectConfig", Flags=flags(enums.STATE_OBJECT_FLAGS)),
            GlobalRootSignature=_subobject("RootSignature", Data=BYTES),
            LocalRootSignature=_subobject("RootSignature", Data=BYTES),
            SubobjectToExportsAssociation=_subobject(
                "SubobjectToExportsAssociation", Subobject=STRING, Exports=STRINGS
            ),
            RaytracingShaderConfig=_subobject(
                "RaytracingShaderConfig", MaxPayloadSizeInBytes=U32, MaxAttributeSizeInBytes=U32
            ),
            RaytracingPipelineConfig=_subobject("RaytracingPipelineConfig", MaxTraceRecursionDepth=U32),
            RaytracingPipelineConfig1=_subobject(
                "RaytracingPipelineConfig1", MaxTraceRecursionDepth=U32, Flags=flags(enums.PIPELINE_FLAGS)
            ),
            HitGroup=_subobject(
                "HitGroup", Type=enumerator(enums.HIT_GROUP), AnyHit=STRING, ClosestHit=STRING, Intersection=STRING
            ),
        ),
    ),
)

STABLE_PARTS = {
    3: RESOURCES,
    4: FUNCTIONS,
    6: SUBOBJECTS,
    7: NODE_IDS,
    8: PORT_ATTRIBUTES,
    9: NODE_ATTRIBUTES,
    10: PORTS,
    11: NODES,
    0x10001: PDBS,
    0x10002: PDB_SOURCES,
    0x10003: PDB_LIBRARIES,
}
EXPERIMENTAL = (ELEMENTS, VERTEX, PIXEL, HULL, DOMAIN, GEOMETRY, COMPUTE, MESH, AMPLIFICATION)
"""Their parts are numbered in this order, after the stable ones."""

PRINTING_ORDER = (
    *(RESOURCES, FUNCTIONS, NODE_IDS, NODE_ATTRIBUTES, PORT_ATTRIBUTES, PORTS, NODES),
    *EXPERIMENTAL,
    *(PDB_LIBRARIES, PDB_SOURCES, PDBS, SUBOBJECTS),
)
