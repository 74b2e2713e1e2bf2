import json
from types import SimpleNamespace

import pytest

from pytest_dxil.dxil import load
from pytest_dxil.errors import InputError
from pytest_dxil.features.coverage.feature import Coverage, Totals
from pytest_dxil.filecheck.records import CheckRun
from pytest_dxil.transcript import Route, RunLine, Step, Transcript, Verdict

SIN = b"  %2 = call float @dx.op.unary.f32(i32 13, float %1)\n"
VERSION_1 = """{"format": 1, "test": "a.hlsl", "calls": [[13, "unary", "f32"], [80, "barrier", ""]],
"passes": ["S", "gvn"], "messages": ["Loop must have break."]}"""


def step(*argv, cwd=".", **more):
    return Step(argv=argv, cwd=str(cwd), route=Route.SPAWNED, **more)


def note(*steps, test="t"):
    transcript = Transcript("t", Verdict.PASS, [RunLine(1, "", list(steps))])
    return json.loads(json.dumps(Coverage.to_json(Coverage(None).observe(SimpleNamespace(name=test), transcript))))


def summarize(values, source=None):
    return Totals(load(source), [Coverage.from_json(value) for value in values])


def report(*values, source=None):
    return " ".join(" ".join(summarize(values, source).lines(verbose=True)).split()) + " "


CALLS = {
    "value": (SIN, [[13, "unary", "f32"]]),
    "once": (SIN * 3, [[13, "unary", "f32"]]),
    "void-tail-crlf": (b"  tail call void @dx.op.barrier(i32 80, i32 9)\r\n", [[80, "barrier", ""]]),
    "quoted": (b'%"a b" = call %h @"dx.op.x.class.T<a, 4>"(i32 160, %t %1)', [[160, "x", "class.T<a, 4>"]]),
    "declaration": (b"declare float @dx.op.unary.f32(i32, float)\n", []),
    "embedded-source": (b'!9 = !{!"// CHECK:' + SIN.rstrip() + b'"}\n', []),
    "echoed-check": (b"; CHECK:" + SIN, []),
    "echoed-check-then-the-call": (b"; CHECK:" + SIN + SIN, [[13, "unary", "f32"]]),
    "source-under-a-diagnostic": (b"a.hlsl:9:3: error: expected id\n" + SIN + b"  ^\n", []),
    "quoted-in-an-error": (b"note: at '" + SIN, []),
}


@pytest.mark.parametrize(("output", "calls"), CALLS.values(), ids=CALLS)
def test_only_instructions_count(output, calls):
    assert note(step("dxc", stdout=output))["calls"] == calls


def test_filecheck_gives_its_input_and_not_its_complaints():
    assert note(step("FileCheck", check=CheckRun(input=SIN)))["calls"] == [[13, "unary", "f32"]]
    assert note(step("/bin/FileCheck", stderr=SIN))["calls"] == []


def test_passes_come_from_an_optimizers_arguments_and_its_pass_file(tmp_path):
    (tmp_path / "passes.txt").write_bytes(b"# -dse\r\n-sroa,RequiresDomTree=0\r\n")
    value = note(
        step("%opt", "-S", "-instcombine,NoSink=1"),
        step("/bin/dxopt.exe", "-pf", "passes.txt", "dce", cwd=tmp_path),
        step("opt", "-pf", "absent", cwd=tmp_path),
        step("dxc", "-verify"),
    )
    assert " passes reached: instcombine, sroa " in report(value)
    assert " passes 2 of 137 " in report(value)


def test_a_stored_note_of_version_1_merges_with_a_new_one():
    half = note(step("dxc", stdout=SIN + SIN.replace(b"f32", b"f16")))
    text = report(json.loads(VERSION_1), half)
    assert text.startswith("2 tests, against DXC v1.8.2405 operations 2 of 258 0% overloads 2 of ")
    assert " operations reached: Sin, Barrier " in text
    assert " overloads reached: Sin.f16, Sin.f32 " in text
    assert " passes reached: gvn " in text
    assert "validation rules need their messages" in text
    assert text == report(half, json.loads(VERSION_1))


def test_calls_that_the_database_lacks_are_listed_and_not_counted():
    output = SIN.replace(b"13", b"4") + SIN.replace(b"13", b"999") + SIN.replace(b"f32", b"i64")
    text = report(note(step("dxc", stdout=output)))
    assert "does not have: dx.op.unary.f32(4), dx.op.unary.f32(999), dx.op.unary.i64(13)" in text
    assert " operations 1 of 258 0% overloads 0 of " in text


def test_each_overload_set_counts_and_reserved_opcodes_do_not(tree):
    text = report(note(step("dxc", stdout=b"call void @dx.op.blend.v4f32.mA(i32 -2147483648)")), source=tree)
    assert " operations 1 of 3 " in text
    assert " overloads reached: Blend.vector<f32>, Blend.$T1=object " in text


RULES = {
    "the-most-exact": (
        b"error: validation errors\r\n\r\nf.hlsl:1:2: error: x of y must be a constant. More\n",
        "TOY.EXACT",
    ),
    "the-loose": (b"Function: main: error: x must be float.\nValidation failed.\n", "TOY.LOOSE"),
    "not-the-validator": (b"f.hlsl:1:2: error: x must be float.\n", None),
    "an-echoed-check": (b"// CHECK: validation errors\n// CHECK: error: x must be float.\n", None),
}


@pytest.mark.parametrize(("output", "rule"), RULES.values(), ids=RULES)
def test_rules_are_known_by_their_messages(tree, output, rule):
    text = report(note(step("dxc", stderr=output)), source=tree)
    assert text.partition("validation rules reached: ")[2].strip() == (rule or "")


def test_long_lists_are_cut():
    assert "and 246 more (-v lists them)" in " ".join(" ".join(summarize([]).lines()).split())


@pytest.mark.parametrize(
    "change", [{"format": 0}, {"calls": [[1, 2, 3]]}, {"calls": [7]}, {"passes": [None]}, {"test": None}], ids=str
)
def test_a_malformed_note_is_refused(change):
    with pytest.raises(InputError, match="it is damaged"):
        summarize([json.loads(VERSION_1) | change])


def test_a_newer_note_is_refused_by_name():
    with pytest.raises(InputError, match="has format 2"):
        summarize([{"format": 2}])
