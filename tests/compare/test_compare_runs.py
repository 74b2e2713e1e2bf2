"""`--lit-compare` from outside. The other compiler is the real one, with a pass left out or a level changed."""

import json
import os
import subprocess

import pytest
from references import LLVM_BIN, llvm_tool, program
from suites import BASH_CONFIG, CONFIG, run_pytest, write

from pytest_dxil.dxc.locate import DEMO, choose

SCALE = """
; RUN: opt -S -passes=instcombine,dce %s {}
define i{bits} @scale(i{bits} %x) {{
  %scaled = mul i{bits} %x, 8
  ret i{bits} %scaled
}}
"""
LLVM_FIRST = CONFIG + f"config.environment['PATH'] = '{LLVM_BIN}:' + config.environment['PATH']"
MARKUP = "</script><img src=x onerror=alert(1)>"


def scale(rest="| FileCheck %s\n; CHECK: ret", bits=32):
    return SCALE.format(rest, bits=bits)


@pytest.fixture
def other(tmp_path):
    script = f'#!/bin/bash\nexec {llvm_tool("opt")} "${{@/instcombine,/}}"\n'
    return write(tmp_path / "old build", {"bin/opt": script})


def report_of(run):
    return run.output.partition(" compared with ")[2].split("\n", 1)[1].partition("\n==")[0]


def test_what_differs_is_listed_and_the_run_stays_as_it_was(tmp_path, other):
    tests = {
        "narrow.test": scale(),
        "by-path.test": scale(bits=64).replace("opt", llvm_tool("opt")),
        "to-file.test": scale("-o %t"),
        "needs-it.test": scale("| FileCheck %s\n; CHECK: shl"),
        "broken-by-it.test": scale("| FileCheck %s\n; CHECK: mul"),
        "same.test": "; RUN: opt -S -passes=dce %s | llvm-as -o %t",
        "no-compiler.test": "RUN: echo once >> %S/runs",
        "skipped.test": "REQUIRES: nothing\nRUN: opt",
    }
    root = write(tmp_path / "suite", {"lit.cfg.py": LLVM_FIRST, **tests})
    run = run_pytest(root, "--lit-compare", other, "--lit-bisect", "-rN")
    assert run.exit_code == 1
    assert {name for name, verdict in run.verdicts.items() if verdict == "FAIL"} == {"broken-by-it.test"}
    assert "shl" in (root / "Output/to-file.test.tmp").read_text()
    assert not list(root.glob("Output/.aside*"))
    assert (root / "runs").read_text() == "once\n"
    report = report_of(run)
    assert "1 test: FAIL with the other compiler, and PASS with this one\n  needs-it.test\n" in report
    assert "1 test: PASS with the other compiler, and FAIL with this one\n  broken-by-it.test\n" in report
    assert "5 tests: -mul +shl\n" in report
    assert "bisect: in 5 tests, they part at the pass instcombine\n" in report
    assert "5 of 6 tests differ: 2 in verdict, and 3 in output alone\n" in report
    assert "1 test not compared: they run none of the other compiler's tools" in report
    assert "the other compiler has no llvm-as" in report
    assert "same.test" not in report


