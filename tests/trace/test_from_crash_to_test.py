"""The whole way on one real crash, with the commands that each step prints. Each system has its own release of DXC."""

import re
import sys
from pathlib import Path

import failing_shaders as failing
import pytest
from suites import run_pytest, write

from pytest_dxil.cli import extract, reduce, trace
from pytest_dxil.system.quoting import split_words

SHADER, PASS = (failing.LATER_CRASH, "dxilgen") if sys.platform == "win32" else (failing.CRASH, failing.CRASHING_PASS)


def printed(name, output):
    return split_words(re.search(rf"{name} (.*?)\r?$", output, re.MULTILINE)[1])


@pytest.mark.windows
def test_the_way(command):
    report = run_pytest(write(".", {"a.hlsl": SHADER + "float spare() { return 1; }\n"}).absolute(), "--lit-bisect")
    assert f"bisect: DXC crashes in the pass {PASS}, on the function @main" in report.output

    traced = command(trace.main, "--html", "a.html", *printed("dxil-trace", report.output))[1]
    assert f"DXC crashes in the pass {PASS}" in Path("a.html").read_text(encoding="utf-8")

    assert command(reduce.main, *printed("dxil-reduce", traced))[0] == 0
    assert "spare" not in Path("a.small.hlsl").read_text()

    assert command(extract.main, "--reduce", *printed("dxil-extract", command(trace.main, "a.small.hlsl")[1]))[0] == 0
    again = command(reduce.main, "--keep", "no such words", "-o", "b.ll", f"a.small.{PASS}.ll")[1]
    assert f"in the pass {PASS}" in again
