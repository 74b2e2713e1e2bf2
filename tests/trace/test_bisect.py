"""`--lit-bisect` on the real compilers, in each form and for each kind of failure. One run of pytest serves them."""

import re
import shlex
import subprocess

import failing_shaders as failing
import pytest
from references import LLVM_BIN
from suites import CONFIG, run_pytest, write

SUITE = f"""{CONFIG}
import os
config.substitutions += [("%dxc", "dxc"), ("%dxopt", "dxopt")]
config.suffixes += [".ll", ".hlsl", ".c", ".mlir", ".mir"]
config.environment["PATH"] += os.pathsep + os.path.join(os.path.dirname(__file__), "bin")
config.environment["LLVM_DISABLE_SYMBOLIZATION"] = "1"
config.compilers = {{"quiet-opt": "opt", "private-opt": None}}
"""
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
STORES = """
define void @scaled(ptr %p, ptr noalias %q, i32 %a) {
  %b = mul i32 %a, 16
  store i32 1, ptr %q
  store i32 %b, ptr %p
  store i32 2, ptr %q
  ret void
}
"""
SELECT = "\ndefine i32 @pick(i32 %a, i32 %b, i1 %c) {\n  %d = select i1 %c, i32 %a, i32 %b\n  ret i32 %d\n}\n"
CALLER = "\ndefine void @scaled() {\n  call void @g()\n  ret void\n}\ndefine void @g() alwaysinline { ret void }\n"
CONSTANT = "\ndefine i32 @f(i32 %a) {\n  %b = xor i32 %a, 4242\n  ret i32 %b\n}\n"
SUNK = """
define i32 @scaled(i32 %a, i1 %c) {
  %b = xor i32 %a, 3
  br i1 %c, label %yes, label %no
yes:
  ret i32 %b
no:
  ret i32 0
}
"""
UNSAFE = """
@__safestack_unsafe_stack_ptr = global i8 0
declare void @use(ptr)
define void @s() safestack {
  %a = alloca [9 x i8]
  call void @use(ptr %a)
  ret void
}
"""
ATOMIC = "\ndefine i32 @scaled(ptr %p) {\n  %a = atomicrmw nand ptr %p, i32 5 seq_cst\n  ret i32 %a\n}\n"
MIXED = """
@fixed = addrspace(3) global i32 poison, !absolute_symbol !0
@free = addrspace(3) global i32 poison
define amdgpu_kernel void @both() {
  store i32 1, ptr addrspace(3) @fixed
  store i32 1, ptr addrspace(3) @free
  ret void
}
!0 = !{i32 0, i32 1}
"""
MIR = """
---
name: twice
tracksRegLiveness: true
body: |
  bb.0:
    liveins: $edi
    %0:gr32 = COPY $edi
    %1:gr32 = MOV32ri 41
    %2:gr32 = ADD32ri %0, 9, implicit-def dead $eflags
    %3:gr32 = ADD32ri %0, 9, implicit-def dead $eflags
    %4:gr32 = IMUL32rr %2, %3, implicit-def dead $eflags
    $eax = COPY %4
    RET 0, $eax
...
"""
ILLEGAL = """
---
name: wide
body: |
  bb.0:
    %0:_(s32) = COPY $edi
    %1:_(s32) = G_FLDEXP %0, %0
    %2:_(s32) = G_VSCALE i32 1
    %3:_(s32) = G_ADD %1, %2
    $eax = COPY %3
...
"""
MLIR = """
func.func @none(%a: i32) -> i32 {
  %b = arith.subi %a, %a : i32
  %two = arith.constant 2 : i32
  %c = arith.addi %b, %two : i32
  %d = arith.muli %c, %c : i32
  return %d : i32
}
"""
C = "\nstatic int twice(int x) { return x * 8; }\nint user(int y) { return twice(y); }\n"
QUARTER = "\nfloat main(float a : A) : SV_Target { return a / 4; }\n"
EXPORTED = "\nexport int eight(int x) { return x * 8; }\n"
X86, CLANG_DXC = "llc -mtriple=x86_64--", "clang --driver-mode=dxc -hlsl-no-stdinc -T lib_6_3 -Xclang -emit-llvm %s"
START_AND_STOP = "-start-before=early-tailduplication -stop-after=machine-sink"
MLIR_OPT, FUNCTIONS = "mlir-opt %s -cse -canonicalize", "mlir-opt %s -pass-pipeline='builtin.module(func.func(cse,{}))'"
REMOVED, FORBIDDEN = "removed the wanted text", "made the forbidden text"
IN_PLACE, NEAREST = "made the line that stands in the place of the wanted text", "made the nearest match"
KNOWN = "a compiler like dxc, opt, llc, clang or mlir-opt"
NONE = "no pass is named: "


