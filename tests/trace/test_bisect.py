"""`--lit-bisect` on the real compilers. One run of pytest serves all the cases."""

import re

import failing_shaders as failing
import pytest
from references import LLVM_BIN
from suites import CONFIG, run_pytest, write

DXC = 'config.substitutions.append(("%dxc", "dxc"))\nconfig.suffixes += [".ll", ".hlsl", ".c", ".mlir"]\n'
IR = """
define i32 @kept(i32 %a, i32 %b) {
  %c = mul i32 %a, %b
  ret i32 %c
}
define i32 @scaled(i32 %a) {
  %c = mul i32 %a, 16
  %d = add i32 %c, 0
  ret i32 %d
}
"""
SELECT = "\ndefine i32 @pick(i32 %a, i32 %b, i1 %c) {\n  %d = select i1 %c, i32 %a, i32 %b\n  ret i32 %d\n}\n"
QUARTER = "\nfloat main(float a : A) : SV_Target { return a / 4; }\n"


def of_opt(checks, run="opt -passes=gvn,instcombine,sroa -S < %s"):
    return f"; RUN: {run} | FileCheck %s\n; CHECK-LABEL: @scaled(\n; {checks}{IR}"


CASES = {
    "removed.ll": (of_opt("CHECK: mul"), "the pass instcombine removed the wanted text, in the function @scaled"),
    "made.ll": (of_opt("CHECK-NOT: shl"), "the pass instcombine made the forbidden text, in the function @scaled"),
    "never.ll": (of_opt("CHECK: udiv"), "no pass is named: no pass ever had the wanted text"),
    "from-the-start.ll": (of_opt("CHECK-NOT: ret"), "the forbidden text comes from the input"),
    "variable.ll": (
        of_opt("CHECK-SAME: i32 [[A:%.*]])\n; CHECK: mul i32 [[A]], 16"),
        "the pass instcombine removed the wanted text, in the function @scaled",
    ),
    "undefined.ll": (of_opt("CHECK: mul i32 [[A]]"), "no pass is named: the fault is in the CHECK lines themselves"),
    "intruder.ll": (
        of_opt("CHECK-NEXT: ret"),
        "the pass instcombine made the line that stands in the place of the wanted text, in the function @scaled",
    ),
    "through-a-file.ll": (
        of_opt("CHECK: add", "opt -passes=instsimplify %s -o %t && opt -passes=gvn -S %t"),
        "the pass instsimplify of opt removed the wanted text, in the function @scaled",
    ),
    "through-a-pipe.ll": (
        of_opt("CHECK: mul", "opt -passes=gvn %s | opt -passes=instcombine -S"),
        "the pass instcombine of opt removed the wanted text, in the function @scaled",
    ),
    "assembly.ll": (
        "; RUN: llc -mtriple=x86_64-- < %s | FileCheck %s\n; CHECK-LABEL: pick:\n; CHECK-NOT: cmov" + SELECT,
        "the pass X86 DAG->DAG Instruction Selection made the forbidden text, in the function @pick",
    ),
    "crash.ll": (
        "; RUN: llc -mtriple=x86_64-- %s -o %t\n" + failing.UNSELECTABLE,
        "llc crashes in the pass X86 DAG->DAG Instruction Selection, on the function @barrier",
    ),
    "inlined.c": (
        "// RUN: clang -O1 -S -emit-llvm %s -o - | FileCheck %s\n// CHECK: call {{.*}}@twice\n"
        "static int twice(int x) { return x + x; }\nint user(int y) { return twice(y); }\n",
        "the pass inline removed the wanted text, in the function @user",
    ),
    "crash.c": ("// RUN: clang -c %s -o %t\n#pragma clang __debug crash\n", "clang crashes in the front end"),
    "folded.mlir": (
        "// RUN: mlir-opt %s -cse -canonicalize | FileCheck %s\n// CHECK: arith.subi\n"
        "func.func @none(%a: i32) -> i32 {\n  %b = arith.subi %a, %a : i32\n  return %b : i32\n}\n",
        "the pass canonicalize removed the wanted text, in the function @none",
    ),
    "removed.hlsl": (
        "// RUN: %dxc -T ps_6_0 %s | FileCheck %s\n// CHECK: fdiv" + QUARTER,
        "the pass instcombine removed the wanted text, in the function @main",
    ),
    "spirv.hlsl": (
        "// RUN: %dxc -T ps_6_0 -spirv %s | FileCheck %s\n// CHECK-NOT: OpFMul" + QUARTER,
        "the pass simplify-instructions made the forbidden text, in the function @main",
    ),
    "crash.hlsl": (failing.CRASH, f"DXC crashes in the pass {failing.CRASHING_PASS}, on the function @main"),
    "other.test": (
        "RUN: false",
        "no pass is named: the command that failed is not a compiler like dxc, opt, llc, clang or mlir-opt, "
        "nor a FileCheck that reads one",
    ),
}


def findings(output):
    sections = re.split(r"^_+ .*?:: (\S+) _+\r?$", output, flags=re.MULTILINE)[1:]
    pairs = zip(sections[::2], sections[1::2], strict=True)
    return {name: re.findall(r"^bisect: (.*?)\r?$", text, re.MULTILINE) for name, text in pairs}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    files = {name: text for name, (text, _) in CASES.items()} | {"passes.ll": of_opt("CHECK: shl")}
    root = write(tmp_path_factory.mktemp("bisect"), {"lit.cfg.py": CONFIG + DXC, **files})
    return run_pytest(root, "--lit-bisect", f"--lit-path={LLVM_BIN}")


@pytest.mark.parametrize("name", CASES)
def test_the_finding(run, name):
    assert findings(run.output).get(name) == [CASES[name][1]], run


def test_verdicts_stay(run):
    assert run.verdicts == dict.fromkeys(CASES, "FAIL") | {"passes.ll": "PASS"}


def test_with_filechecks_executable(tmp_path):
    write(tmp_path, {"lit.cfg.py": CONFIG + DXC, "a.ll": CASES["variable.ll"][0]})
    run = run_pytest(tmp_path, "--lit-bisect", "--lit-spawn", f"--lit-path={LLVM_BIN}")
    assert findings(run.output) == {"a.ll": [CASES["variable.ll"][1]]}, run


@pytest.mark.windows
def test_in_dxcs_own_harness(tmp_path):
    files = {
        "pytest.ini": "[pytest]\nhlsl_filecheck_paths = shaders",
        "shaders/a.hlsl": CASES["removed.hlsl"][0].replace("%s |", "%s 2>&1 |"),
    }
    run = run_pytest(write(tmp_path, files), "--lit-bisect", "shaders")
    assert findings(run.output) == {"shaders/a.hlsl": [CASES["removed.hlsl"][1]]}, run
