"""What the `dxc` fixture tells of a compile."""

import re
import sys
from pathlib import Path

import pytest
from served_dxc import Shell, demo_library

from pytest_dxil import dxbc
from pytest_dxil.errors import InputError
from pytest_dxil.extract.api import Binding, DescriptorRange, Diagnostic, Member, RootParameter, StaticSampler

pytestmark = pytest.mark.windows
needs_spirv_dis = pytest.mark.skipif(sys.platform == "win32", reason="Wine has no spirv-dis")
PS = ("-T", "ps_6_6")
PLAIN = "float main(float x : X) : SV_Target { return sin(x) * sin(x + 1); }"
ROOTED = '[RootSignature("CBV(b0)")] float main() : SV_Target { return g; }'
BOUND = {
    "Texture2D<float> r : register(t3, space2)": ("r[k]", ("Texture2D", "t", 3, 2, 1)),
    "Texture2DArray<float> r[4] : register(t1)": ("r[1][k.xyx]", ("Texture2DArray", "t", 1, 0, 4)),
    "Buffer<float> r[] : register(t0, space9)": ("r[k.x][0]", ("Buffer", "t", 0, 9, None)),
    "RWTexture3D<float> r : register(u7)": ("r[k.xyx]", ("RWTexture3D", "u", 7, 0, 1)),
    "StructuredBuffer<float> r": ("r[0]", ("StructuredBuffer", "t", 0, 0, 1)),
    "RWByteAddressBuffer r": ("r.Load(0)", ("RWByteAddressBuffer", "u", 0, 0, 1)),
    "cbuffer r : register(b2) { float g; }": ("g", ("cbuffer", "b", 2, 0, 1)),
    "Texture2D t; SamplerComparisonState r": ("t.SampleCmp(r, k, 0)", ("SamplerComparisonState", "s", 0, 0, 1)),
}


@pytest.fixture
def here(dxc, tmp_path, monkeypatch):
    monkeypatch.setattr(dxc, "_folder", lambda: tmp_path)
    return dxc


def returning(declarations, value):
    return f"{declarations};\nfloat main(uint2 k : K) : SV_Target {{ return {value}; }}"


@pytest.mark.parametrize("declaration", BOUND)
def test_binding(dxc, declaration):
    use, expected = BOUND[declaration]
    found = dxc.compile_source(returning(declaration, use), *PS).reflection.bindings["r"]
    assert (found.kind, found.register_type, found.register, found.space, found.count) == expected


def test_no_binding_is_lost_or_made_up(dxc):
    source = returning("Buffer<float> unused; namespace A { Buffer<float> b; } RWStructuredBuffer<float> b", "A::b[0]")
    bindings = dxc.compile_source(source.replace("return", "return ::b.IncrementCounter() +"), *PS).reflection.bindings
    assert [each.has_counter for each in bindings.values()] == [False, True]
    with pytest.raises(KeyError, match=r"unused is not there.*There are: b, .*b"):
        bindings["unused"]


MEMBERS = """float a; float3 b; float2 c[3]; float2x3 d; row_major float2x3 e; float16_t3 f; double g; bool h;
    Inner i[2]; uint2 j;"""
INNER = "struct Inner { float3 x; int16_t y; };"


def test_constant_buffer(dxc):
    source = returning(f"{INNER} cbuffer C {{ {MEMBERS} float late; }}", "a")
    layout = dxc.compile_source(source, *PS, "-enable-16bit-types").reflection.cbuffers["C"]
    members = layout.members
    assert [(each.offset, each.size) for each in members.values()] == [
        *((0, 4), (4, 12), (16, 40), (64, 40), (112, 28), (144, 6), (152, 8), (160, 4), (176, 30), (208, 8), (216, 4))
    ]
    assert members["e"] == Member(type="float2x3", offset=112, size=28, row_major=True)
    assert (members["i"].type, members["i"].elements, members["j"].type, layout.size) == ("Inner", 2, "uint2", 224)
    assert members["i"].members["y"] == Member(type="int16_t", offset=12, size=2)