def checked(run, checks, text, comment=";"):
    return "\n".join(f"{comment} {line}" for line in [f"RUN: {run} | FileCheck %s", *checks.split("\n")]) + text


def of_opt(checks, run="opt -passes=gvn,instcombine,sroa -S < %s", text=IR):
    return checked(run, f"CHECK-LABEL: @scaled(\n{checks}", text)


def of_mir(checks, options="-run-pass=machine-cse,dead-mi-elimination"):
    return checked(f"{X86} {options} %s -o -", checks, MIR, "#")


def of_c(checks, run="clang -O1 -S -emit-llvm %s -o -", text=C):
    return checked(run, checks, text, "//")


def by(name, deed, function="scaled"):
    return f"the pass {name} {deed}, in the function @{function}"


CASES = {
    # What each kind of directive is about.
    "removed.ll": (of_opt("CHECK: mul"), by("instcombine", REMOVED)),
    "made.ll": (of_opt("CHECK-NOT: shl"), by("instcombine", FORBIDDEN)),
    "never.ll": (of_opt("CHECK: udiv"), NONE + "no pass ever had the wanted text"),
    "from-the-start.ll": (of_opt("CHECK-NOT: ret"), "the forbidden text comes from the input"),
    "variable.ll": (of_opt("CHECK-SAME: i32 [[A:%.*]])\nCHECK: mul i32 [[A]], 16"), by("instcombine", REMOVED)),
    "undefined.ll": (of_opt("CHECK: mul i32 [[A]]"), NONE + "the fault is in the CHECK lines themselves"),
    "intruder.ll": (of_opt("CHECK-NEXT: ret"), by("instcombine", IN_PLACE)),
    "wrong-constant.ll": (of_opt("CHECK-NEXT: %c = shl i32 %a, 3"), by("instcombine", IN_PLACE)),
    "nearest.ll": (of_opt("CHECK: %c = shl i32 %a, 3"), by("instcombine", NEAREST)),
    "renamed-since.ll": (
        of_opt("CHECK-NEXT: shl i32 %{{.*}}, 3", "opt -passes='function(instcombine),strip' -S %s"),
        by("instcombine", IN_PLACE),
    ),
    "next-line-is-right.ll": (
        of_opt(
            "CHECK-NEXT: shl\nCHECK-NEXT: store i32 1, ptr %q\nCHECK-NEXT: store i32 %b",
            "opt -S -passes=dse,instcombine %s",
            STORES,
        ),
        by("dse", REMOVED),
    ),
    "one-of-several.ll": (
        of_opt("CHECK: store\nCHECK: store\nCHECK: store", "opt -S -passes=instsimplify,dse %s", STORES),
        by("dse", REMOVED),
    ),
    "only-numbers-differ.ll": (
        of_opt("CHECK-NEXT: %7 = shl i32 %0, 4", "opt -passes='function(instcombine),strip' -S %s"),
        NONE + "the wanted text is there, but was never where the check looks for it",
    ),
    "no-label.ll": (checked("opt -passes=instcombine -S %s", "CHECK: add i32", IR), by("instcombine", REMOVED)),
    "no-functions.ll": (
        checked(
            "opt -passes=globaldce -S %s", "CHECK: @unused", "\n@unused = internal global i8 0\n@kept = global i8 0\n"
        ),
        f"the pass globaldce {REMOVED}",
    ),
    "moved.ll": (
        of_opt("CHECK: xor\nCHECK: br i1", "opt -passes=dce,sink -S %s", SUNK),
        by("sink", "displaced the wanted text"),
    ),
    # The ways from a compiler to FileCheck.
    "through-a-file.ll": (
        of_opt("CHECK: add", "opt -passes=instsimplify %s -o %t && opt -passes=gvn -S %t"),
        by("instsimplify of opt", REMOVED),
    ),
    "through-a-pipe.ll": (
        of_opt("CHECK: mul", "opt -passes=gvn %s | opt -passes=instcombine -S"),
        by("instcombine of opt", REMOVED),
    ),
    "through-llvm-dis.ll": (
        of_opt("CHECK: mul", "opt -passes=instcombine %s | llvm-dis | tee %t"),
        by("instcombine", REMOVED),
    ),
    # A claim that cannot be checked is not made.
    "changed-on-the-way.ll": (
        of_opt("CHECK: mul", "opt -passes=instcombine -S %s | sed s/shl/ashr/"),
        NONE + "FileCheck's input is not the IR after the last pass that opt shows",
    ),
    "other-output.ll": (
        of_opt("CHECK: mul", "moody-opt -passes=instcombine -S %s"),
        NONE + "moody-opt gives other output than in the test when it prints its passes",
    ),
    "other-ending.ll": (
        "; RUN: moody-opt -passes=trigger-crash-function %s" + IR,
        NONE + "moody-opt crashes in the test, but compiles when it is run again",
    ),
    "no-passes.ll": ("; RUN: opt -passes=no-such-pass %s" + IR, NONE + "opt reports an error before it shows any pass"),
    "expected-error.ll": (
        checked("not opt -passes=no-such-pass %s 2>&1", "CHECK: mul", IR),
        NONE + "opt fails as it should, and FileCheck reads its messages",
    ),
    "other.test": (
        "RUN: false",
        NONE + f"the command that failed is not {KNOWN}, nor a FileCheck that reads one",
    ),
    # opt, and drivers of its family.
    "crash.ll": (
        "; RUN: opt -passes=instcombine,trigger-crash-function %s" + IR,
        "opt crashes in the pass trigger-crash-function, on the function @kept",
    ),
    "broken.ll": (
        "; RUN: opt -passes='function(trigger-verifier-error,no-op-function)' %s" + IR,
        "opt fails verification after the pass trigger-verifier-error, on the function @kept",
    ),
    "victim.ll": (
        "; RUN: opt -passes='function(trigger-verifier-error,trigger-crash-function)' %s" + IR,
        "the pass trigger-verifier-error breaks the IR, and then opt crashes in the pass trigger-crash-function, "
        "on the function @kept",
    ),
    "error.ll": (
        "; RUN: opt -passes=globaldce,sample-profile -sample-profile-file=absent %s" + IR,
        "opt reports an error in the pass sample-profile",
    ),
    "by-its-class.ll": (
        of_opt("CHECK: call", "opt -passes='function(dce),always-inline' -S %s", CALLER),
        by("AlwaysInlinerPass (always-inline)", REMOVED),
    ),
    "own-driver.ll": (of_opt("CHECK: mul", "toy -passes=instcombine -S %s"), by("instcombine", REMOVED)),
    "declared.ll": (of_opt("CHECK: mul", "quiet-opt -passes=instcombine -S %s"), by("instcombine", REMOVED)),
    "declared-as-none.ll": (
        of_opt("CHECK: mul", "private-opt -passes=instcombine -S %s"),
        NONE + f"FileCheck's input does not come from {KNOWN}",
    ),
    "legacy-removed.ll": (
        of_opt("CHECK: atomicrmw nand", "opt -mtriple=x86_64 -atomic-expand -S %s", ATOMIC),
        by("atomic-expand", REMOVED),
    ),
    "legacy-made.ll": (
        of_opt("CHECK-NOT: cmpxchg", "opt -mtriple=x86_64 -atomic-expand -S %s", ATOMIC),
        by("atomic-expand", FORBIDDEN),
    ),
    "legacy-wrong.ll": (
        of_opt("CHECK: and i32 %loaded, 6", "opt -mtriple=x86_64 -atomic-expand -S %s", ATOMIC),
        by("atomic-expand", NEAREST),
    ),
    "legacy-error.ll": (
        "; RUN: opt -mtriple=amdgcn-- -atomic-expand -amdgpu-lower-module-lds %s" + MIXED,
        "opt reports an error in the pass amdgpu-lower-module-lds",
    ),
    "legacy-crash.ll": (
        "; RUN: opt -mtriple=x86_64-linux -atomic-expand -safe-stack %s" + UNSAFE,
        "opt crashes in the pass safe-stack, on the function @s",
    ),
    # llc.
    "assembly.ll": (
        checked(f"{X86} < %s", "CHECK-LABEL: pick:\nCHECK-NOT: cmov", SELECT),
        by("X86 DAG->DAG Instruction Selection", FORBIDDEN, "pick"),
    ),
    "assembly-wrong.ll": (
        checked(f"{X86} < %s", "CHECK-LABEL: scaled:\nCHECK: shll $5, %eax", IR),
        by("X86 DAG->DAG Instruction Selection", NEAREST),
    ),
    "assembly-constant.ll": (
        checked(f"{X86} < %s", "CHECK-LABEL: f:\nCHECK: xorl $4243, %eax", CONSTANT),
        NONE + "no pass ever had the wanted text",
    ),
    "assembly-late.ll": (
        checked(
            f"{X86} < %s",
            "CHECK-LABEL: f:\nCHECK: %bb.0:\nCHECK-NEXT: subl %eax, %eax",
            "\ndefine i32 @f() { ret i32 0 }\n",
        ),
        by("postrapseudos", IN_PLACE, "f"),
    ),
    "llc-crash.ll": (
        f"; RUN: {X86} %s -o %t\n{failing.UNSELECTABLE}",
        "llc crashes in the pass X86 DAG->DAG Instruction Selection, on the function @barrier",
    ),
    "llc-error.ll": (
        f'; RUN: {X86} %s -o %t\ndeclare void @no() "dontcall-error"\n'
        "define void @f() {\n  call void @no()\n  ret void\n}\n",
        "llc reports an error in the pass X86 DAG->DAG Instruction Selection, on the function @f",
    ),
    "run-pass-removed.mir": (of_mir("CHECK: MOV32ri 41"), by("dead-mi-elimination", REMOVED, "twice")),
    "run-pass-made.mir": (
        of_mir("CHECK-LABEL: name: twice\nCHECK-NOT: IMUL32rr %2, %2"),
        by("machine-cse", FORBIDDEN, "twice"),
    ),
    "run-pass-kept.mir": (
        of_mir("CHECK-LABEL: name: twice\nCHECK-NOT: IMUL32rr"),
        "the forbidden text comes from the input",
    ),
    "run-pass-wrong.mir": (
        of_mir("CHECK-LABEL: name: twice\nCHECK: ADD32ri\nCHECK-NEXT: IMUL32rr %2, %0"),
        by("machine-cse", IN_PLACE, "twice"),
    ),
    "run-pass-error.mir": (
        f"# RUN: {X86} -run-pass=machine-cse,legalizer %s -o %t{ILLEGAL}",
        "llc reports an error in the pass legalizer, on the function @wide",
    ),
    "run-pass-broken.mir": (
        f"# RUN: {X86} -verify-machineinstrs -run-pass=machine-cse,regallocfast %s -o %t{MIR}",
        "llc fails verification after the pass regallocfast, on the function @twice",
    ),
    "start-before-removed.mir": (
        of_mir(
            "CHECK-LABEL: name: twice\nCHECK: MOV32ri 41",
            START_AND_STOP,
        ),
        by("dead-mi-elimination", REMOVED, "twice"),
    ),
    "start-before-made.mir": (
        of_mir("CHECK-LABEL: name: twice\nCHECK-NOT: IMUL32rr %2, %2", START_AND_STOP),
        by("machine-cse", FORBIDDEN, "twice"),
    ),
    "start-before-wrong.mir": (
        of_mir("CHECK-LABEL: name: twice\nCHECK: ADD32ri\nCHECK-NEXT: IMUL32rr %2, %0", START_AND_STOP),
        by("machine-cse", IN_PLACE, "twice"),
    ),
    "start-before-broken.mir": (
        f"# RUN: {X86} -O0 -verify-machineinstrs -start-after=twoaddressinstruction %s -o %t{MIR}",
        "llc fails verification after the pass regallocfast, on the function @twice",
    ),
    "start-before-assembly.mir": (
        of_mir("CHECK-LABEL: twice:\nCHECK: $41", "-start-before=early-tailduplication"),
        by("dead-mi-elimination", REMOVED, "twice"),
    ),
    "start-before-error.mir": (
        f"# RUN: {X86} -global-isel -start-before=legalizer %s -o %t{ILLEGAL}",
        "llc reports an error in the pass legalizer, on the function @wide",
    ),
    "run-pass-crash.mir": (
        f"# RUN: {X86} -run-pass=machine-cse,postrapseudos %s -o %t{MIR}",
        "llc crashes in the pass postrapseudos, on the function @twice",
    ),
    "start-before-crash.mir": (
        f"# RUN: {X86} -start-before=postrapseudos %s -o %t{MIR}",
        "llc crashes in the pass postrapseudos, on the function @twice",
    ),
    # Clang.
    "inlined.c": (of_c("CHECK: call {{.*}}@twice"), by("inline", REMOVED, "user")),
    "before-inlining.c": (of_c("CHECK-LABEL: @user\nCHECK-NOT: shl"), by("instcombine", FORBIDDEN, "twice")),
    "cc1.c": (
        of_c("CHECK-LABEL: @user\nCHECK: entry:\nCHECK-NEXT: shl nsw i32 %y, 2", "clang -cc1 -O1 -emit-llvm %s -o -"),
        by("instcombine", IN_PLACE, "twice"),
    ),
    "assembly.c": (
        of_c("CHECK-LABEL: user:\nCHECK: call{{.*}}twice", "clang --target=x86_64 -O1 -S %s -o -"),
        by("inline", REMOVED, "user"),
    ),
    "required-later.c": (
        of_c(
            "CHECK-LABEL: user:\nCHECK: call{{.*}}twice",
            "clang --target=x86_64-linux -O1 -fsanitize=thread -S %s -o -",
            "\nstatic int twice(int *p) { return *p * 2; }\nint user(int *p) { return twice(p); }\n",
        ),
        NONE + "the wanted text changes in inline or in ModuleThreadSanitizerPass, which cannot be skipped",
    ),
    "crash.c": ("// RUN: clang -c %s -o %t\n#pragma clang __debug crash\n", "clang crashes in the front end"),
    "error.c": ("// RUN: clang -c %s -o %t\nint oops(\n", "clang reports an error in the front end"),
    "back-end.c": (
        "// RUN: clang --target=x86_64 -O1 -c %s -o %t\n"
        'void b(void) __asm("llvm.amdgcn.s.barrier");\nvoid f(void) { b(); }\n',
        "clang crashes in the pass X86 DAG->DAG Instruction Selection, on the function @f",
    ),
    "as-dxc-removed.hlsl": (of_c("CHECK: mul", CLANG_DXC, EXPORTED), by("instcombine", REMOVED, "_Z5eighti")),
    "as-dxc-made.hlsl": (of_c("CHECK-NOT: shl", CLANG_DXC, EXPORTED), by("instcombine", FORBIDDEN, "_Z5eighti")),
    "as-dxc-wrong.hlsl": (
        of_c("CHECK: shl nsw i32 %0, 2", CLANG_DXC + " -Fc %t && cat %t", EXPORTED),
        by("instcombine", NEAREST, "_Z5eighti"),
    ),
    "as-dxc-crash.hlsl": (f"// RUN: {CLANG_DXC}\n#pragma clang __debug crash\n", "clang crashes in the front end"),
    "as-dxc-error.hlsl": (
        f"// RUN: {CLANG_DXC} -Xclang -fprofile-sample-use=%s{EXPORTED}",
        "clang reports an error in the pass sample-profile",
    ),
    # MLIR.
    "folded.mlir": (of_c("CHECK: arith.subi", MLIR_OPT, MLIR), by("canonicalize", REMOVED, "none")),
    "made.mlir": (
        of_c("CHECK-NOT: constant 4", FUNCTIONS.format("canonicalize"), MLIR),
        by("canonicalize", FORBIDDEN, "none"),
    ),
    "wrong.mlir": (
        of_c("CHECK-LABEL: @none\nCHECK-NEXT: arith.constant 5 : i32", MLIR_OPT, MLIR),
        by("canonicalize", IN_PLACE, "none"),
    ),
    "split.mlir": (
        of_c(
            "CHECK-LABEL: @none\nCHECK-LABEL: @none\nCHECK: arith.subi",
            f"{MLIR_OPT} -split-input-file",
            "\nfunc.func @none() { return }\n// -----" + MLIR,
        ),
        by("canonicalize", REMOVED, "none"),
    ),
    "crash.mlir": (
        f"// RUN: {FUNCTIONS.format('test-pass-crash')}{MLIR}",
        "mlir-opt crashes in the pass test-pass-crash, on the function @none",
    ),
    "error.mlir": (
        f"// RUN: mlir-opt %s -cse -test-pass-failure{MLIR}",
        "mlir-opt reports an error in the pass test-pass-failure",
    ),
    "broken.mlir": (
        f"// RUN: {FUNCTIONS.format('test-pass-create-invalid-ir')}{MLIR}",
        "mlir-opt fails verification after the pass test-pass-create-invalid-ir, on the function @none",
    ),
    "newer-removed.mlir": (
        of_c("CHECK: arith.subi", "newer-opt %s -cse -canonicalize", MLIR),
        by("canonicalize", REMOVED, "none"),
    ),
    "newer-error.mlir": (
        f"// RUN: newer-opt %s -cse -test-pass-failure{MLIR}",
        "newer-opt reports an error in the pass test-pass-failure",
    ),
    "newer-crash.mlir": (
        f"// RUN: newer-opt %s -cse -test-pass-crash{MLIR}",
        "newer-opt crashes in the pass test-pass-crash",
    ),
    # DXC.
    "removed.hlsl": (of_c("CHECK: fdiv", "%dxc -T ps_6_0 %s", QUARTER), by("instcombine", REMOVED, "main")),
    "wrong.hlsl": (
        of_c("CHECK: fmul fast float %1, 5.000000e-01", "%dxc -T ps_6_0 %s", QUARTER),
        by("instcombine", NEAREST, "main"),
    ),
    "wrong-before-a-rewrite.hlsl": (
        of_c(
            "CHECK: call void @dx.op.storeOutput.f32(i32 5, i32 0, i32 5, i8 0, float 3.000000e+00)",
            "%dxc -T ps_6_0 %s",
            "\nfloat main(int k : K) : SV_Target { float whole; modf(3.5, whole); return whole; }\n",
        ),
        by("dxilgen", NEAREST, "main"),
    ),
    "without-a-gap.hlsl": (
        of_c(
            "CHECK-NOT: i19",
            "%dxc -T ps_6_0 %s",
            "\nbool odd(uint k) { switch (k) { case 0: case 7: case 18: return false; } return true; }\n"
            "float main(uint k : K) : SV_Target { if (odd(k)) return 2; return 3; }\n",
        ),
        by("simplifycfg", FORBIDDEN, "main"),
    ),
    "lost-word.hlsl": (
        of_c(
            "CHECK: addrspace(3) global [4 x float] undef, align 8",
            "%dxc -T cs_6_0 %s",
            "\ngroupshared float2x2 turn;\nRWStructuredBuffer<float2x2> b;\n"
            "[numthreads(2, 1, 1)] void main() { turn = b[0]; GroupMemoryBarrier(); b[1] = turn; }\n",
        ),
        f"the pass hlmatrixlower {NEAREST}",
    ),
    "spirv.hlsl": (
        of_c("CHECK-NOT: OpFMul", "%dxc -T ps_6_0 -spirv %s", QUARTER),
        by("simplify-instructions", FORBIDDEN, "main"),
    ),
    "crash.hlsl": (failing.CRASH, f"DXC crashes in the pass {failing.CRASHING_PASS}, on the function @main"),
    "victim.hlsl": (
        "// RUN: %dxc -T ps_6_0 %s\ncbuffer C { float2 rows[4]; float4 wide[2]; };\n"
        "float main() : SV_Target { static const float flat[8] = (float[8])wide; return flat[6]; }\n",
        "the pass scalarrepl-param-hlsl breaks the IR, and then DXC crashes in the pass dxilgen, on the function @main",
    ),
    "invalid.hlsl": (
        "// RUN: %dxc -T ps_6_0 %s\n"
        "float main(uint2 a : A) : SV_Target { return (uint64_t)a.x * a.y > 0xffffffffull; }\n",
        "DXC fails validation after the pass instcombine, on the function @main",
    ),
    "dxopt.ll": (of_opt("CHECK: mul", "%dxopt %s -gvn -instcombine -S"), by("instcombine", REMOVED)),
}

