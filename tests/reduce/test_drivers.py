"""`dxil-reduce` on the real opt, llc, mlir-opt and clang, with llvm-reduce, mlir-reduce and C-Vise."""

import re
import shlex
import subprocess
from pathlib import Path

import failing_shaders as failing
import pytest
from references import LLVM_BIN, llvm_tool
from suites import CONFIG, run_pytest, write

from pytest_dxil.cli import reduce

SCALING = """\
define i32 @spare(i32 %a) {
  %b = xor i32 %a, 5
  ret i32 %b
}
define i32 @scale(i32 %x) {
  %slot = alloca i32
  store i32 %x, ptr %slot
  %y = load i32, ptr %slot
  %z = mul i32 %y, 8
  ret i32 %z
}
"""
FOLDING = """\
func.func @spare(%a: f32) -> f32 {
  %b = arith.negf %a : f32
  return %b : f32
}
func.func @same(%a: i32) -> i32 {
  %b = arith.subi %a, %a : i32
  return %b : i32
}
"""
OWN_CUTS = ("--reducer", "none")


@pytest.fixture(autouse=True)
def suite(tmp_path):
    """Its drivers have names of their own, as a project's do."""
    (tmp_path / "bin").mkdir()
    for name, tool in {"my-opt": "opt", "my-mlir": "mlir-opt"}.items():
        (tmp_path / "bin" / name).symlink_to(llvm_tool(tool))
    settings = f"""
config.suffixes = [".ll", ".mir", ".mlir", ".c"]
config.environment["PATH"] = {f"{tmp_path / 'bin'}:{LLVM_BIN}"!r}
config.substitutions.append(("%own", {str(tmp_path / "bin")!r}))
"""
    write(tmp_path, {"lit.cfg.py": CONFIG + settings})


def test_a_crash_of_llc_behind_a_pipe_and_in_bitcode(reduced, tmp_path):
    test = "; RUN: my-opt %s | llc -mtriple=x86_64-- -O2 -frame-pointer=all -o %t\n; CHECK: barrier\n"
    text = reduced(test + failing.UNSELECTABLE, name="a.ll")
    assert text.startswith("; RUN: llc -mtriple=x86_64-- -o - < %s\n")
    assert not re.search("@fine|add i32|source_filename", text)
    assert "Cannot select: intrinsic %llvm.amdgcn.s.barrier" in run_pytest(tmp_path, "out.ll").output


def test_a_failed_check_comes_down_to_its_pass_alone(reduced):
    text = reduced("; RUN: %own/my-opt -S -O2 %s | FileCheck %s\n; CHECK: mul\n" + SCALING, *OWN_CUTS, name="a.ll")
    assert text.startswith("; RUN: %own/my-opt -S '-passes=function(instcombine)' -o - < %s\n")
    assert re.findall("spare|alloca|mul", text) == ["mul"]


@pytest.mark.parametrize("passes", ["-O1", "-passes=function(sroa,instcombine<no-verify-fixpoint>,gvn),globaldce"])
def test_the_pipeline_shrinks_to_the_passes_that_make_the_text(reduced, passes):
    text = reduced(SCALING, "--keep", "shl", *OWN_CUTS, "--", "bin/my-opt", "-S", passes, name="a.ll")
    assert re.match(r"; RUN: bin/my-opt -S '-passes=function\(instcombine\)' %s", text), text


def test_the_pass_that_breaks_the_ir_stays_beside_the_one_that_crashes(reduced):
    run = "; RUN: my-opt -passes='function(sroa,trigger-verifier-error,gvn,trigger-crash-function)' %s\n"
    text = reduced(run + SCALING, *OWN_CUTS, name="a.ll")
    assert "'-passes=function(trigger-verifier-error,trigger-crash-function)'" in text


def test_forbidden_assembly_that_no_pass_can_be_stopped_before(reduced):
    test = "; RUN: llc -mtriple=x86_64-- %s -o - | FileCheck %s\n; CHECK-NOT: cmov\n"
    choice = "define i64 @choose(i1 %c, i64 %a, i64 %b) {\n  %r = select i1 %c, i64 %a, i64 %b\n  ret i64 %r\n}\n"
    assert re.findall("select|mul", reduced(test + SCALING + choice, *OWN_CUTS, name="a.ll")) == ["select"]


def test_only_a_variable_that_the_test_sets_is_set_again(reduced):
    run = "; RUN: env LEVEL=2 my-opt -passes=trigger-crash-function %s\n"
    assert reduced(run + SCALING, *OWN_CUTS, name="a.ll").startswith("; RUN: env LEVEL=2 my-opt -S ")


def test_machine_ir(reduced):
    words = [llvm_tool("llc"), "-mtriple=x86_64--", "-O0", "-stop-after=finalize-isel", "-simplify-mir"]
    body = subprocess.run(words, input=SCALING.partition("}\n")[2], text=True, capture_output=True).stdout
    run = "# RUN: llc -mtriple=x86_64-- -run-pass=none %s -o -\n"
    text = reduced(run + body, "--keep", "SHL32", name="a.mir")
    assert text.startswith("# RUN: llc -mtriple=x86_64-- -run-pass=none %s -o -\n")
    assert ("SHL32" in text, "MOV32mr" in text) == (True, False)