def test_members_of_a_struct_lie_as_they_do_alone(dxc):
    declarations = (
        f"{INNER} struct S {{ {MEMBERS} }}; cbuffer C {{ {MEMBERS} }} ConstantBuffer<S> s; StructuredBuffer<S> t"
    )
    found = dxc.compile_source(returning(declarations, "a + s.a + t[0].a"), *PS, "-enable-16bit-types").reflection
    assert found.cbuffers["s"] == found.cbuffers["C"]
    packed = found.structured_buffers["t"]
    assert [each.size for each in packed.members.values()] == [4, 12, 24, 24, 24, 6, 8, 4, 32, 8]
    assert (packed.members["j"].offset, packed.size) == (140, 152)


def test_packoffset_and_bit_fields(dxc):
    declarations = (
        "struct B { uint low : 3; uint high : 9; }; cbuffer C { float p : packoffset(c2.y); B b : packoffset(c0); }"
    )
    members = dxc.compile_source(returning(declarations, "p"), *PS).reflection.cbuffers["C"].members
    assert (members["p"].offset, members["b"].members["high"].bits) == (36, (3, 9))


def test_signatures(dxc):
    source = """float3 main(float2 a : Uv1, float2 b : B, uint i : I, out float d : SV_Depth) : SV_Target2 {
        d = 0; return 0; }"""
    found = dxc.compile_source(source, *PS).reflection
    assert [(e.semantic, e.index, e.type, e.register, e.components) for e in (*found.inputs, *found.outputs)] == [
        ("UV", 1, "float2", 0, "xy"),
        ("B", 0, "float2", 0, "zw"),
        ("I", 0, "uint", 1, "x"),
        ("SV_TARGET", 2, "float3", 2, "xyz"),
        ("SV_DEPTH", 0, "float", None, "x"),
    ]
    assert (found.stage, found.thread_group_size, found.feature_flags, found.root_signature) == (
        "pixel",
        None,
        (),
        None,
    )


def test_thread_group_and_features(dxc):
    source = "RWStructuredBuffer<double> b; [numthreads(8, 4, 2)] void main() { b[0] = WaveActiveSum(b[1]); }"
    found = dxc.compile_source(source, "-T", "cs_6_0").reflection
    assert (found.stage, found.thread_group_size, found.feature_flags) == ("compute", (8, 4, 2), ("Doubles", "WaveOps"))


def test_root_signature(dxc):
    text = """RootFlags(DENY_HULL_SHADER_ROOT_ACCESS), RootConstants(num32BitConstants=3, b1, space=2),
        UAV(u0, flags=DATA_STATIC), DescriptorTable(SRV(t2, numDescriptors=unbounded, offset=5,
        flags=DESCRIPTORS_VOLATILE), visibility=SHADER_VISIBILITY_PIXEL), StaticSampler(s0), StaticSampler(s1,
        filter=FILTER_COMPARISON_MIN_MAG_MIP_LINEAR, addressV=TEXTURE_ADDRESS_BORDER, maxLOD=2.5,
        comparisonFunc=COMPARISON_GREATER, borderColor=STATIC_BORDER_COLOR_OPAQUE_BLACK)"""
    source = f'#define R "{" ".join(text.split())}"\n'
    found = dxc.compile_source(source, "-T", "rootsig_1_1", "-E", "R").reflection.root_signature
    assert (found.version, found.flags) == ("1.1", ("DENY_HULL_SHADER_ROOT_ACCESS",))
    table = DescriptorRange(kind="SRV", register=2, space=0, count=None, offset=5, flags=("DESCRIPTORS_VOLATILE",))
    assert found.parameters == (
        RootParameter(kind="RootConstants", register=1, space=2, constants=3),
        RootParameter(kind="UAV", register=0, space=0, flags=("DATA_STATIC",)),
        RootParameter(kind="DescriptorTable", visibility="PIXEL", ranges=(table,)),
    )
    assert found.static_samplers == (
        StaticSampler(register=0, space=0),
        StaticSampler(
            register=1,
            space=0,
            filter="COMPARISON_MIN_MAG_MIP_LINEAR",
            address=("WRAP", "BORDER", "WRAP"),
            max_lod=2.5,
            comparison="GREATER",
            border_color="OPAQUE_BLACK",
        ),
    )