# LLVM 23 writes `Name: argument{options}` for `Name (argument)`.
NEWER_BANNERS = rf"""#!/bin/bash
set -o pipefail
{{ {LLVM_BIN}/mlir-opt "$@" 2>&1 >&3 | sed -E '/IR Dump/s/ \(([-a-z]+)\)/: \1{{ a=(1) }}/' >&2; }} 3>&1
"""
PROGRAMS = {
    "newer-opt": NEWER_BANNERS,
    "quiet-opt": f'#!/bin/sh\n[ "$1" = --help ] || exec {LLVM_BIN}/opt "$@"\n',
    "moody-opt": f'#!/bin/sh\ncase "$*" in *-print-*) shift; set -- -passes=dce "$@";; esac\n'
    f'exec {LLVM_BIN}/opt "$@"\n',
}


def reports(output):
    sections = re.split(r"^_+ .*?:: (\S+) _+\r?$", output, flags=re.MULTILINE)[1:]
    return dict(zip(sections[::2], sections[1::2], strict=True))


def findings(output):
    return {name: re.findall(r"^bisect: (.*?)\r?$", text, re.MULTILINE) for name, text in reports(output).items()}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    files = {name: text for name, (text, _) in CASES.items()} | {"passes.ll": of_opt("CHECK: shl")}
    programs = {f"bin/{name}": text for name, text in PROGRAMS.items()}
    root = write(tmp_path_factory.mktemp("bisect"), {"lit.cfg.py": SUITE, "pytest.ini": "", **files, **programs})
    for name in programs:
        (root / name).chmod(0o755)
    for name in ("toy", "private-opt"):
        (root / "bin" / name).symlink_to(f"{LLVM_BIN}/opt")
    return root


