"""`dxil-extract --reduce` and `--embed-source`. LLVM's own verifier and FileCheck judge what they write."""

import re
import subprocess
from pathlib import Path

import failing_shaders as failing
import pytest
from references import llvm_tool
from suites import write

from pytest_dxil.compilers.dxc_drivers import CompilerCrashed
from pytest_dxil.extract import record
from pytest_dxil.extract.reduced import Effect, effects_of
from pytest_dxil.reduce import module

SPARE = "RWBuffer<float> spare;\nstruct Unused { float field; };\nConstantBuffer<Unused> unused;\n"
SHADER = failing.long_shader(2).replace("float gain;", SPARE + "float gain;")


@pytest.fixture
def extracted(extract):
    def run(source, *words, name="a.ll"):
        write(".", {"a.hlsl": source})
        assert extract(*words, "-o", name, "a.hlsl")[0] == 0
        return record.TestFile.parse(Path(name).read_bytes(), name)

    return run


def before_and_after(compiler, test):
    others = [flag for flag in test.flags if flag != test.flags[-3]]
    return [compiler.optimize(test.ir.encode(), flags) for flags in (others, test.flags)]


@pytest.mark.parametrize("name", ["dxilgen", "scalarizer", "dxil-cond-mem2reg", "always-inline"])
def test_the_test_is_small_valid_and_shows_each_kind(extracted, compiler, name):
    whole, small = extracted(SHADER, "-p", name, name="whole.ll"), extracted(SHADER, "-p", name, "--reduce")
    assert small.ir.count("\n") < whole.ir.count("\n") * 0.7
    assert len(small.directives) < len(whole.directives)
    assert not re.search("spare|Unused", small.ir)
    before, after = before_and_after(compiler, small)
    assert effects_of(before, after) >= effects_of(*before_and_after(compiler, whole))
    filecheck = [llvm_tool("FileCheck"), "a.ll"]
    codes = [subprocess.run(filecheck, input=each.encode(), capture_output=True).returncode for each in (before, after)]
    assert codes == [1, 0]
    code = re.sub(r"^(!|target ).*|, ![\w.]+ !\d+", "", small.ir, flags=re.MULTILINE)
    subprocess.run([llvm_tool("opt"), "-passes=verify", "-disable-output"], input=code.encode(), check=True)


@pytest.mark.windows
def test_refresh_reduces_again_to_the_same_bytes(extracted, extract):
    extracted(failing.long_shader(1), "-p", "scalarizer", "--reduce", "--embed-source")
    first = Path("a.ll").read_bytes()
    assert b"dxil-extract -p scalarizer --reduce --embed-source a.hlsl" in first
    assert extract("--refresh", "a.ll")[0] == 0
    assert Path("a.ll").read_bytes() == first


def test_a_pass_that_crashes_still_does(extracted, compiler):
    test = extracted(failing.CRASH + SPARE, "-p", failing.CRASHING_PASS, "--checks", "none", "--reduce")
    assert "spare" not in test.ir
    with pytest.raises(CompilerCrashed):
        compiler.optimize(test.ir.encode(), test.flags)


def test_the_embedded_source_stays_a_comment(extracted):
    source = failing.long_shader(1) + "// CHECK: old\n/* RUN: false\ntarget END. CHECK-NOT: ret */\n"
    test = extracted(source, "-p", "dxilgen", "--embed-source")
    text = Path("a.ll").read_text()
    assert "; | SamplerState smooth;\n" in text
    assert (text.count("RUN:"), "END." in text, "old" in text, "NOT: ret" in text) == (1, False, False, False)
    assert test.to_bytes() == text.encode()


def body(*lines):
    return "define i32 @f(i32 %a, i32* %p, i1 %c) {\n" + "".join(f"{line}\n" for line in lines) + "}\n"


def test_a_cut_branch_takes_its_blocks_and_their_entries_in_phis():
    rest = ["left:", "  br label %end", "end:", "  %r = phi i32 [ %a, %left ], [ 7, %0 ]", "  ret i32 %r"]
    mended = module.mended(body(module.branch_to("%end").rstrip("\n"), *rest))
    assert mended == body("  br label %end", "end:", "  %r = phi i32 [ 7, %0 ]", "  ret i32 %r")


def test_cuts_leave_no_null_pointer_and_no_endless_loop():
    note = module.replacement_note("%q", module.ZERO).rstrip("\n")
    assert module.mended(body(note, "  %r = load i32, i32* %q", "  ret i32 %r")) is None
    assert module.mended(body("  br label %loop", "loop:", module.branch_to("%loop").rstrip("\n"))) is None


def test_a_move_is_a_kind_of_change():
    add, branch = "  %b = add i32 %a, 1", "  br label %next"
    before, after = body(branch, "next:", add, "  ret i32 %b"), body(add, branch, "next:", "  ret i32 %b")
    assert Effect("moves", "arithmetic") in effects_of(before, after)