def test_library(dxc):
    source = """RWBuffer<float> b; Buffer<float> c : register(t4);
        namespace N { export float f() { return c[0]; } } [shader("raygeneration")] void rays() { b[0] = 1; }"""
    found = dxc.compile_source(source, "-T", "lib_6_6").reflection
    assert {name: (each.stage, *each.bindings) for name, each in found.functions.items()} == {
        "N::f": ("library", "c"),
        "rays": ("raygeneration", "b"),
    }
    assert found.bindings["b"] == Binding(kind="RWBuffer", register_type="u", register=None, space=None)


def test_stripping_and_debug_information_change_no_answer(here):
    source = "float g; " + ROOTED
    plain = here.compile_source(source, *PS)
    other = here.compile_source(source, *PS, "-Zi", "-Qembed_debug", "-Qstrip_reflect", "-Qstrip_rootsignature")
    assert not {b"STAT", b"RTS0"} & set(dict(dxbc.split(other.binary)))
    assert plain.reflection.root_signature
    assert repr(other) == repr(plain)


def test_counts(dxc):
    compiled = dxc.compile_source(PLAIN, *PS)
    assert compiled.operations == {"LoadInput": 1, "Sin": 2, "StoreOutput": 1}
    assert (compiled.instruction_count, compiled.operations["Sample"]) == (7, 0)
    for misspelt in ("sample", "Sampel"):
        with pytest.raises(KeyError, match="The nearest are Sample"):
            compiled.operations[misspelt]


def test_labels_and_cases_are_no_instructions(dxc):
    body = "switch (n) { case 1: b[0] = 1; break; case 5: b[1] = b[2]; break; case 9: b[3] = 2; }"
    compiled = dxc.compile_source(
        f"RWBuffer<int> b; uint n; [numthreads(1, 1, 1)] void main() {{ {body} }}", "-Tcs_6_0"
    )
    assert "\n    i32 5, label" in compiled.text
    assert (compiled.instruction_count, compiled.operations["BufferStore"]) == (14, 3)


@pytest.mark.parametrize("name", ["reflection", "operations", "instruction_count"])
@pytest.mark.parametrize("option", ["-fcgl", "-P", "-Emissing"])
def test_no_dxil_is_no_empty_answer(dxc, name, option):
    with pytest.raises(InputError, match=r"make neither DXIL nor SPIR-V|did not compile"):
        getattr(dxc.compile_source(PLAIN, *PS, option, check=False), name)


@pytest.mark.parametrize("style", ["clang", "msvc", "vi"])
def test_warnings_and_errors(here, tmp_path, style):
    (tmp_path / "my inc").mkdir()
    (tmp_path / "my inc/a.h").write_text("\nfloat2 f(float3 v) { return v; } // x.h:1:1: error: quoted\n")
    source = '#include "a.h"\n\nfloat main() : SV_Target { return nothing; }'
    compiled = here.compile_source(source, *PS, "-I", tmp_path / "my inc", f"-fdiagnostics-format={style}", check=False)
    assert [(each.file, each.line, each.text) for each in compiled.warnings + compiled.errors] == [
        ("my inc/a.h", 2, "implicit truncation of vector type [-Wconversion]"),
        ("source.hlsl", 3, "use of undeclared identifier 'nothing'"),
    ]


def test_every_failure_has_an_error_and_signing_is_no_warning(dxc):
    assert dxc.compile_source(PLAIN, *PS).warnings == []
    (error,) = dxc.compile_source(PLAIN, "-T", "ps_6_0", "-enable-16bit-types", check=False).errors
    assert error == Diagnostic(text=error.text)
    assert "16bit" in error.text
    refused_by_the_validator = "RWBuffer<float> b;\nvoid main() { float unset; b[0] = unset; }"
    (error,) = dxc.compile_source(refused_by_the_validator, *PS, check=False).errors
    assert (error.file, error.line, error.text) == ("source.hlsl", 2, "Assignment of undefined values to UAV.")


