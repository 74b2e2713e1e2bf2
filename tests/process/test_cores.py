"""A worker and its warm tools keep to one core. No command and no Python test may see that."""

import os
import subprocess

import pytest
from compiling import build
from suites import environment, pytest_command, with_llvm_tools, write

TOOL = """
#include <sched.h>
int cores(int pid) { cpu_set_t set; return sched_getaffinity(pid, sizeof set, &set) ? -1 : CPU_COUNT(&set); }
int main(void) { printf("%d %d\\n", cores(0), cores(getppid())); }
"""
CONFTEST = """
import os

def pytest_runtest_teardown():
    assert len(os.sched_getaffinity(0)) == %d
"""


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_commands_have_all_cores_while_their_server_has_one(tmp_path, workers):
    cores = sorted(os.sched_getaffinity(0))[:2]
    tool, seen, suite = build(tmp_path / "tool", TOOL), tmp_path / "seen", tmp_path / "suite"
    script = f"RUN: '{tool}' | tee -a '{seen}'\nRUN: sh -c 'exit 0'\n"
    files = {"lit.cfg.py": with_llvm_tools(), "conftest.py": CONFTEST % len(cores)}
    write(suite, files | {f"{number}.test": script for number in range(8)})
    argv = ["taskset", "-c", ",".join(map(str, cores)), *pytest_command("-q", f"-n{workers}")]
    env = environment() | {"PYTEST_DXIL_NO_FORK": "0"}
    done = subprocess.run(argv, cwd=suite, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert seen.read_text().splitlines() == [f"{len(cores)} {1 if workers == len(cores) else len(cores)}"] * 8
