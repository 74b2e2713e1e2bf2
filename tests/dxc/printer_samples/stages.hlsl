// One entry point of each classic stage.
struct Corner { float4 position : SV_Position; };
struct Edges { float edge[3] : SV_TessFactor; float inside : SV_InsideTessFactor; };
struct Face { uint id : SV_PrimitiveID; };
struct Tint { float3 colour; int count[2]; };

cbuffer Frame : register(b1, space2) { row_major float2x3 turn; Tint tint; min16float unused; };
Texture2D<float4> picture : register(t3);
SamplerComparisonState shadow : register(s1);
RWStructuredBuffer<uint> total : register(u0);

[shader("vertex")] Corner vertex(float4 position : POSITION) { Corner c = {position}; return c; }

[shader("pixel")] float4 pixel(Corner c, min16float2 uv : TEXCOORD3) : SV_Target1 {
  total.IncrementCounter();
  return picture.SampleCmp(shadow, uv, tint.colour.x) * turn._12;
}

Edges constants() { return (Edges)1; }
[shader("hull")] [domain("tri")] [partitioning("pow2")] [outputtopology("triangle_cw")]
[outputcontrolpoints(3)] [patchconstantfunc("constants")]
Corner hull(InputPatch<Corner, 4> patch) { return patch[1]; }

[shader("domain")] [domain("tri")]
Corner domain(Edges e, const OutputPatch<Corner, 3> patch) { Corner c = {patch[0].position * e.inside}; return c; }

[shader("geometry")] [maxvertexcount(5)] [instance(2)]
void geometry(lineadj Corner c[4], inout TriangleStream<Corner> stream) { stream.Append(c[2]); }

[shader("compute")] [numthreads(8, 4, 1)] void compute() { total[0] = WaveGetLaneCount(); }

[shader("mesh")] [numthreads(2, 1, 1)] [outputtopology("line")]
void mesh(out vertices Corner c[6], out primitives Face f[3], out indices uint2 ends[3]) {
  SetMeshOutputCounts(6, 3);
  c[0] = (Corner)1; f[0].id = 7; ends[0] = 1;
}

[shader("amplification")] [numthreads(1, 1, 1)] void amplification() { Face f = {1}; DispatchMesh(1, 1, 1, f); }
