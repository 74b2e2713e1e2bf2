"""Each of the larger features once, through its command, on files as Windows saves them."""

import json
import os
import re
import shutil
import subprocess
import threading
from xml.etree import ElementTree

import pytest
from references import program
from served_dxc import demo_library
from suites import CONFIG, environment, run_pytest, write

from pytest_dxil.files import write_atomically

pytestmark = pytest.mark.windows

SHADER = """\
// RUN: %dxc -T ps_6_0 %s | FileCheck %s
// CHECK: call float @dx.op.unary.f32(i32 7, float %{{.*}})
float main(float x : X) : SV_Target { return saturate(x); }
"""
HLSL_CONFIG = (
    CONFIG + "config.suffixes += ['.hlsl', '.ll']\nconfig.substitutions += [('%dxc', 'dxc'), ('%dxopt', 'dxopt')]\n"
)
EVERY_VERDICT = {
    "lit.cfg.py": CONFIG,
    "pass.test": "RUN: echo a\n",
    "sub/fail é ж.test": "RUN: tool exit 2\n",
    "sub/xfail.test": "XFAIL: *\nRUN: false\n",
    "unsupported.test": "REQUIRES: gpu\nRUN: echo a\n",
}


def crlf(text):
    return text.replace("\n", "\r\n").encode()


def run(root, name, *arguments, answers=b""):
    command = [program(name), *arguments]
    done = subprocess.run(
        command, cwd=root, env=environment(), input=answers, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return done.returncode, done.stdout.decode(errors="replace")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "tests(é)"


def test_the_command_to_reproduce_runs_in_cmd(root):
    write(root, {"lit.cfg.py": CONFIG, "a & b/100%PATH%.test": "RUN: tool exit 2\n", "other.test": "RUN: echo\n"})
    line = re.search(r"to reproduce: (.*\S)", run_pytest(root, "--lit-param=a=b c").output)[1]
    env = environment(PYTEST_ADDOPTS="-p pytest_dxil.plugin")
    again = subprocess.run(line, shell=True, cwd=root, env=env, capture_output=True, text=True)
    assert " 1 failed in " in again.stdout, (line, again)


def test_an_update_and_a_review_keep_crlf_and_the_byte_order_mark(root):
    bom = b"\xef\xbb\xbf"
    files = {
        "lit.cfg.py": HLSL_CONFIG,
        "a.test": bom + crlf("RUN: tool echo load a, align 8 | FileCheck %s\nCHECK: load a, align 4\n"),
        "golden.test": crlf("RUN: tool seq 2 | diff --strip-trailing-cr - %S/golden\n"),
        "golden": crlf("1\n"),
        "empty.hlsl": crlf(re.sub("CHECK: .*", "pytest-dxil-checks: dxil", SHADER)),
        "reviewed.test": crlf("RUN: tool echo call void @b() | FileCheck %s\nCHECK: call void @a()\n"),
    }
    write(root, files)
    code, output = run(root, "pytest", "-p", "pytest_dxil.plugin", "--lit-review", answers=crlf("a\na\n"))
    assert code == 0, output
    assert (root / "reviewed.test").read_bytes() == files["reviewed.test"].replace(b"@a", b"@b")
    assert (root / "golden").read_bytes() == crlf("1\n2\n")
    assert (root / "a.test").read_bytes() == files["a.test"].replace(b"align 4", b"align 8")
    shader = (root / "empty.hlsl").read_bytes()
    assert b"@dx.op.unary.f32(i32 7" in shader
    assert shader == crlf(shader.decode().replace("\r", ""))


def test_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path):
    (path := tmp_path / "a").write_bytes(b"old")
    threading.Timer(0.05, path.open().close).start()
    write_atomically(path, b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new"]


def test_an_extracted_test_passes_and_holds_no_path(root):
    write(root, {"lit.cfg.py": HLSL_CONFIG, "shaders/a.hlsl": crlf(SHADER)})
    code, output = run(root, "dxil-extract", "-p", "dxilgen", "-o", "a.ll", r"shaders\a.hlsl")
    assert code == 0, output
    text = (root / "a.ll").read_bytes().decode()
    assert " shaders/a.hlsl " in text
    assert root.name not in text
    (root / "a.ll").write_bytes(crlf(text))  # As git checks it out.
    tested = run_pytest(root)
    assert tested.verdicts == {"a.ll": "PASS", "shaders/a.hlsl": "PASS"}, tested


def test_shards_merge_into_a_whole_run(root):
    write(root, EVERY_VERDICT)
    for shard, workers in (("1", "-n0"), ("2", "-n2")):
        run_pytest(root, workers, f"--lit-shard={shard}/2", f"--lit-results=results/{shard}.json")
    code, output = run(root, "dxil-merge", "results", "--junitxml=report.xml", "--lit-timings=timings.json")
    assert (code, "missing" in output, "Traceback" in output) == (1, False, False), output
    assert len(ElementTree.parse(root / "report.xml").findall(".//testcase")) == 4
    assert "sub/xfail.test" in (root / "timings.json").read_text(encoding="utf-8")


def test_dxil_lit_gives_every_verdict(root):
    write(root, EVERY_VERDICT)
    code, output = run(root, "dxil-lit", "-j2", "-v", "-o", "ours.json", ".")
    assert code == 1, output
    tests = json.loads((root / "ours.json").read_text())["tests"]
    assert {test["name"].partition(" :: ")[2]: test["code"] for test in tests} == {
        "pass.test": "PASS",
        "sub/fail é ж.test": "FAIL",
        "sub/xfail.test": "XFAIL",
        "unsupported.test": "UNSUPPORTED",
    }


def test_a_googletest_case_that_crashes_fails_alone(root):
    write(root, {"lit.cfg.py": CONFIG.replace("ShTest()", "GoogleTest('Debug', 'Tests')")})
    os.mkdir(root / "Debug")
    shutil.copy(program("CasesTests"), root / "Debug" / "CasesTests.exe")
    tested = run_pytest(root)
    assert {name.partition("::")[2]: verdict for name, verdict in tested.verdicts.items()} == {
        **dict.fromkeys(["Plain.Passes", "Rough.First", "Rough.Last"], "PASS"),
        **dict.fromkeys(["Plain.Fails", "Rough.Crashes"], "FAIL"),
        "Plain.Skips": "SKIPPED",
    }, tested
    assert "0xC0000005" in tested.output


def test_a_comparison_uses_the_other_folders_program_and_dll(root):
    files = {"suite/lit.cfg.py": HLSL_CONFIG, "suite/a.test": "RUN: true --gtest_list_tests\n", "suite/a.hlsl": SHADER}
    (write(root, files) / "before").mkdir()
    shutil.copy(program("CasesTests"), root / "before" / "true.exe")
    shutil.copy(demo_library(), root / "before")
    compared = run_pytest(root, "suite", "--lit-compare=before")
    assert "1 of 2 tests differs: 0 in verdict, and 1 in output alone" in compared.output, compared.output
    assert "-Rough." in compared.output


def test_read_only_files_of_the_last_run_are_removed(root):
    stale = ["Output/a.test.tmp", "Output/a.test.tmp.dir/file"]
    write(root, {"lit.cfg.py": CONFIG, "a.test": "RUN: mkdir %t %t.dir\n", **dict.fromkeys(stale, "")})
    for name in stale:
        (root / name).chmod(0o444)
    assert run_pytest(root).verdicts == {"a.test": "PASS"}
