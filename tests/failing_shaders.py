"""Shaders on which DXC v1.8.2405 fails, each in its own way."""

CRASH = """\
// RUN: %dxc -T cs_6_0 %s
groupshared float2 pair;
[numthreads(1, 1, 1)] void main() { int lane = -1; pair[lane] = 1; }
"""
CRASHING_PASS = "dxil-fix-array-init"

# DXC v1.9.2602, which the tests have on Windows, mended that one. It fails an assumption in `dxilgen` on this.
LATER_CRASH = """\
// RUN: %dxc -T cs_6_9 %s
RWByteAddressBuffer bytes;
[numthreads(1, 1, 1)] void main(uint i : SV_GroupIndex) { bytes.Store<min16int>(0, (min16int)i); }
"""

FRONT_END_CRASH = """\
// RUN: %dxc -T cs_6_0 %s
struct Nest { Nest inner[2]; };
static Nest nest = (Nest)0;
[numthreads(1, 1, 1)] void main() {}
"""

UNDEFINED_STORE = """\
// RUN: %dxc -T cs_6_0 %s
RWBuffer<float> result;
[numthreads(1, 1, 1)] void main(uint i : SV_GroupIndex) { float unset; result[i] = unset; }
"""

BAD_SIGNATURE = """\
// RUN: %dxc -T ps_6_0 %s
struct Targets { float4 colours[3] : SV_Target6; };
Targets main() { return (Targets)0; }
"""

SLOW_UNROLL = """\
// RUN: %dxc -T ps_6_0 %s
float main(float x : X) : SV_Target {
  [unroll] for (int i = 0; i < 1000; ++i)
    [unroll] for (int j = 0; j < 1000; ++j)
      [unroll] for (int k = 0; k < 1000; ++k) x = sin(x);
  return x;
}
"""


def long_shader(functions):
    """About five lines for each function."""
    steps = "".join(
        f"float4 step{n}(float4 c, float2 uv) {{\n"
        f"  float4 t = image.Sample(smooth, uv * {n + 2});\n"
        f"  if (t.a > gain) c = lerp(c, t, {n}.5);\n"
        f"  return c - t * gain;\n}}\n"
        for n in range(functions)
    )
    calls = "".join(f"  c = step{n}(c, uv);\n" for n in range(functions))
    return (
        "// RUN: %dxc -T ps_6_0 %s\nTexture2D<float4> image;\nSamplerState smooth;\nfloat gain;\n"
        f"{steps}float4 main(float2 uv : UV) : SV_Target {{\n  float4 c = 0;\n{calls}  return c;\n}}\n"
    )


def long_crash():
    """Eighty lines, of which one statement crashes `CRASHING_PASS`."""
    head, _, calls = (
        long_shader(12).replace("Sample(smooth,", "SampleLevel(smooth, 0, gain + 0 *").partition("float4 main")
    )
    return (
        head.replace("ps_6_0", "cs_6_0").replace("0 * uv", "uv.x")
        + "groupshared float2 pair;\nRWBuffer<float4> result;\n"
        + "[numthreads(4, 1, 1)] void main(uint2 id : SV_DispatchThreadID) {\n"
        + "  int lane = -1;\n  pair[lane] = 1;\n  float2 uv = id;\n"
        + calls.partition("\n")[2].replace("return c", "result[id.x] = c")
    )


# For LLVM: no instruction of x86 stands for this intrinsic.
UNSELECTABLE = """\
declare void @llvm.amdgcn.s.barrier()
define i32 @fine(i32 %a, i32 %b) {
  %c = mul i32 %a, %b
  ret i32 %c
}
define i32 @barrier(i32 %a) {
  %b = add i32 %a, 3
  call void @llvm.amdgcn.s.barrier()
  %c = call i32 @fine(i32 %b, i32 %a)
  ret i32 %c
}
"""

# simplifycfg makes a table of each switch. That of the second fits in an i8, which DXIL does not allow.
NARROW_TABLE = """\
// RUN: %dxc -T cs_6_0 %s
RWBuffer<uint> out1;
bool wide(uint k) { switch (k) { case 0: case 9: case 31: return true; } return false; }
bool narrow(uint k) { switch (k) { case 0: case 2: case 7: return true; } return false; }
[numthreads(64, 1, 1)] void main(uint i : SV_GroupIndex) { out1[0] = wide(i); out1[1] = narrow(out1[2]); }
"""

# scalarrepl-param-hlsl leaves a use of a value that it has deleted, on which dxilgen crashes.
DANGLING_USE = """\
// RUN: %dxc -T vs_6_0 %s
cbuffer Rows { float4 rows[2]; };
float main() : OUT { static const float flat[8] = (float[8])rows; return flat[3]; }
"""
