#define ROOT "RootFlags(ALLOW_INPUT_ASSEMBLER_INPUT_LAYOUT | DENY_HULL_SHADER_ROOT_ACCESS)," \
  "CBV(b1, space=2), SRV(t9, visibility=SHADER_VISIBILITY_MESH), UAV(u7), RootConstants(num32BitConstants=3, b4)," \
  "DescriptorTable(SRV(t0, numDescriptors=4), CBV(b8), UAV(u1, space=5, numDescriptors=unbounded)," \
  "  visibility=SHADER_VISIBILITY_PIXEL), DescriptorTable(Sampler(s0))," \
  "StaticSampler(s2, space=1, visibility=SHADER_VISIBILITY_VERTEX)"

[RootSignature(ROOT)] void main() {}
