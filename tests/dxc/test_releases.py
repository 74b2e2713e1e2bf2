"""What differs between DXC's releases. The demo's library is the oldest that we follow, so later ones are imitated."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_dxil.dxc import own_options
from pytest_dxil.dxc.commands import dxc_options
from pytest_dxil.dxc.commands.run import Invocation, ServedRun, Unserved
from pytest_dxil.dxc.options import CORE, DRIVER, FLAG, SEPARATE, SPECS, Options, Spec
from pytest_dxil.dxc.printers.psv import print_psv
from pytest_dxil.errors import InputError

STAGES = Path(__file__).parent / "printer_samples/stages.hlsl"


def test_our_table_holds_every_option_of_the_library(demo_tools):
    own = demo_tools.session(None).call(own_options.specs)
    assert len(own) > 250
    for spelling, spec in own.items():
        if spec.readers:
            ours = SPECS[spelling]
            assert ours._replace(readers=ours.readers & CORE) == spec._replace(readers=spec.readers & CORE)


@pytest.mark.parametrize("option", ["-Po", "-metal", "-verbose", "-v"])
def test_option_of_a_later_release_is_unknown_to_this_one(shell, option):
    outcome = shell(f"dxc -T ps_6_0 a.hlsl {option}")
    assert (outcome.exit_code, outcome.stderr) == (1, f"dxc failed : Unknown argument: '{option}'\n".encode())


@pytest.fixture
def later(monkeypatch):
    """A run on a library that has two options more than any release."""
    more = {"-fresh": Spec("fresh", SEPARATE, CORE, 1), "-loud": Spec("loud", FLAG, DRIVER, 1)}
    monkeypatch.setattr(own_options, "specs", lambda library: SPECS | more)
    library = SimpleNamespace(has_option=lambda option: True)
    return ServedRun(library, Invocation("dxc", ("dxc",), external_validator=True))


def test_new_option_of_the_compiler_reaches_the_library(later):
    options = dxc_options.read(later, ["a.hlsl", "-fresh", "7", "-v", "-stale"])
    assert (options.core_arguments, options.input, options.unknown) == (["-fresh", "7"], "a.hlsl", ["-stale"])
    assert options.has("verbose")


def test_new_option_of_the_executable_is_not_guessed_at(later):
    with pytest.raises(Unserved, match="the option -loud"):
        dxc_options.read(later, ["a.hlsl", "-loud"])


def test_external_validator_is_not_left_out_unseen(later):
    with pytest.raises(Unserved, match="DXC_DXIL_DLL_PATH"):
        dxc_options.refuse_external_validator(later)


@pytest.mark.parametrize(
    ("words", "paths"),
    [
        ("a.hlsl -Po out.i", ("a.hlsl", "out.i")),
        ("-Po out.i a.hlsl", ("a.hlsl", "out.i")),
        ("-P out.i a.hlsl", ("a.hlsl", "a.i")),
        ("a.hlsl -Po -Fi b.i", ("a.hlsl", "b.i")),
    ],
)
def test_only_po_takes_a_file_where_there_is_one(later, words, paths):
    assert dxc_options.preprocess_paths(later, Options(words.split())) == paths


def test_hash(shell):
    shell.ok("dxc -T ps_6_0 a.hlsl -Fo a.cso")
    unsigned = shell.read("a.cso")
    shell.write("a.cso", unsigned[:4] + bytes(range(16)) + unsigned[20:])
    assert shell.ok("dxa -dumphash a.cso") == b"Validation hash: 0x000102030405060708090a0b0c0d0e0f"
    assert shell.ok("dxa -dumphash a.hlsl") == b"Invalid input file, use binary DxilContainer."


def test_psv_of_a_pixel_shader(shell):
    source = "Buffer<float> b : register(t3, space2);"
    shell.write("p.hlsl", source + "float main(float2 a : A1, uint v : SV_ViewID) : SV_Target { return a.y * b[v]; }")
    shell.ok("dxc -T ps_6_1 p.hlsl -Fo p.cso")
    text = shell.ok("dxa -dumppsv p.cso").decode()
    assert text.startswith("DxilPipelineStateValidation:\nPSVRuntimeInfo:\n Pixel Shader\n DepthOutput=0\n")
    assert " EntryFunctionName: main\nResourceCount : 1\n PSVResourceBindInfo:\n  Space: 2\n  LowerBound: 3\n" in text
    assert "  ResType: SRVTyped\n  ResKind: TypedBuffer\n  ResFlags: None\n" in text
    assert "  SemanticName: A\n  SemanticIndex: 1 \n  IsAllocated: 1\n  StartRow: 0\n  StartCol: 0\n" in text
    assert "\n   ViewID influencing Outputs[0] : 0 \n" in text
    assert "  Inputs[0] influencing Outputs[0] :  None\n  Inputs[1] influencing Outputs[0] : 0 \n" in text


@pytest.mark.parametrize(
    ("stage", "fact"),
    [
        ("hull", b"Inputs contributing to computation of PatchConstantOutputs:"),
        ("domain", b"PatchConstantInputs contributing to computation of Outputs:"),
        ("geometry", b"bitmasks for stream 3:\n"),
        ("mesh", b" Mesh Shader\n MeshOutputTopology="),
    ],
)
def test_psv_is_read_to_its_last_byte(shell, stage, fact):
    shell.ok(f"dxc -T {stage[0]}s_6_6 -E {stage} {STAGES.as_posix()} -Fo s.cso")
    shell.ok("dxa -extractpart=PSV0 s.cso -o part")
    part = shell.read("part")
    assert fact in print_psv(part)
    for size in range(len(part)):
        with pytest.raises(InputError, match="cut short"):
            print_psv(part[:size])


def test_psv_version_4_has_the_shared_memory():
    info = bytes(24) + b"\x05".ljust(12, b"\0") + b"".join(n.to_bytes(4, "little") for n in (8, 4, 1, 0, 640))
    text = print_psv(len(info).to_bytes(4, "little") + info + bytes(12))
    assert b" Compute Shader\n NumThreads=(8,4,1)\n NumBytesGroupSharedMemory: 640\n WaveSize=0\n" in text


def test_library_has_no_psv(shell):
    shell.ok("dxc -T lib_6_3 a.hlsl -Fo a.cso")
    assert shell.ok("dxa -dumppsv a.cso") == b"cannot find PSV part"