@pytest.fixture(scope="module")
def run(root):
    return run_pytest(root, "--lit-bisect", "-v", f"--lit-path={LLVM_BIN}")


@pytest.mark.parametrize("name", CASES)
def test_the_finding(run, name):
    assert findings(run.output).get(name) == [CASES[name][1]]


def test_verdicts_stay(run):
    assert run.verdicts == dict.fromkeys(CASES, "FAIL") | {"passes.ll": "PASS"}


def test_every_pass_that_is_named_is_confirmed(run):
    named = {name for name, (_, sentence) in CASES.items() if re.match(r"the pass|.* (in|after) the pass ", sentence)}
    confirmed = {name for name, text in reports(run.output).items() if "\n  confirmed: " in text}
    assert named - confirmed == {"back-end.c", "spirv.hlsl"}  # These cannot be stopped at their passes.


def test_the_report_shows_the_change(run):
    assert "\n  -  %c = mul i32 %a, 16\n" in (report := reports(run.output)["removed.ll"])
    assert "\n  +  %c = shl i32 %a, 4\n" in report
    assert "%a, %b" not in report.partition("bisect: ")[2]


ALONE = {
    "removed.ll": ("mul i32 %a, 16", "shl i32 %a, 4"),
    "legacy-made.ll": ("atomicrmw nand", "cmpxchg"),
    "run-pass-removed.mir": ("MOV32ri 41", "IMUL32rr %2, %2"),
    "before-inlining.c": ("mul nsw", "shl nsw"),
    "made.mlir": ("arith.subi", "arith.constant 4"),
}


