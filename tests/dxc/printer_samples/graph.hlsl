// Nodes and subobjects.
struct Work { uint2 grid : SV_DispatchGrid; float weight; };

[Shader("node")] [NodeLaunch("broadcasting")] [NodeIsProgramEntry] [NodeMaxDispatchGrid(4, 2, 1)] [NumThreads(8, 1, 1)]
[NodeID("first", 1)] [NodeLocalRootArgumentsTableIndex(3)]
void spread(DispatchNodeInputRecord<Work> input,
            [MaxRecords(5)] [NodeID("next")] NodeOutput<Work> next,
            [MaxRecordsSharedWith(next)] [AllowSparseNodes] [NodeArraySize(9)] EmptyNodeOutputArray rest) {}

[Shader("node")] [NodeLaunch("broadcasting")] [NodeDispatchGrid(2, 1, 1)] [NumThreads(1, 1, 1)]
[NodeShareInputOf("first", 1)] [NodeMaxRecursionDepth(2)]
void share() {}

float elsewhere();
export float calls_elsewhere() { return elsewhere(); }

StateObjectConfig config = {STATE_OBJECT_FLAGS_ALLOW_LOCAL_DEPENDENCIES_ON_EXTERNAL_DEFINITONS};
GlobalRootSignature global_root = {"CBV(b0)"};
LocalRootSignature local_root = {"UAV(u1)"};
SubobjectToExportsAssociation association = {"local_root", "one;two"};
RaytracingShaderConfig sizes = {16, 8};
RaytracingPipelineConfig depth = {3};
RaytracingPipelineConfig1 flagged_depth = {4, RAYTRACING_PIPELINE_FLAG_SKIP_TRIANGLES};
ProceduralPrimitiveHitGroup hits = {"any", "closest", "intersect"};
