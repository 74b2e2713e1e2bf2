"""The search, and the cuts of each language."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from references import llvm_tool

from pytest_dxil.reduce import hlsl, mlir
from pytest_dxil.reduce.search import Search, Workers, line_cuts

LINES = "".join(f"line {number}\n" for number in range(1000))


def test_a_long_dead_stretch_takes_few_trials():
    trials = []
    search = Search(LINES, lambda text: "line 500\n" in text, on_trial=trials.append)
    search.run([line_cuts])
    assert search.best == "line 500\n"
    assert len(trials) < 80


@pytest.mark.windows
def test_the_result_does_not_depend_on_the_number_of_workers():
    def history(workers):
        trials = []
        holds = lambda text: text.count("7\n") >= 9 and len(text) % 7 != 3  # noqa: E731
        Search(LINES, holds, on_trial=trials.append, workers=workers).run([line_cuts])
        return trials

    with ThreadPoolExecutor(5) as executor:
        assert history(Workers(executor, 5)) == history(None)


ANNOTATIONS = {
    "register": "Texture2D image : register(t3, space1);",
    "packoffset": "float4 tint : packoffset(c2);",
    "attribute": "[WaveSize(4, 2)] void main() {}",
    "binding": "[[vk::binding(2, 3)]] SamplerState smooth;",
}


@pytest.mark.parametrize("source", ANNOTATIONS.values(), ids=ANNOTATIONS)
def test_an_annotation_is_tried_whole_or_not_at_all(source):
    annotation = source[source.index("(") : source.index(")") + 1]
    tried = []
    hlsl.shrink(Search(source + "\n", lambda text: bool(tried.append(text))), None)
    without = [text for text in tried if annotation not in text]
    assert not any(word in text for text in without for word in ("t3", "c2", "4,", "2,", "register", "binding"))
    assert any(text.strip() and ":" not in text and "[" not in text for text in without)


def test_what_a_valid_shader_needs_is_never_tried_without():
    source = "[numthreads(1, 1, 1)] float main(int k : K) : SV_Target { switch (k) { case 1: return 2; } }\n"
    tried = []
    hlsl.shrink(Search(source, lambda text: bool(tried.append(text))), None)
    for text in (each for each in tried if "main" in each):
        assert ("numthreads" in text, ": SV_Target" in text, "int k" in text) == (True, True, "int k : K" in text)
        assert "case" not in text or re.search(r"switch \(.*\) \{", text)


LOOP = """\
func.func @twice(%a: i32) -> i32 {
  %b = arith.addi %a, %a : i32
  return %b : i32
}
func.func @fold(%a: i32, %n: index, %m: memref<?xi32>) -> i32 attributes {note = 1} {
  %one = arith.constant 1 : index
  %first = func.call @twice(%a) : (i32) -> i32
  %all = scf.for %i = %one to %n step %one iter_args(%sum = %first) -> i32 {
    %item = memref.load %m[%i] : memref<?xi32>
    %part = arith.divsi %item, %sum : i32
    scf.yield %part : i32
  }
  return %all : i32
}
"""


def test_an_operation_of_mlir_is_freed_from_its_loop_and_its_operands():
    def holds(text):
        return "divsi" in subprocess.run([llvm_tool("mlir-opt")], input=text, text=True, capture_output=True).stdout

    search = Search(LOOP, lambda text: "divsi" in text and holds(text))
    mlir.shrink(search)
    assert search.best == "func.func @fold(%item: i32, %a: i32) {\n  %part = arith.divsi %item, %a : i32\n  return\n}\n"