@pytest.mark.parametrize("name", ALONE)
def test_the_printed_command_runs_the_pass_alone(root, run, name):
    words = shlex.split(re.findall(r"to run the pass alone: (.*)", reports(run.output)[name])[0])
    before, after = ALONE[name]
    assert before in (root / words[-3]).read_text()
    output = subprocess.run(words, cwd=root, check=True, capture_output=True, text=True).stdout
    assert (before in output, after in output) == (False, True)


def test_the_printed_command_crashes(root, run):
    words = shlex.split(re.findall(r"to run the pass alone: (.*)", reports(run.output)["crash.ll"])[0])
    assert "instcombine" not in " ".join(words)
    assert subprocess.run(words, cwd=root, env={"LLVM_DISABLE_SYMBOLIZATION": "1"}, capture_output=True).returncode < 0


def test_with_filechecks_executable(tmp_path):
    write(tmp_path, {"lit.cfg.py": SUITE, "a.ll": CASES["nearest.ll"][0]})
    run = run_pytest(tmp_path, "--lit-bisect", "--lit-spawn", f"--lit-path={LLVM_BIN}")
    assert findings(run.output) == {"a.ll": [CASES["nearest.ll"][1]]}, run


def test_a_family_that_does_not_exist(tmp_path):
    write(tmp_path, {"lit.cfg.py": SUITE + 'config.compilers = {"opt": "gcc"}', "a.ll": CASES["removed.ll"][0]})
    run = run_pytest(tmp_path, "--lit-bisect", f"--lit-path={LLVM_BIN}")
    assert "config.compilers must map names of programs to one of dxc, " in findings(run.output)["a.ll"][0]


@pytest.mark.windows
def test_in_dxcs_own_harness(tmp_path):
    files = {
        "pytest.ini": "[pytest]\nhlsl_filecheck_paths = shaders",
        "shaders/a.hlsl": CASES["removed.hlsl"][0].replace("%s |", "%s 2>&1 |"),
        "shaders/b.hlsl": checked(
            "%dxc -T ps_6_0 -fcgl %s | %opt -S -mem2reg -instcombine", "CHECK: alloca", QUARTER, "//"
        ),
    }
    run = run_pytest(write(tmp_path, files), "--lit-bisect", "shaders")
    assert findings(run.output) == {
        "shaders/a.hlsl": [CASES["removed.hlsl"][1]],
        "shaders/b.hlsl": [by("mem2reg of dxopt", REMOVED, "main")],
    }, run
