import extraction_shaders as shaders
import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.extract.api import Dxc, InexactResume


@pytest.fixture
def dxc(compiler, tmp_path):
    (tmp_path / "a.hlsl").write_text(shaders.BRANCH)
    return Dxc(lambda library: compiler.session, lambda: tmp_path)


def test_a_pause_splits_the_pipeline_and_resumes(dxc):
    paused = dxc.pause_before("a.hlsl", "simplifycfg", "-T", "ps_6_0", invocation=2)
    listing = dxc.compile("a.hlsl", "-T", "ps_6_0", "-Odump").text
    assert paused.passes_before + paused.passes_remaining == [each for each in listing.split("\n") if each[:1] == "-"]
    assert paused.passes_remaining[0] == "-simplifycfg"
    assert ("-dxilgen" in paused.passes_before, "!pauseresume" in paused.run_pass()) == (True, True)
    assert "createHandleForLib" in paused.ir
    assert "@dx.op.createHandle(i32 57," in paused.resume()


def test_write_test_writes_what_the_command_does(dxc, extract, tmp_path):
    written = dxc.pause_before("a.hlsl", "scalarizer").write_test(tmp_path / "fixture.ll", checks="functions")
    extract("-p", "scalarizer", "--checks", "functions", "-o", "command.ll", "a.hlsl")
    assert written.read_bytes() == (tmp_path / "command.ll").read_bytes()


def test_write_test_keeps_a_file_written_by_hand(dxc, tmp_path):
    (tmp_path / "a.ll").write_text("; mine")
    with pytest.raises(InputError, match="not overwritten"):
        dxc.pause_before("a.hlsl", "dxilgen").write_test(tmp_path / "a.ll")
    assert (tmp_path / "a.ll").read_text() == "; mine"


def test_an_inexact_resume_warns(dxc, tmp_path):
    (tmp_path / "wave.hlsl").write_text(shaders.WAVE_SIZE)
    with pytest.warns(InexactResume, match="does not give the DXIL of a straight compile"):
        dxc.pause_before("wave.hlsl", "dxilgen").resume()


def test_spirv_is_bytes_and_text(dxc):
    compiled = dxc.compile_source(shaders.PLAIN, "-T", "ps_6_0", "-spirv")
    assert compiled.binary[:4] == (0x07230203).to_bytes(4, "little")
    assert "OpEntryPoint Fragment" in compiled.text


def test_includes_are_found_beside_the_test(dxc, tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "one.h").write_text("#define ONE 7")
    source = '#include "one.h"\nuint main() : SV_Target { return ONE + TWO; }'
    assert "i32 9)" in dxc.compile_source(source, "-T", "ps_6_0", "-I", "inc", "-DTWO=2").text


def test_passes_run_on_a_container(dxc):
    container = dxc.compile("a.hlsl", "-T", "ps_6_0", "-Od").binary
    assert dxc.run_passes(container, "instcombine", "-simplifycfg") != dxc.run_passes(container)


EMPTY = "define void @main() {\n  ret void\n}\n"
FAULTS = {
    "diagnostic": (lambda dxc: dxc.compile_source("oops", "-T", "ps_6_0"), "source.hlsl:1:1: error"),
    "missing-file": (lambda dxc: dxc.compile("b.hlsl", "-T", "ps_6_0"), "b.hlsl: cannot be read"),
    "no-profile": (lambda dxc: dxc.compile("a.hlsl"), "name no profile"),
    "misspelt-pass": (lambda dxc: dxc.run_passes(EMPTY, "-instcombin"), "Did you mean instcombine"),
    "misspelt-option": (lambda dxc: dxc.run_passes(EMPTY, "-dxil-cond-mem2reg,Nope=1"), "no option 'Nope'"),
    "bad-ir": (
        lambda dxc: dxc.run_passes(EMPTY.replace("ret", "retire"), "-dce"),
        "expected instruction opcode\n  retire",
    ),
    "crash": (lambda dxc: dxc.run_passes(EMPTY, "-opt-fn-passes", "-globaldce"), "DXC (was killed by|crashed with)"),
    "kind-of-checks": (lambda dxc: dxc.pause_before("a.hlsl", "dxilgen").write_test("", checks="all"), "not 'all'"),
}


@pytest.mark.parametrize(("action", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_its_cause(dxc, action, cause):
    with pytest.raises(InputError, match=cause):
        action(dxc)
    assert dxc.compile("a.hlsl", "-T", "ps_6_0").ok
