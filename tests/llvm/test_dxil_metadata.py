import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from served_opt import real_opt

from pytest_dxil.llvm import DxilMetadata, Entry, LlvmError

STAGE_NAMES = """pixel vertex geometry hull domain compute library raygeneration intersection anyhit closesthit miss
    callable mesh amplification rootsignature node computer Pixel"""
STAGES = st.sampled_from(STAGE_NAMES.split())
MODELS = st.sampled_from(
    ["", "6", "6.x", "5.1", "7.2", "6.06", "6.3.1", "6.3.1.4", "6.2a", "6.", *(f"6.{n}" for n in range(10))]
)
NUMBERS = st.sampled_from([0, 1, 8, 1024])


@st.composite
def modules(draw):
    architecture = draw(st.sampled_from(["dxil", "dxil", "dxilv1.0", "dxilv1.5", "dxilv1.9"]))
    stage = draw(st.just("") | STAGES.map("-{}".format))
    lines = [f'target triple = "{architecture}-{draw(st.sampled_from(["pc", ""]))}-shadermodel{draw(MODELS)}{stage}"']
    for name in draw(st.lists(st.sampled_from(["main", "a b", "é", r"\FF", r"\01?f@@YAXXZ"]), unique=True)):
        shader = draw(st.just("") | STAGES.map('"hlsl.shader"="{}"'.format) | st.just('"hlsl.shader"'))
        threads = draw(st.just("") | st.builds('"hlsl.numthreads"="{},{},{}"'.format, NUMBERS, NUMBERS, NUMBERS))
        form = draw(st.sampled_from(['declare void @"{}"() {} {}', 'define void @"{}"() {} {} {{ ret void }}']))
        lines.append(form.format(name, shader, threads))
    for index in range(draw(st.integers(0, 2))):
        lines += [f"!dx.valver = !{{!{index}}}", f"!{index} = !{{i32 {draw(NUMBERS)}, i32 {draw(NUMBERS)}}}"]
    return "\n".join(lines)


def assert_prints_as_opt(opt, ir):
    arguments = ("-disable-output", "-passes=print<dxil-metadata>")
    printed = real_opt(*arguments, stdin=ir).stderr
    assert opt(*arguments, stdin=ir).stderr == printed[printed.index(b"Shader Model") :]


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(modules())
def test_the_text_is_opts(shared_opt, ir):
    assert_prints_as_opt(shared_opt, ir)


def test_the_typed_value(llvm):
    ir = 'declare void @main() "hlsl.shader"="mesh" "hlsl.numthreads"="4,2,1"\n!dx.valver = !{!0}\n!0 = !{i32 1, i32 8}'
    module = llvm.parse(ir, triple="dxil-pc-shadermodel6.7-library")
    expected = DxilMetadata((6, 7), (1, 7), "library", (1, 8), (Entry("main", "mesh", (4, 2, 1)),))
    assert DxilMetadata.of(module) == llvm.analyze(module, "dxil-metadata") == expected


@pytest.mark.parametrize(
    ("ir", "message"),
    [
        ("!dx.valver = !{!0}\n!0 = !{i32 1}", r"!dx.valver is malformed: !\{i32 1\}"),
        ('!dx.valver = !{!0}\n!0 = !{!"1", null}', "!dx.valver is malformed"),
        ("!dx.shaderModel = !{!0}\n!0 = !{}", "!dx.shaderModel is malformed"),
        ('declare void @f() "hlsl.shader"="mesh" "hlsl.numthreads"="4,2"', 'of @f must be like "8,4,1", not "4,2"'),
    ],
)
def test_malformed_metadata_is_named(llvm, ir, message):
    with pytest.raises(LlvmError, match=f"<string>: .*{message}"):
        llvm.analyze(ir, "dxil-metadata")


COMPUTE = "RWBuffer<int> b; [numthreads(8, 4, 2)] void main(uint i : SV_GroupIndex) { b[i] = 1; }"
MESH = """struct V { float4 p : SV_Position; };
[numthreads(3, 2, 1)] [outputtopology("triangle")] void main(out vertices V v[3], out indices uint3 t[1]) {
  SetMeshOutputCounts(1, 1); v[0].p = 0; t[0] = 0;
}"""
AMPLIFICATION = "struct P { int i; }; [numthreads(5, 1, 1)] void main() { P p = {1}; DispatchMesh(1, 1, 1, p); }"
LIBRARY = """[shader("compute")] [numthreads(2, 2, 1)] void work() {}
[shader("raygeneration")] void rays() {}
export int helper() { return 1; }"""
SHADERS = {
    "pixel": ("float4 main() : SV_Target { return 1; }", "ps_6_0", [Entry("main", "pixel")]),
    "compute": (COMPUTE, "cs_6_6", [Entry("main", "compute", (8, 4, 2))]),
    "mesh": (MESH, "ms_6_5", [Entry("main", "mesh", (3, 2, 1))]),
    "amplification": (AMPLIFICATION, "as_6_5", [Entry("main", "amplification", (5, 1, 1))]),
    "library": (LIBRARY, "lib_6_3", [Entry("\x01?rays@@YAXXZ", "raygeneration"), Entry("work", "compute", (2, 2, 1))]),
}


@pytest.mark.parametrize("stage", SHADERS)
def test_what_dxc_made(llvm, dxc, stage):
    source, profile, entries = SHADERS[stage]
    compiled = dxc.compile_source(source, "-T", profile)
    minor = int(profile[-1])
    expected = DxilMetadata((6, minor), (1, minor), stage, (1, 8), tuple(entries))
    assert DxilMetadata.of(llvm.parse(compiled.binary)) == DxilMetadata.of(llvm.parse(compiled.text)) == expected


def test_dxcs_debug_information_needs_the_container(llvm, dxc):
    compiled = dxc.compile_source(COMPUTE, "-T", "cs_6_0", "-Zi", "-Qembed_debug")
    assert "-i8:8-" in str(llvm.parse(compiled.binary))
    with pytest.raises(LlvmError, match="give the container"):
        llvm.parse(compiled.text)


def test_the_printer_ignores_dxcs_metadata_as_opt_does(opt, dxc):
    assert_prints_as_opt(opt, dxc.compile_source(COMPUTE, "-T", "cs_6_2", "-enable-16bit-types").text)
