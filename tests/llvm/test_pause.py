import os
import subprocess

import pytest
from references import SCRIPTS, llvm_tool, program

from pytest_dxil.llvm import LlvmError

IR = """@unused = internal global i32 0

define i32 @f(i32 %x) {
  %slot = alloca i32
  store i32 %x, ptr %slot
  %y = load i32, ptr %slot
  %z = mul i32 %y, 2
  ret i32 %z
}
"""
PIPELINE = "function(instsimplify,mem2reg,instcombine<no-verify-fixpoint>),dxil-prepare,globaldce,instsimplify"
FORMAT_1 = """\
; RUN: dxil-opt -S -passes=instcombine < %s | FileCheck %s --match-full-lines
; Paused by dxil-opt (test format 1) after: mem2reg
; To resume: dxil-opt -S -passes=instcombine,globaldce < %s

; CHECK:      define i32 @f(i32 %x) {
; CHECK-NEXT:   %z = shl i32 %x, 1
; CHECK-NEXT:   ret i32 %z
; CHECK-NEXT: }

@unused = internal global i32 0

define i32 @f(i32 %x) {
  %z = mul i32 %x, 2
  ret i32 %z
}
"""


def passes_under_lit(test):
    """Run it with the real lit and LLVM's FileCheck."""
    config = "import lit.formats\nconfig.suffixes = ['.ll']\nconfig.test_format = lit.formats.ShTest()\n"
    (test.parent / "lit.cfg.py").write_text(
        f"{config}config.substitutions.append(('FileCheck', {llvm_tool('FileCheck')!r}))"
    )
    env = {**os.environ, "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([program("lit"), "-j1", test], capture_output=True, text=True, env=env)
    assert "PASS:" in done.stdout or "FAIL:" in done.stdout, done
    return done.returncode == 0


def test_a_pause_inside_an_adaptor(llvm):
    paused = llvm.pause_before(IR, "instcombine", PIPELINE)
    assert paused.passes_before == ["function(instsimplify,mem2reg)"]
    assert paused.passes_remaining == [
        "function(instcombine<no-verify-fixpoint>)",
        "dxil-prepare",
        "globaldce",
        "instsimplify",
    ]
    assert "mul i32 %x, 2" in paused.ir
    assert "shl i32 %x, 1" in paused.run_pass()
    assert "@unused" in paused.run_pass()
    assert paused.resume() == "define i32 @f(i32 %x) {\n  %z = shl i32 %x, 1\n  ret i32 %z\n}\n"
    assert paused.resumes_exactly


def test_a_later_invocation_and_a_python_pass(llvm):
    assert llvm.pause_before(IR, "instsimplify", PIPELINE, invocation=2).passes_remaining == ["instsimplify"]
    assert llvm.pause_before(IR, "dxil-prepare", PIPELINE).resumes_exactly


def test_required_analyses_stay_with_their_pass(llvm):
    paused = llvm.pause_before(IR, "gvn", "globalopt,require<globals-aa>,function(gvn,dce)")
    assert paused.passes_remaining == ["require<globals-aa>", "function(gvn)", "function(dce)"]


def test_an_inexact_pause_is_warned_of(llvm, tmp_path):
    # In a straight run @f's attributes are known by the time that dce sees its call.
    ir = "define void @f() { ret void }\ndefine void @caller() { call void @f()  ret void }"
    paused = llvm.pause_before(ir, "function-attrs", "cgscc(function(dce),function-attrs)")
    assert not paused.resumes_exactly
    with pytest.warns(UserWarning, match="other IR than a straight run"):
        paused.write_test(tmp_path / "t.ll")


HAZARDS = """
@text = internal constant [45 x i8] c"RUN: false CHECK: no [[x]] {{y}} REQUIRES: z\\00"
define ptr @"END."() { ret ptr @text }
"""
TESTED = {
    "a-changed-function": (IR, "mem2reg"),
    "only-a-deletion": (IR, "globaldce"),
    "a-change-and-a-deletion": (
        IR + "@g = internal global i32 0\ndefine i32 @h() { %v = load i32, ptr @g  ret i32 %v }",
        "globalopt",
    ),
    "a-python-pass": (IR.replace("store i32 %x", "store float 1.0"), "dxil-prepare"),
    "directives-in-strings": (HAZARDS, "strip"),
}


@pytest.mark.parametrize(("ir", "name"), TESTED.values(), ids=TESTED)
def test_the_written_test_passes_and_fails_without_its_pass(llvm, tmp_path, ir, name):
    test = llvm.pause_before(ir, name, f"verify,{name},verify").write_test(tmp_path / "t.ll")
    assert passes_under_lit(test)
    test.write_text(test.read_text().replace(f"-passes={name} ", ""))
    assert not passes_under_lit(test)


def test_format_1_is_still_written_run_and_replaced(opt, tmp_path):
    (tmp_path / "in.ll").write_text(IR)
    test = tmp_path / "t.ll"
    test.write_text(FORMAT_1)
    assert passes_under_lit(test)
    words = ["-passes=mem2reg,instcombine,globaldce", "-pause-before=instcombine,1", tmp_path / "in.ll", "-o", "t.ll"]
    assert opt(*words, "-f").exit_code == 0
    outcome = opt(*words)
    assert (outcome.exit_code, outcome.stderr) == (0, b"")
    assert test.read_text().split("\n")[1:3] == FORMAT_1.split("\n")[1:3]
    assert "; CHECK-NEXT: [[Z:%[^ ,)]+]] = shl i32 [[X]], 1{{$}}\n" in test.read_text()


def test_the_test_finds_loaded_passes_from_its_own_folder(opt, tmp_path):
    plugin = "from pytest_dxil.llvm import Pass\ndef run(module): module.globals[0].erase()\n"
    (tmp_path / "my passes.py").write_text(plugin + "def pytest_dxil_passes(): return [Pass('drop', run)]")
    (tmp_path / "out").mkdir()
    opt("-load-passes=my passes.py", "-drop", "-pause-before=drop", "-o=out/t.ll", stdin=IR)
    assert str(tmp_path) not in (tmp_path / "out/t.ll").read_text()
    assert passes_under_lit(tmp_path / "out/t.ll")


@pytest.mark.parametrize(
    ("old", "message"),
    [
        (IR, "not made by dxil-opt"),
        ("; dxil-opt format 1, digest 0123456789abcdef.\n; CHECK-NOT: mine\n", "edited by hand"),
        ("; dxil-opt format 2, digest .\n", "format 2"),
    ],
)
def test_other_files_are_replaced_only_by_force(llvm, opt, tmp_path, old, message):
    test = tmp_path / "t.ll"
    test.write_text(old)
    paused = llvm.pause_before(IR, "mem2reg", "mem2reg")
    with pytest.raises(LlvmError, match=message):
        paused.write_test(test)
    assert message in opt.error("-mem2reg", "-pause-before=mem2reg", "-o=t.ll", stdin=IR)
    assert test.read_text() == old
    assert paused.write_test(test, force=True).read_text().startswith("; RUN: dxil-opt -S -passes=mem2reg")


@pytest.mark.parametrize(
    ("passes", "place", "message"),
    [
        (PIPELINE, "mem2rag", "the nearest names are mem2reg"),
        (PIPELINE, "instsimplify,3", "no invocation 3 of 'instsimplify': the pipeline has 2"),
        (PIPELINE, "mem2reg,x", "-pause-before takes"),
        (PIPELINE, "dxil-prepare", "changes nothing here"),
        ("default<O2>", "gvn", "-print-pipeline-passes"),
        ("mem2reg,nope", "mem2reg", "unknown pass name 'nope'"),
    ],
)
def test_a_bad_pause(opt, passes, place, message):
    assert message in opt.error(f"-passes={passes}", f"-pause-before={place}", stdin=IR)
