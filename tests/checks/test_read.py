"""Finding the language and the functions of what the real tools print."""

import subprocess

import pytest
from references import LLVM_BIN

from pytest_dxil.checks.ir_diff import diff
from pytest_dxil.checks.read import Language, read

IR = """\
declare void @h()
define i32 @f(i32 %x) {
  %y = mul i32 %x, 7
  ret i32 %y
}
define void @g() {
  call void @h()
  ret void
}
"""
MLIR = """\
func.func private @h()
func.func @f(%x: i32) -> i32 {
  %y = scf.execute_region -> i32 {
    %c = arith.constant 7 : i32
    scf.yield %c : i32
  }
  return %y : i32
}
func.func @g() {
  return
}
"""
X86 = "llc -mtriple=x86_64-linux"
CASES = {
    "opt": ("opt -S", IR, Language.LLVM, ["@f", "@g"]),
    "mir-file": (f"{X86} -stop-after=finalize-isel", IR, Language.MACHINE_IR, ["f", "g"]),
    "mir-dump": (f"{X86} -print-after=finalize-isel -filetype=null", IR, Language.MACHINE_IR, ["f", "g"]),
    "assembly": (X86, IR, Language.ASSEMBLY, ["f", "g"]),
    "mlir": ("mlir-opt", MLIR, Language.MLIR, ["@f", "@g"]),
    "generic-mlir": ("mlir-opt -mlir-print-op-generic", MLIR, Language.MLIR, ["@f", "@g"]),
}


def printed(command, source):
    tool, *words = command.split()
    done = subprocess.run([f"{LLVM_BIN}/{tool}", *words], input=source, text=True, capture_output=True, check=True)
    return done.stdout + done.stderr


@pytest.mark.parametrize(("command", "source", "language", "names"), CASES.values(), ids=CASES)
def test_a_change_is_found_in_its_function(command, source, language, names):
    old, new = printed(command, source), printed(command, source.replace(" 7", " 1234"))
    assert read(old).language is language
    assert [function.name for function in read(old).functions] == names
    changes = diff(old, new)
    assert {changes.new.owners[line] for line in changes.added} - {""} == {names[0]}
    assert not diff(old, old)


def test_a_function_that_a_crash_cut_short_reaches_to_the_end():
    output = read(IR.partition("  ret void")[0])
    assert output.text_of(output.functions[-1]) == "define void @g() {\n  call void @h()"
