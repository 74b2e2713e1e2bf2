import dataclasses
import subprocess
import sys

import pytest
from tiny_dxc import AWKWARD, EXPERIMENTAL, write_tree

from pytest_dxil.dxil import load, loading, refresh
from pytest_dxil.errors import InputError


def test_the_shipped_data_is_whole():
    db = load()
    assert db.release == "v1.8.2405"
    assert [operation.opcode for operation in db.operations] == list(range(258))
    sizes = [len(part) for part in (db.instructions, db.passes, db.rules, db.enums, db.counters, db.intrinsics)]
    assert sizes == [55, 137, 267, 15, 24, 914]


def test_an_operation_has_its_facts():
    sample = load().operation("sample")
    assert (sample.opcode, sample.op_class, sample.attribute) == (60, "sample", "readonly")
    assert sample.signature.startswith("%dx.types.ResRet.$T @dx.op.sample.$T(i32, %dx.types.Handle, %dx.types.Handle,")
    assert "gradient" in sample.flags
    assert sample.is_allowed_in("pixel", (6, 0))
    assert not sample.is_allowed_in("vertex", (6, 8))
    assert not load().operation("ViewID").is_allowed_in("pixel", (6, 0))
    with pytest.raises(InputError, match="nearest are pixel"):
        sample.is_allowed_in("pixl", (6, 0))


def test_records_are_read_only_all_the_way_down():
    with pytest.raises(dataclasses.FrozenInstanceError):
        load().operation(4).name = "x"
    assert isinstance(hash(load()), int)  # A list or a dict anywhere would raise.


def test_the_shipped_file_is_as_the_refresh_command_writes_it():
    assert refresh.dump(load()) == loading.SHIPPED.read_text()


def test_refreshing_keeps_facts_and_no_sentence(tree, tmp_path):
    output = tmp_path / "data.json"
    subprocess.run([sys.executable, "-m", "pytest_dxil.dxil.refresh", tree, "-o", output], check=True)
    assert "script" not in output.read_text()
    assert "must be" not in output.read_text()
    stored, live = loading.read_shipped(output), load(tree)
    assert stored.origin == "DXC v1.2.3"
    assert (stored.intrinsics, stored.interpretations) == (live.intrinsics, live.interpretations)
    assert [each.signature for each in stored.operations] == [each.signature for each in live.operations]
    assert stored.operation("Twist").translated_shader_model == (6, 0)


def test_a_checkout_of_the_older_layout(tmp_path):
    db = load(write_tree(tmp_path, newer=False))
    twist = db.operation("Twist")
    assert twist.signature == "$T @dx.op.knob.$T(i32, $T, i8)"
    assert (twist.overloads, twist.flags, twist.description) == (("f16", "f32"), ("wave",), AWKWARD)
    way = twist.operands[2]
    assert (way.unsigned, way.constant, way.enum, way.max_value) == (True, True, "Way", 1)
    assert db.operation(1).signature == "void @dx.op.cbufferLoad(i32, %dx.types.Handle)"
    assert [(each.name, each.opcode, each.unsigned_opcode) for each in db.intrinsics] == [
        ("bend", 0, None),
        ("spin", 1, 2),
    ]
    assert db.intrinsics[0].signature == "float<2, 3> bend(in out float<2, 3> x)"
    assert [dataclasses.astuple(each) for each in db.interpretations] == [("Depth", "PSOut", "NotPacked", (6, 1))]
    assert [each.value for each in db.enum("Way").values] == [0, 4]
    assert [each.value for each in db.enum("SemanticKind").values] == [0, 1]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_checkout_of_the_newer_layout(tree):
    db = load(tree)
    assert db.operation(EXPERIMENTAL) is db.operation(-EXPERIMENTAL) is db.operation("blend")
    assert db.operation("Blend").overload_sets == (("f32", "vector<f32>"), ("object",))
    assert db.operation(2).reserved
    assert db.enum("OpCode").values[-1].value == EXPERIMENTAL
    spin = db.intrinsics[1]
    assert (spin.opcode, spin.unsigned_opcode, spin.shader_model) == (40, 41, (6, 10))


