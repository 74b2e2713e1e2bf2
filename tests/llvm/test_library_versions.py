"""A pass sees and does the same on each supported libLLVM, and no other version is loaded."""

import subprocess

import pytest
from references import libllvm23, program

from pytest_dxil.errors import InputError
from pytest_dxil.llvm import Function, Instruction, Metadata, Pass

IR = """
target triple = "dxil-pc-shadermodel6.6-compute"
@table = global [2 x i32] [i32 1, i32 -2]
@mixed = global { ptr, half, <2 x ptr> } { ptr @table, half 1.5, <2 x ptr> <ptr @table, ptr null> }
@list = global [1 x ptr] [ptr getelementptr (i8, ptr @table, i32 4)]
@other = alias i32, ptr @table
declare i32 @personality(...)
declare void @take(...)

define i32 @main(i32 %x, i1 %c, ptr %p) nounwind "hlsl.shader"="compute" "hlsl.numthreads"="8,4,1"
    personality ptr @personality {
entry:
  call void (...) @take(i1 true, i64 -7, i128 18446744073709551616, float 2.5, double -0.0, ptr null, i32 undef,
    i32 poison, <2 x i32> splat (i32 3), <2 x float> splat (float 0.5), <2 x i32> zeroinitializer, ptr @other,
    ptr blockaddress(@main, %no), ptr @mixed), !note !0
  %slot = alloca [2 x float]
  store i32 %x, ptr %slot
  %v = load float, ptr @table
  %n = fneg float %v
  %f = freeze i32 %x
  %s = select i1 %c, i32 %f, i32 4
  %old = atomicrmw add ptr @mixed, i32 %s monotonic
  br i1 %c, label %yes, label %no
yes:
  switch i32 %x, label %no [i32 1, label %more]
more:
  invoke void (...) @take() to label %last unwind label %pad
last:
  br label %no
pad:
  %caught = landingpad i32 cleanup
  resume i32 %caught
no:
  %r = phi i32 [0, %entry], [1, %yes], [2, %last]
  ret i32 %r
}

!info = !{!0}
!0 = !{!"text", i32 -1, float 1.5, null, ptr @take, !{i32 7}}
"""


def sketch(value):
    if isinstance(value, Metadata):
        return [sketch(one) if hasattr(one, "operands") else one for one in value]
    details = [value.opcode] if isinstance(value, Instruction) else []
    details += [dict(value.attributes)] if isinstance(value, Function) else []
    return type(value).__name__, value.name, value.type, value.number, *details


def describe(module):
    for value in (*module.globals, *module.functions, *module.instructions):
        print(sketch(value), [sketch(operand) for operand in value.operands])
    print(sketch(module.instructions[0].metadata("note")))


def edit(module):
    main = module.function("main")
    branch = main.blocks[0].instructions[-1]
    branch.set_operand(0, branch.insert_before("icmp eq i32 %0, 9", main.arguments[0]))
    branch.set_operand(-1, main.blocks[2])


def test_a_pass_sees_the_same_module(opt):
    opt.passes = [Pass("describe", describe)]
    arguments = ("-disable-output", "-passes=describe,print<dxil-metadata>,dxil-prepare,describe")
    on_22, on_23 = opt(*arguments, stdin=IR), opt(f"-libllvm={libllvm23()}", *arguments, stdin=IR)
    assert (on_23.exit_code, on_23.stderr.decode()) == (0, on_22.stderr.decode())
    assert all(text in on_23.stderr for text in (b"'float', 2.5)", b"'br')", b"'bitcast')", b"NumThreads: 8,4,1"))
    assert b"23.1" in opt(f"-libllvm={libllvm23()}", "-version").stdout


@pytest.mark.parametrize("version", [22, 23])
def test_an_operand_has_one_index(opt, version):
    opt.passes = [Pass("edit", edit)]
    library = [f"-libllvm={libllvm23()}"] if version == 23 else []
    assert "br i1 %0, label %more, label %no" in opt.text(IR, "edit", *library)


@pytest.mark.parametrize("version", [(21, 1), (23, 0), (24, 1)])
def test_an_unchecked_version_is_refused_whatever_its_name(opt, tmp_path, version):
    source = "void LLVMGetVersion(int *a, int *b, int *c) {{ *a = {}; *b = {}; *c = 0; }}".format(*version)
    library = tmp_path / "libLLVM.so"
    subprocess.run([program("gcc"), "-shared", "-xc", "-", "-o", library], input=source.encode(), check=True)
    expected = "this is libLLVM {}.{}.0, and only releases 22 and 23 are supported".format(*version)
    with pytest.raises(InputError, match=expected):
        opt("-S", f"-libllvm={library}")