def test_workers_shards_and_real_processes_give_one_report(tmp_path, other):
    tests = {f"{bits}.test": scale(bits=bits) + f'@"{MARKUP}" = global i8 0' for bits in (8, 16, 32)}
    root = write(tmp_path / "suite", {"lit.cfg.py": LLVM_FIRST, **tests})
    whole = report_of(run_pytest(root, f"--lit-compare={other}", "-n2", "--lit-spawn"))
    assert "3 tests: -mul +shl" in whole
    for shard in "12":
        run_pytest(root, f"--lit-compare={other}", f"--lit-shard={shard}/2", f"--lit-results=results/{shard}.json")
    merge = [program("dxil-merge"), "results", "--lit-compare-html=page.html"]
    merged = subprocess.run(merge, cwd=root, capture_output=True, text=True, check=True).stdout
    assert "\n".join(f"  {line}".rstrip() for line in whole.split("\n") if not line.startswith("commands")) in merged

    from browsing import open_browser, shown  # Wine has no browser, and imports this file for another test.

    with open_browser() as browser:
        browser.get((root / "page.html").as_uri())
        assert shown(browser, "nav .name") == ["summary", "3 tests: -mul +shl", "16.test", "32.test", "8.test"]
        assert any("shl i16" in line for line in shown(browser, ".added"))
        assert any(MARKUP in line for line in shown(browser, "td"))
        assert not browser.find_elements("tag name", "img")

    results = json.loads((root / "results/1.json").read_text())
    results["tests"][0]["comparison"]["edits"] = 7
    (root / "results/1.json").write_text(json.dumps(results))
    damaged = subprocess.run(merge, cwd=root, capture_output=True, text=True)
    assert (damaged.returncode, "1.json: the comparison note of" in damaged.stderr) == (2, True)


def test_a_script_for_bash_uses_the_other_builds_tools_and_libraries(tmp_path):
    tool = '#!/bin/sh\ncat "$1" "${LD_LIBRARY_PATH##*:}/mark" "$(dirname "$0")/mark"; echo "$LD_LIBRARY_PATH" >> "$2"\n'
    for build, version in (("new", 22), ("old", 19)):
        files = {"bin/tool": tool, "bin/mark": "", "lib/mark": "", f"lib/clang/{version}/include/a.h": f"{build}\n"}
        write(tmp_path / build, files)
    config = BASH_CONFIG + f"config.environment['LD_LIBRARY_PATH'] = '{tmp_path}/new/lib'"
    test = f"RUN: for a in 1; do {tmp_path}/new/bin/tool {tmp_path}/new/lib/clang/22/include/a.h %S/paths > %t; done"
    root = write(tmp_path / "suite", {"lit.cfg.py": config, "a.test": test})
    assert "1 test: -old +new" in run_pytest(root, "--lit-compare=../old").output
    searched = (root / "paths").read_text().split()[1].split(":")
    assert searched.index(f"{tmp_path}/old/lib") < searched.index(f"{tmp_path}/new/lib")


def test_plugins_come_from_the_other_build_or_are_named_as_not_compared(tmp_path):
    files = {f"{build}/passes/Mine.so": f"{build}\n" for build in ("old", "new")}
    write(tmp_path, {**files, "old/Flat.so": "old\n", "new/lib/Flat.so": "new\n", "new/lib/Only.so": "new\n"})
    new = tmp_path / "new"
    tests = {
        "word.test": f"RUN: cat {new}/passes/Mine.so",
        "option.test": f"RUN: dd status=none if={new}/lib/Flat.so",
        "variable.test": "RUN: sh -c 'cat $PLUGIN' && cat %plugin",
        "lacking.test": f"RUN: cat {new}/lib/Only.so",
    }
    config = CONFIG + f"config.environment['PLUGIN'] = '{new}/lib/Flat.so'\n"
    config += f"config.substitutions.append(('%plugin', '{new}/lib/Flat.so'))"
    run = run_pytest(write(tmp_path / "suite", {"lit.cfg.py": config, **tests}), "--lit-compare=../old")
    assert "3 tests: -old +new\n  option.test\n  variable.test\n  word.test\n" in run.output
    assert "the other compiler has no Only.so, so 1 test used this one's on both sides" in run.output


def test_an_other_compiler_that_hangs_or_crashes_changes_no_verdict(tmp_path):
    write(tmp_path, {"new/tool": "#!/bin/sh\n", "old/tool": '#!/bin/sh\ntest "$1" && exec sleep 600; kill -SEGV $$\n'})
    conftest = (
        "from pytest_dxil.features.compare import feature as runs\nruns._LEAST_SECONDS, runs._TIMES_SLOWER = 2, 0"
    )
    tests = {"hangs.test": "RUN: tool wait", "crashes.test": "RUN: tool", "conftest.py": conftest}
    run = run_pytest(
        write(tmp_path / "suite", {"lit.cfg.py": CONFIG, **tests}), "--lit-path=../new", "--lit-compare=../old"
    )
    assert (run.exit_code, set(run.verdicts.values())) == (0, {"PASS"})
    assert "1 test: TIMEOUT with the other compiler, and PASS with this one\n  hangs.test" in run.output
    assert "-exit code -11" in run.output


