"""The report of a crash, and the log of a test that passed."""

import subprocess

import failing_shaders as failing
import pytest
from references import LLVM_BIN, llvm_tool, program
from suites import CONFIG, run_pytest, write

from pytest_dxil.report.crash import condensed
from pytest_dxil.system.exit_codes import running_pass


@pytest.mark.parametrize("variables", [{}, {"LLVM_DISABLE_SYMBOLIZATION": "1"}], ids=["symbolized", "bare"])
def test_llvms_dump_comes_down_to_the_pass_and_the_frames_at_the_fault(variables):
    command = [llvm_tool("llc"), "-mtriple=x86_64--"]
    said = subprocess.run(command, input=failing.UNSELECTABLE.encode(), capture_output=True, env=variables).stderr
    lines = condensed(said)
    assert lines[0].startswith("LLVM ERROR: Cannot select")
    assert "Running pass 'X86 DAG->DAG Instruction Selection' on function '@barrier'" in lines
    assert any("SelectionDAGISel::SelectCodeCommon (" in line for line in lines)
    assert not any(word in line for line in lines for word in ("_start", "PrintStackTrace", "abort", "PLEASE"))
    assert len(lines) <= 12
    assert running_pass(said.decode()) == ("X86 DAG->DAG Instruction Selection", "barrier")


def test_a_sanitizers_report_keeps_the_stack_of_the_fault(tmp_path):
    source = "#include <stdlib.h>\nint peek(int *p) { return *p; }\n"
    source += "int main() { int *p = malloc(4); free(p); return peek(p); }\n"
    write(tmp_path, {"a.c": source})
    subprocess.run([program("gcc"), "-g", "-fsanitize=address", "a.c"], cwd=tmp_path, check=True)
    text = "\n".join(condensed(subprocess.run([tmp_path / "a.out"], capture_output=True).stderr))
    assert "heap-use-after-free" in text
    assert "#0 peek (a.c:2)" in text
    assert "Shadow" not in text


def test_other_output_is_left_alone():
    assert condensed(b"a.ll:1:1: error: expected top-level entity\n") is None


def test_the_reports(tmp_path):
    files = {
        "lit.cfg.py": CONFIG + 'config.substitutions.append(("%dxc", "dxc"))\n',
        "llc.test": "; RUN: llc -mtriple=x86_64-- < %s\n" + failing.UNSELECTABLE,
        "my shader.test": failing.CRASH.replace("%s", '-DA=1 "%s"'),
    }
    output = run_pytest(write(tmp_path, files), f"--lit-path={LLVM_BIN}").output
    assert "on function '@barrier'" in output
    assert "to find the pass: dxil-trace 'my shader.test' -- -T cs_6_0 -D A=1" in output


@pytest.mark.windows
@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_passing_tests_commands_and_filechecks_input(tmp_path, workers):
    test = "RUN: echo piped words | FileCheck %s\nRUN: echo saved words > %t\nRUN: FileCheck %s < %t\nCHECK: words"
    write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": test})
    log = run_pytest(tmp_path, "-v", "-rP", workers).output.partition("Captured commands")[2]
    assert "# RUN: at line 3" in log
    assert "| piped words" in log
    assert "| saved words" in log


def test_without_v_a_passing_test_shows_nothing(tmp_path):
    write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": "RUN: echo some words"})
    assert "some words" not in run_pytest(tmp_path, "-rP").output