def test_outputs_are_the_files_that_dxc_writes(here, tmp_path, demo_tools):
    outputs = {"-Fo": "o", "-Fre": "re", "-Frs": "rs", "-Fd": "pdb", "-Fc": "txt", "-Fh": "h", "-Fsh": "sh", "-Fe": "e"}
    (tmp_path / "a.hlsl").write_text("static float2 cut = float3(1, 2, 3); float g; " + ROOTED)
    words = [*PS, "-Zi", *(word for option, name in outputs.items() for word in (option, Path(name)))]
    compiled = here.compile(Path("a.hlsl"), *words)
    written = {name: (tmp_path / name).read_bytes() for name in outputs.values()}
    assert all(written.values())
    assert (written["o"], len(compiled.warnings), "@main()" in compiled.text) == (compiled.binary, 1, True)
    for name in written:
        (tmp_path / name).unlink()
    Shell(demo_tools, tmp_path).ok(f"dxc {' '.join(map(str, words))} a.hlsl")
    assert {name: (tmp_path / name).read_bytes() for name in written} == written


def test_output_that_cannot_be_written(here):
    with pytest.raises(InputError, match="absent"):
        here.compile_source(PLAIN, *PS, "-Fo", "absent/a.cso")


def test_preprocessing(here, tmp_path):
    assert "int x = 7;" in here.compile_source("int x = N;", "-P", "-DN=7").text
    assert list(tmp_path.iterdir()) == []
    here.compile_source("int x = N;", "-P", "-DN=8", "-Fi", tmp_path / "out.i")
    assert "int x = 8;" in (tmp_path / "out.i").read_text()
    assert "gone.h" in here.compile_source('#include "gone.h"', "-P", check=False).errors[0].text


def test_what_passes_print_is_in_the_text_and_in_no_count(dxc):
    compiled = dxc.compile_source(PLAIN, *PS, "-print-after-all")
    assert len(re.findall("IR Dump After", compiled.text)) > 20
    assert (compiled.operations["Sin"], compiled.warnings) == (2, [])
    assert "IR Dump" not in dxc.compile_source(PLAIN, *PS).text


@pytest.mark.parametrize(("option", "cause"), [("-dumpbin", "not an option of a compile"), (3, "a string or a path")])
def test_refused_option(dxc, option, cause):
    with pytest.raises(InputError, match=cause):
        dxc.compile_source(PLAIN, *PS, option)


def test_options_in_one_string_get_a_hint(dxc):
    with pytest.raises(InputError, match="an argument of its own, not '-T ps_6_0 -O1'"):
        dxc.compile_source(PLAIN, "-T ps_6_0 -O1")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_as_an_editor_saves_it(here, tmp_path, encoding):
    (tmp_path / "my é.hlsl").write_bytes(f"// é\r\n{PLAIN}".encode(encoding))
    if encoding == "utf-16" and sys.platform != "win32":
        with pytest.raises(InputError, match=r"my é\.hlsl: the file is UTF-16"):
            here.compile("my é.hlsl", *PS)
    else:
        assert here.compile("my é.hlsl", *PS).operations["Sin"] == 2


def test_fault_names_the_shader(here):
    with pytest.raises(InputError, match=r"source\.hlsl: /Fd specified, but no Debug Info"):
        here.compile_source(PLAIN, *PS, "-Fd", "a.pdb")


def test_two_libraries(here, tmp_path):
    """The second is the first with another word in a message."""
    name = Path(demo_library()).name
    (tmp_path / name).write_bytes(Path(demo_library()).read_bytes().replace(b"use of undecl", b"USE of undecl"))
    other = here.using(name)
    source = "float main() : SV_Target { return nothing; }"
    texts = [each.compile_source(source, *PS, check=False).errors[0].text[:3] for each in (here, other, here)]
    assert (texts, other.version) == (["use", "USE", "use"], here.using("demo").version)
    with pytest.raises(InputError, match=r"absent\.so: the DXC library \(named by the test\) is not a file"):
        here.using("absent.so")


