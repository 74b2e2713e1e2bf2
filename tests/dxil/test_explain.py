import subprocess
import sys

import pytest

from pytest_dxil.dxil.calls import explain, opcode_fault

SIN = b"  %2 = call float @dx.op.unary.f32(i32 13, float %1)"
COS = b"  %3 = call float @dx.op.unary.f32(i32 12, float %1)"
LOAD = b"  %1 = call float @dx.op.loadInput.f32(i32 4, i32 0, i32 0, i8 0, i32 undef)"
WANTS_COS = b"// CHECK: call float @dx.op.unary.f32(i32 12, float %9)"
DIFFER = "the CHECK wants opcode 12 (Cos), but the output has opcode 13 (Sin)"


def test_each_call_shown_is_named_once():
    assert explain(b"CHECK: fadd", [LOAD, SIN, SIN, b"ret void"], None) == [
        "dx.op 4 is LoadInput(inputSigId, rowIndex, colIndex, gsVertexAxis)",
        "dx.op 13 is Sin(value)",
    ]


def test_opcodes_differ():
    assert explain(WANTS_COS, [LOAD, SIN], SIN)[0] == DIFFER
    assert explain(WANTS_COS, [LOAD, SIN], None)[0] == DIFFER


@pytest.mark.parametrize(("shown", "nearest"), [([SIN, COS], COS), ([SIN, COS], None), ([LOAD], None)])
def test_opcodes_do_not_differ(shown, nearest):
    assert not any("wants" in note for note in explain(WANTS_COS, shown, nearest))


def test_a_checkout_gives_descriptions_and_a_bad_one_hides_no_failure(tree, tmp_path):
    line = b"call void @dx.op.blend.f32.m(i32 -2147483648, %m %0)"
    assert explain(None, [line], None) == ["dx.op -2147483648 is not known to DXC v1.8.2405"]
    assert "is Blend(matrix): - <script>" in explain(None, [line], None, str(tree))[0]
    assert "not the top of a DXC checkout" in explain(None, [line], None, str(tmp_path))[0]


def test_the_data_loads_only_for_a_call():
    code = (
        "from pytest_dxil.dxil import calls, loading; loading.read_shipped = None;"
        "assert calls.explain(b'a', [b'dx.op'], b'b') == []; assert calls.opcode_fault(b'dx.op.unary') is None"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


FAULTS = {
    "right": (b"@dx.op.unary.f32(i32 13, float", None),
    "other-class": (b"@dx.op.unary.f32(i32 4, float", "opcode 4 is LoadInput, of dx.op.loadInput, not of dx.op.unary"),
    "gives-the-right-one": (b"dx.op.createHandle(i32 59,", "which has 57 (CreateHandle)"),
    "misspelt-class": (b"@dx.op.loadinput.f32(i32 4,", "not of dx.op.loadinput"),
    "longer-class": (b"@dx.op.sample.f32(i32 62,", "is SampleLevel"),
    "class-ends-in-a-regex": (b"@dx.op.sample{{.*}}(i32 62,", None),
    "overload-is-a-regex": (b"@dx.op.unary.{{(f16|f32)}}(i32 4,", "is LoadInput"),
    "overload-is-a-variable": (b"@dx.op.unary.[[TY]](i32 4)", "is LoadInput"),
    "quoted-overload": (b'@"dx.op.createHandleForLib.class.Buffer<vector<float, 4> >"(i32 57,', "is CreateHandle,"),
    "opcode-is-a-regex": (b"@dx.op.unary.f32(i32 {{[0-9]+}},", None),
    "opcode-may-go-on": (b"@dx.op.unary.f32(i32 1", None),
    "opcode-goes-on-in-a-regex": (b"@dx.op.unary.f32(i32 1{{[23]}},", None),
    "opcode-cannot-go-on-to-fit": (b"@dx.op.unary.f32(i32 57", "is CreateHandle"),
    "declaration": (b"declare float @dx.op.unary.f32(i32, float)", None),
    "second-call": (b"@dx.op.unary.f32(i32 13,{{.*}}@dx.op.binary.f32(i32 13,", "not of dx.op.binary"),
    "opcode-of-the-next-callee": (b"@dx.op.unary.{{.*}} @other(i32 4,", None),
    "unknown-opcode": (b"@dx.op.unary.f32(i32 999,", "has no opcode 999 in dx.op.unary"),
    "a-later-dxc": (b"@dx.op.hitObject_MakeNop(i32 266)", None),
}


@pytest.mark.parametrize(("pattern", "fault"), FAULTS.values(), ids=FAULTS)
def test_opcode_fault(pattern, fault):
    found = opcode_fault(pattern)
    assert found is None if fault is None else fault in found
