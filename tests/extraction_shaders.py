"""Small shaders for the tests of extraction."""

PLAIN = """\
// RUN: %dxc -T ps_6_0 %s | FileCheck %s
// CHECK: @main
float main(float level : LEVEL) : SV_Target { return saturate(level); }
"""

BRANCH = """\
// RUN: %dxc -T ps_6_0 %s | FileCheck %s
Texture2D<float4> image;
SamplerState linear_clamp;
float gain;
float3 brighter(float3 colour) { return colour * gain; }
float4 main(float2 uv : UV) : SV_Target {
  float4 colour = image.Sample(linear_clamp, uv);
  if (colour.a > 0.5)
    colour.rgb = brighter(colour.rgb);
  [unroll] for (int i = 0; i < 2; ++i)
    colour.a *= colour.a;
  return colour;
  colour = 0;
}
"""

ALIASING = """\
// RUN: %dxc -T cs_6_0 %s
RWBuffer<float> result;
groupshared float first[8], second[8];
[numthreads(8, 1, 1)] void main(uint index : SV_GroupIndex) {
  first[index] = 1.5;
  second[index] = 2.5;
  if (index > 3) result[index] = first[index];
}
"""

HALVES = """\
RWStructuredBuffer<half2> pairs;
cbuffer Scales { half low; half high; };
[numthreads(1, 1, 1)] void main(uint i : SV_GroupIndex) { pairs[i] *= half2(low, high); }
"""

LIBRARY = "// RUN: %dxc -T lib_6_3 %s\nRWBuffer<uint> counts;\n" + "".join(
    f'[shader("compute")] [numthreads({n}, 1, 1)] void entry{n}() {{ counts[{n}] = {n}; }}\n' for n in range(1, 9)
)

SUBOBJECTS = """\
// RUN: %dxc -T lib_6_3 %s
GlobalRootSignature bindings = { "DescriptorTable(UAV(u0))" };
RaytracingPipelineConfig depth = { 3 };
RWBuffer<uint> counts;
[shader("raygeneration")] void start() { counts[0] = 1; }
"""

WAVE_SIZE = """\
// RUN: %dxc -T cs_6_6 %s
RWBuffer<uint> counts;
[WaveSize(32)] [numthreads(1, 1, 1)] void main() { counts[0] = 1; }
"""

ENDLESS_UNROLL = """\
// RUN: %dxc -T ps_6_0 %s
float main(float x : X, int n : N) : SV_Target {
  [unroll] for (int i = 0; i < n; ++i) x *= x;
  return x;
}
"""
