"""`--lit-debug` with the real debuggers, which read their commands from pytest's standard input."""

import subprocess

import failing_shaders as failing
import pytest
from references import llvm_tool, program
from suites import CONFIG, environment, pytest_command, run_pytest, write

WITNESS = """\
#!/bin/sh
{ pwd; echo "$1|$ODD|${OUTSIDE-unset}"; cat; } >> ../seen
echo wrong
"""


def debugged(root, *arguments, typed=b""):
    done = subprocess.run(
        pytest_command(*arguments),
        cwd=root,
        env=environment(OUTSIDE="1"),
        input=typed,
        capture_output=True,
        timeout=300,
    )
    assert done.returncode == 1, done
    return done.stdout.decode()


@pytest.mark.parametrize("name", ["gdb", "lldb"])
def test_the_command_before_filecheck_gets_its_folder_environment_and_input(tmp_path, name):
    test = """\
        RUN: mkdir -p "%S/a b" && cd "%S/a b"
        RUN: seq 2 | env 'ODD=a $x "y`' %S/witness "it's *" | FileCheck %s
        CHECK: right
        """
    write(tmp_path, {"lit.cfg.py": CONFIG, "witness": WITNESS, "a.test": test})
    output = debugged(tmp_path, "--lit-debugger", program("gdb") if name == "gdb" else llvm_tool("lldb"))
    # The test's own run, the run that records its pipes, and the debugger's.
    assert (tmp_path / "seen").read_text() == f"{tmp_path}/a b\nit's *|a $x \"y`|unset\n1\n2\n" * 3, output


def test_dxcs_library_stops_at_its_crash_and_the_user_has_the_prompt(tmp_path):
    output = debugged(write(tmp_path, {"a.hlsl": failing.CRASH}), "--lit-debug", typed=b"print 6 * 7\n")
    assert "DxilFixConstArrayInitializer::runOnModule" in output
    assert "$1 = 42" in output


def test_dxcs_library_runs_to_its_end_where_a_check_failed(tmp_path):
    shader = "// RUN: %dxc -T cs_6_0 %s | FileCheck %s\n// CHECK: absent\n[numthreads(1, 1, 1)] void main() {}"
    assert "exited normally" in debugged(write(tmp_path, {"a.hlsl": shader}), "--lit-debug")


def test_a_command_with_no_executable_says_so(tmp_path):
    write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": "RUN: not :"})
    assert "not debugged: " in debugged(tmp_path, "--lit-debug")


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["--lit-debug", "-n2"], "add -n0"), (["--lit-debugger=nodb"], "there is no nodb on PATH")]
)
def test_refusals(tmp_path, arguments, cause):
    run = run_pytest(tmp_path, *arguments)
    assert (run.exit_code, cause in run.output) == (4, True), run