def test_repr_is_what_users_have_in_snapshots(dxc):
    assert (
        repr(dxc.compile_source("float g; " + ROOTED, "-T", "ps_6_0"))
        == """\
Compiled(
  ok=True,
  errors=[],
  warnings=[],
  instruction_count=5,
  operations={
    'CBufferLoadLegacy': 1,
    'CreateHandle': 1,
    'StoreOutput': 1,
  },
  reflection=Reflection(
    stage='pixel',
    bindings={
      '$Globals': Binding(kind='cbuffer', register_type='b', register=0, space=0),
    },
    cbuffers={
      '$Globals': Layout(
        size=16,
        members={
          'g': Member(type='float', offset=0, size=4),
        },
      ),
    },
    outputs=(
      SignatureElement(semantic='SV_TARGET', index=0, type='float', register=0, components='x'),
    ),
    root_signature=RootSignature(
      version='1.1',
      parameters=(
        RootParameter(kind='CBV', register=0, space=0),
      ),
    ),
  ),
)"""
    )


VULKAN = """
struct Lamp { float3 toward; float4x3 turn; row_major float2x4 skew; uint ids[3]; };
cbuffer Scene : register(b1, space2) { float4 tint; Lamp lamp; };
struct Push { int frame; };
[[vk::push_constant]] Push push;
[[vk::binding(7, 3)]] Texture2DArray layers;
RWTexture3D<float> volumes[];
AppendStructuredBuffer<Lamp> lit;
[numthreads(8, 4, 1)] void main(uint3 id : SV_DispatchThreadID) {
  lit.Append(lamp);
  volumes[push.frame][id] = sin(layers[id].x) * tint.x;
}"""


@needs_spirv_dis
def test_spirv_has_bindings_layouts_and_counts(dxc):
    compiled = dxc.compile_source(VULKAN, "-T", "cs_6_0", "-spirv")
    found = compiled.reflection
    assert {name: (each.kind, each.register, each.space, each.count) for name, each in found.bindings.items()} == {
        "Scene": ("cbuffer", 1, 2, 1),
        "push": ("push_constant", None, None, 1),
        "layers": ("Texture2DArray", 7, 3, 1),
        "volumes": ("RWTexture3D", 0, 0, None),
        "lit": ("AppendStructuredBuffer", 1, 0, 1),
        "counter.var.lit": ("counter", 2, 0, 1),
    }
    assert (found.stage, found.thread_group_size, found.structured_buffers["lit"].size) == ("compute", (8, 4, 1), 112)
    assert [(each.semantic, each.type) for each in found.inputs] == [("GlobalInvocationId", "uint3")]
    assert (compiled.operations["Sin"], compiled.operations["OpImageWrite"], compiled.operations["Cos"]) == (1, 1, 0)
    assert compiled.instruction_count == compiled.operations.total()
    with pytest.raises(KeyError, match="The nearest are OpImageWrite"):
        compiled.operations["OpImageWrit"]


@needs_spirv_dis
def test_spirv_with_directxs_layout_has_the_members_that_dxil_has(dxc):
    vulkan = dxc.compile_source(VULKAN, "-T", "cs_6_0", "-spirv", "-fvk-use-dx-layout").reflection
    directx = dxc.compile_source(VULKAN.replace("volumes[]", "volumes[2]"), "-T", "cs_6_0").reflection
    assert vulkan.cbuffers["Scene"].members == directx.cbuffers["Scene"].members
    assert vulkan.structured_buffers["lit"] == directx.structured_buffers["lit"]


@pytest.mark.parametrize("option", [pytest.param("-spirv", marks=needs_spirv_dis), "-fcgl", "-P"])
@pytest.mark.parametrize(("old", "new"), [("(7, 3)]] Texture2DArray", "(6, 3)]] Texture3D"), ("sin", "cos")])
def test_no_snapshot_is_the_same_for_another_shader(dxc, option, old, new):
    sources = (VULKAN, VULKAN, VULKAN.replace(old, new))
    first, again, second = (repr(dxc.compile_source(source, "-T", "cs_6_0", option)) for source in sources)
    assert first == again != second