SHADER = (
    "// RUN: %dxc -T ps_6_0 %s | FileCheck %s\n// CHECK: @main\nfloat main(float x : X) : SV_Target { return sin(x); }"
)


@pytest.mark.windows
def test_another_dxc_library_serves_lit_and_hlslfilecheck_tests(tmp_path):
    """A copy in which one word of the disassembler is changed stands for another release."""
    library = tmp_path / "old" / os.path.basename(demo := choose(DEMO).path)
    with open(demo, "rb") as file:
        write(tmp_path, {library: file.read().replace(b" Pixel Shader\n", b" Older Shader\n")})
    files = {"pytest.ini": "[pytest]\nhlsl_filecheck_paths = harness", "a.hlsl": SHADER, "harness/b.hlsl": SHADER}
    files["same.hlsl"] = SHADER.replace("ps_6_0", "vs_6_0").replace("SV_Target", "Y")
    run = run_pytest(write(tmp_path / "suite", files), "--lit-compare", library, "--lit-compare-html", "out/page.html")
    assert run.exit_code == 0, run
    assert "2 tests: -Older +Pixel\n  a.hlsl\n  harness/b.hlsl\n" in run.output.replace("\r", "")
    assert "2 of 3 tests differ" in run.output
    assert "Older Shader" in (tmp_path / "suite/out/page.html").read_text(encoding="utf-8")


def test_an_executable_that_would_not_load_the_other_library_is_no_proof(tmp_path):
    root = write(tmp_path, {"bin/dxc": "#!/bin/sh\necho @main", "a.hlsl": SHADER, "pytest.ini": ""})
    run = run_pytest(root, "--lit-path=bin", "--lit-compare=demo")
    assert "no test was compared\n1 test not compared: they need the executable dxc" in run.output


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--lit-compare=nowhere", "nowhere: there is no such folder of tools or DXC library"),
        ("--lit-compare=.", "this folder has no programs"),
        ("--lit-compare=a.test", "a.test: the DXC library (named by --lit-compare)"),
        ("--lit-compare-ignore=a", "--lit-compare-ignore needs --lit-compare"),
        ("--lit-compare-html=a.html", "--lit-compare-html needs --lit-compare"),
    ],
)
def test_a_wrong_other_compiler_is_refused_before_any_test_runs(tmp_path, option, message):
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": "RUN: true"}), option)
    assert (run.exit_code, run.verdicts) == (4, {})
    assert message in run.output


def test_a_fault_in_the_comparison_changes_no_verdict(tmp_path, other):
    conftest = "from pytest_dxil.features.compare import feature\nfeature.compare = None"
    root = write(tmp_path / "suite", {"lit.cfg.py": LLVM_FIRST, "a.test": scale(), "conftest.py": conftest})
    run = run_pytest(root, f"--lit-compare={other}")
    assert (run.exit_code, run.verdicts) == (0, {"a.test": "PASS"})
    assert "1 test not compared: the comparison failed with TypeError" in run.output


def test_a_run_line_that_reads_filechecks_guess_gets_it_with_both_compilers(tmp_path, other):
    guess = "| not FileCheck %s --check-prefix=NEAR 2>&1 | FileCheck %s\n; NEAR: rot i32\n; CHECK: possible intended"
    root = write(tmp_path / "suite", {"lit.cfg.py": LLVM_FIRST, "guess.test": scale(guess)})
    run = run_pytest(root, "--lit-compare", other)
    assert run.exit_code == 0
    assert "1 of 1 test differs: 0 in verdict" in report_of(run)