def test_the_environment_names_a_checkout_and_an_argument_wins(tree, tmp_path, monkeypatch):
    monkeypatch.setenv("HLSL_SRC_DIR", str(tree))
    assert load().find("Blend")
    assert not load(write_tree(tmp_path, newer=False)).find("Blend")


BROKEN = {
    "raises": ("\nraise ValueError('bad row')", r"hctdb.py:2: .*ValueError: bad row"),
    "syntax": ("\n\ndef (", r"hctdb.py:3: .*SyntaxError"),
    "exits": ("raise SystemExit(3)", r"hctdb.py:1: .*SystemExit: 3"),
    "dies": ("import os; os._exit(9)", r"hctdb_instrhelp.py: .*ended the process with code 9"),
    "another-shape": ("dxil = everything = hlsl = 0", r"hctdb_instrhelp.py: .*no attribute 'instr'"),
}


@pytest.mark.parametrize(("source", "message"), BROKEN.values(), ids=BROKEN)
def test_a_broken_checkout_names_the_place(tmp_path, source, message):
    (write_tree(tmp_path) / "utils/hct/hctdb.py").write_text(source)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_a_tree_that_is_not_dxcs(tmp_path, tree):
    with pytest.raises(InputError, match=r"hctdb_instrhelp.py: no such file, so .* is not the top of a DXC checkout$"):
        load(tmp_path)
    with pytest.raises(InputError, match="absent: no such folder"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match=f"did you mean {tree}"):
        load(tree / "utils")


@pytest.mark.parametrize("key", ["4", "0x4", "loadInput", "LOADINPUT", "@dx.op.loadInput.f32"])
def test_show(command, key):
    shown = command("show", key).out
    assert shown.startswith("LoadInput (opcode 4)\n")
    assert "3  colIndex      i8, unsigned\n" in shown


def test_show_a_class_and_a_checkouts_operation(command, tree):
    assert command("show", "dot2").out.count("(opcode ") == 1
    assert "Sin (opcode 13)" in command("show", "unary").out
    assert "Blend (opcode 2147483648): - <script>" in command("--dxc-source", tree, "show", "-2147483648").out


SHOWN = {
    "dxil-loop-unroll": "dxil-loop-unroll (pass)\n  class    DxilLoopUnroll\n",
    "DxilLoopUnroll": "    MaxIterationAttempt   unsigned\n",
    "sm.opcode": "SM.OPCODE (validation rule)\n  identifier  SmOpcode\n",
    "InstrOload": "INSTR.OLOAD (validation rule)",
    "lerp": "lerp (intrinsic IOP_lerp, opcode ",
    "saturate": "Saturate (opcode 7)\n",
    "SATURATE": "\n\nsaturate (intrinsic IOP_saturate",
    "Texture2D.Sample": "  Texture2D\n    $classT Sample(in sampler s, in float<2> x)  [readonly]\n",
}


@pytest.mark.parametrize("key", SHOWN)
def test_show_finds_each_kind(command, key):
    assert SHOWN[key] in command("show", key).out


UNKNOWN = {
    "misspelt-pass": (("show", "dxilgem"), "unknown pass, rule or intrinsic 'dxilgem'; the nearest are dxilgen"),
    "misspelt": (("show", "lodInput"), "unknown operation 'lodInput'; the nearest are LoadInput"),
    "part-of-a-name": (("show", "lod"), "CalculateLOD"),
    "like-none": (("show", "zzzz"), "there are TempRegLoad"),
    "opcode": (("show", "300"), "unknown opcode 300; the nearest are 257 (StartInstanceLocation)"),
    "opcode-that-wraps": (("show", str(2**32 + 4)), "unknown opcode"),
    "negative-opcode": (("show", "-1"), "the nearest are 0 (TempRegLoad)"),
    "kind": (("gen", "enum"), "unknown kind 'enum'; the nearest are enums"),
    "kind-like-none": (("gen", "zzzz"), "there are docs-ref, docs-spec"),
    "html-of-a-header": (("gen", "enums", "--html"), "--html is for docs-spec"),
    "output-folder": (("gen", "enums", "-o", "absent/x.h"), "absent/x.h: cannot write it"),
}


@pytest.mark.parametrize(("words", "message"), UNKNOWN.values(), ids=UNKNOWN)
def test_bad_arguments(command, words, message):
    result = command(*words)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
