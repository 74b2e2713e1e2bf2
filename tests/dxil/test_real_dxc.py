"""The shipped data against what the demo's library does."""

import contextlib
import re
from types import SimpleNamespace

import pytest
from dxil_agreement import calls_in, disagreement

from pytest_dxil.dxc import locate
from pytest_dxil.dxc.session import Session
from pytest_dxil.dxil import load
from pytest_dxil.features.coverage.feature import Coverage
from pytest_dxil.run.suite.harness.runner import run_file

PIXEL = """
Texture2D<float4> picture; SamplerState linearly; RWByteAddressBuffer bytes; double scale;
float4 main(float2 at : AT, half h : H, uint n : N) : SV_Target {
  uint before; bytes.InterlockedAdd(0, n, before);
  bytes.Store<uint64_t>(8, WaveActiveSum((uint64_t)n));
  if (isnan(h)) discard;
  return picture.Sample(linearly, at) + sin(h) + ddx(at.x) + dot(at, at) + (float)fma(scale, scale, scale)
    + unpack_u8u32(n) + countbits(before) + QuadAny(n > 2);
}"""
LIBRARY = """
struct [raypayload] Payload { float4 colour : read(caller, miss) : write(caller, miss); };
RaytracingAccelerationStructure scene; RWTexture2D<float4> target;
[shader("raygeneration")] void start() {
  RayDesc ray = {0, 0, 0, 0, 0, 0, 1, 9}, other = {1, 0, 0, 0, 0, 0, 1, 9}; Payload payload = (Payload)0;
  TraceRay(scene, 0, 255, 0, 1, 0, ray, payload);
  RayQuery<0> query; query.TraceRayInline(scene, 0, 255, other);
  target[DispatchRaysIndex().xy] = payload.colour + query.Proceed();
}
struct Job { uint size; };
[shader("node")] [NodeLaunch("broadcasting")] [NodeDispatchGrid(1, 1, 1)] [NumThreads(1, 1, 1)]
void work(DispatchNodeInputRecord<Job> job, [MaxRecords(1)] NodeOutput<Job> next) {
  ThreadNodeOutputRecords<Job> made = next.GetThreadNodeOutputRecords(1);
  made.Get().size = job.Get().size; made.OutputComplete();
}"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("shaders") / "shader.hlsl"

    def run(options, source):
        path.write_text(f"// RUN: %dxc {options} %s\n{source}")
        return run_file(str(path), session)

    with contextlib.closing(Session(locate.choose(None, executable=None))) as session:
        yield run


@pytest.mark.parametrize(("options", "source"), [("-T ps_6_7 -enable-16bit-types", PIXEL), ("-T lib_6_8", LIBRARY)])
def test_calls_agree(compiled, options, source):
    calls = list(calls_in(compiled(options, source).steps[0].stdout.decode()))
    assert len({arguments[0] for _, _, arguments in calls}) >= 12
    assert [(call, fault) for call in calls if (fault := disagreement(load(), *call))] == []


WRONG = {
    "opcode": "float @dx.op.unary.f32(i32 999, float %1)",
    "class": "float @dx.op.binary.f32(i32 13, float %1)",
    "overload": "double @dx.op.unary.f64(i32 13, double %1)",
    "operand count": "float @dx.op.unary.f32(i32 13, float %1, float %1)",
    "type of value": "float @dx.op.unary.f32(i32 13, half %1)",
}


@pytest.mark.parametrize("fault", WRONG)
def test_the_comparison_can_fail(fault):
    assert [disagreement(load(), *call) for call in calls_in(f"  %2 = call {WRONG[fault]}")] == [fault]


def test_intrinsic_opcodes_are_those_of_high_level_ir(compiled):
    ir = compiled("-T ps_6_7 -enable-16bit-types -fcgl", PIXEL).steps[0].stdout.decode()
    opcodes = {int(number) for number in re.findall(r'@"dx\.hl\.op\.[^"]*"\(i32 (\d+)', ir)}
    names = {each.name for each in load().intrinsics if {each.opcode, each.unsigned_opcode} & opcodes}
    used = "InterlockedAdd Store WaveActiveSum isnan Sample sin ddx dot fma unpack_u8u32 countbits QuadAny"
    assert names - {"clip"} == set(used.split())


def test_coverage_hears_the_real_validator(compiled):
    transcript = compiled("-T ps_6_0", "float main(float x : X) : SV_Target { while (true) x += 1; return x; }")
    assert "Loop must have break." in Coverage(None).observe(SimpleNamespace(name="t"), transcript).messages