def test_a_failed_check_of_mlir(reduced):
    test = "// RUN: my-mlir %s -cse -canonicalize -symbol-dce | FileCheck %s\n// CHECK: arith.subi\n"
    text = reduced(test + FOLDING, name="a.mlir")
    assert re.match(r"// RUN: my-mlir '-pass-pipeline=builtin.module\(canonicalize\)' -o - < %s\n", text), text
    assert ("subi" in text, "spare" in text) == (True, False)


def test_an_error_of_a_pass_of_mlir(reduced, tmp_path):
    cast = "func.func @wide(%a: i32) -> i32 {\n  %b = arith.addi %a, %a : i32\n  return %b : i32\n}\n"
    text = reduced("// RUN: my-mlir %s -cse -transform-interpreter\n" + cast, *OWN_CUTS, name="a.mlir")
    assert not re.search("cse|addi", text)
    assert "could not find a nested named sequence" in run_pytest(tmp_path, "out.mlir").output


def test_a_dialect_that_mlir_reduce_cannot_read_is_still_cut(command):
    write(".", {"a.mlir": FOLDING.replace("arith.subi %a, %a : i32", '"own.op"(%a) : (i32) -> i32')})
    words = ["--keep", "own.op", "--", "bin/my-mlir", "-allow-unregistered-dialect"]
    exit_code, output = command(reduce.main, "-o", "out.mlir", "a.mlir", *words)
    assert (exit_code, "mlir-reduce gave up" in output) == (0, True), output
    assert "spare" not in Path("out.mlir").read_text()


def test_c_with_its_headers(reduced):
    write(".", {"own.h": "#define TIMES(x) ((x) * 77)\nint unused(void);\n"})
    source = '// RUN: clang -O1 -S -emit-llvm %s -o -\n#include "own.h"\nint f(int a, int b) { return TIMES(a) + b; }\n'
    text = reduced(source, "--keep", "mul.*77", *OWN_CUTS, name="a.c")
    assert text == "// RUN: clang -O1 -S -emit-llvm %s -o -\nint f(int a) { return a * 77; }\n"


def test_a_result_is_spelt_as_clangs_own_suite_demands(reduced, tmp_path):
    with (tmp_path / "lit.cfg.py").open("a") as config:
        config.write("""
from lit.llvm.subst import ToolSubst
config.substitutions += [(" clang ", " false "), (ToolSubst("%clang_cc1").regex, "clang -cc1 -nostdsysteminc")]
""")
    text = reduced("// RUN: %clang_cc1 -emit-llvm-only %s\nint a;\n#pragma clang __debug crash\n", name="a.c")
    assert text == "// RUN: %clang_cc1 %s -o -\n#pragma clang __debug crash\n"


def test_c_vise_cuts_what_our_own_cuts_leave(reduced):
    """Of its many passes only one runs, for the suite's sake."""
    group = '{"first": [], "main": [{"pass": "clex", "arg": "rm-toks-1"}], "last": []}'
    script = f'#!/bin/sh\nexec cvise --pass-group-file {shlex.quote(str(Path("group.json").absolute()))} "$@"\n'
    write(".", {"group.json": group, "quick": script})
    Path("quick").chmod(0o755)
    text = reduced("long wanted;\n", "--test", "grep -q wanted", "--reducer", "./quick", name="a.c")
    assert text.strip() == "wanted"


def test_a_command_of_the_users_gets_each_file_as_it_would_be_saved(reduced):
    opt = llvm_tool("opt")
    judge = f"grep -q RUN %s && {opt} -S -passes=sroa,instcombine %s | grep -q shl"
    text = reduced("; RUN: my-opt -S %s\n" + SCALING, "--test", judge, name="a.ll")
    assert (text.startswith("; RUN: my-opt -S %s"), "spare" in text) == (True, False)


def test_a_file_that_the_test_gives_its_compiler_is_not_overwritten(command):
    write(".", {"a.ll": "; RUN: llc -mtriple=x86_64-- %S/input.txt -o %t\n", "input.txt": failing.UNSELECTABLE})
    assert "the input itself" in command(reduce.main, "-o", "input.txt", "a.ll")[1]


def test_the_path_in_a_build_folder(command, tmp_path):
    site = f"config.test_exec_root = {str(tmp_path / 'build')!r}\nconfig.test_source_root = {str(tmp_path / 'src')!r}\n"
    test = "; RUN: llc -mtriple=x86_64-- %s -o %t\n" + failing.UNSELECTABLE + SCALING
    config = (tmp_path / "lit.cfg.py").read_text() + site
    (tmp_path / "lit.cfg.py").unlink()
    write(".", {"build/lit.site.cfg.py": config, "src/a.ll": test})
    assert "the input itself" in command(reduce.main, "-o", "src/a.ll", "build/a.ll")[1]
    assert command(reduce.main, "-o", "out.ll", *OWN_CUTS, "build/a.ll")[0] == 0
    assert "@scale" not in Path("out.ll").read_text()
