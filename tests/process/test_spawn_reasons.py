"""With -v, every command that was spawned has a reason."""

import re
import subprocess

import pytest
from references import program
from suites import environment, run_pytest, with_llvm_tools, write

TEST = "RUN: echo a | sort | FileCheck %s\nRUN: not sh -c 'exit 1'\nRUN: env LD_DEBUG= sort %s\nCHECK: a\n"
SETTINGS = {
    "default": ([], {}, "used again"),
    "two-workers": (["-n2"], {}, "used again"),
    "lit-spawn": (["--lit-spawn"], {}, "FileCheck: --lit-spawn is given"),
    "spawn-tools": (["-olit_spawn_tools=FileCheck"], {}, "FileCheck: lit_spawn_tools"),
    "no-fork": ([], {"PYTEST_DXIL_NO_FORK": "1"}, "sort: PYTEST_DXIL_NO_FORK is set"),
}


@pytest.mark.parametrize(("arguments", "variables", "reason"), SETTINGS.values(), ids=SETTINGS)
def test_the_reasons_add_up_to_the_spawned_commands(tmp_path, arguments, variables, reason):
    write(tmp_path, {"lit.cfg.py": with_llvm_tools(), **{f"{number}.test": TEST for number in range(4)}})
    result = run_pytest(tmp_path, "-vv", *arguments, **variables)
    assert list(result.verdicts.values()) == ["PASS"] * 4
    counts = re.findall(r"^not warmed: .* \((\d+) spawned\)$", result.output, re.MULTILINE)
    assert f" warm, {sum(map(int, counts))} spawned" in result.output
    assert reason in result.output


@pytest.mark.parametrize(("line", "is_told"), [("", True), ("RUN: sort %s\n", False)], ids=["none-warm", "one-warm"])
def test_the_summary_says_why_no_native_tool_was_warm(tmp_path, line, is_told):
    write(tmp_path, {f"{number}.test": f"RUN: env LD_DEBUG= sort %s\n{line}" for number in range(3)})
    output = run_pytest(tmp_path, "-q", *(f"{number}.test" for number in range(3))).output
    assert bool(re.search(r"^no native tool was warm: \S*sort: LD_DEBUG is set", output, re.MULTILINE)) == is_told


@pytest.mark.parametrize("workers", ["-j1", "-j2"])
def test_dxil_lit_says_so_too(tmp_path, workers):
    tests = {f"{number}.test": "RUN: env LD_DEBUG= sort %s" for number in range(5)}
    write(tmp_path, {"lit.cfg.py": with_llvm_tools(), **tests})
    done = subprocess.run([program("dxil-lit"), "-s", workers, tmp_path], env=environment(), capture_output=True)
    assert done.returncode == 0 and done.stderr.count(b"dxil-lit: note: no native tool was warm: ") == 1
