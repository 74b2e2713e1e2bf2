"""Tests that never end or never stop printing fail alone, and leave no process behind."""

import signal
import subprocess
import time

import psutil
import pytest
from suites import BASH_CONFIG, CONFIG, environment, pytest_command, run_pytest, write

CAP_MEMORY = "import resource\nresource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))"
TREE = "RUN: sh -c 'sleep 300 & echo $! > %S/pid.new; mv %S/pid.new %S/pid; wait'"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("config", [CONFIG, BASH_CONFIG], ids=["lit", "bash"])
def test_a_timeout_ends_the_whole_tree(tmp_path, config):
    root = write(tmp_path, {"lit.cfg.py": config, "a.test": f"XFAIL: *\n{TREE} || true", "b.test": "RUN: true"})
    run = run_pytest(root, "--lit-timeout=3")
    assert run.verdicts == {"a.test": "TIMEOUT", "b.test": "PASS"}
    assert "a.test:2: RUN line timed out: the limit is 3 s" in run.output
    wait_until(lambda: has_ended(root / "pid"))


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_ctrl_c_leaves_no_child_and_no_temporary_file(tmp_path, workers):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": TREE, "tmp/.keep": ""})
    command = pytest_command(workers, f"--basetemp={root}/base")
    env = environment(TMPDIR=str(root / "tmp"))
    # A shell makes its background jobs ignore Ctrl-C, and they hand that down.
    command = ["env", "--default-signal=INT", *command]
    with subprocess.Popen(command, cwd=root, env=env, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        wait_until((root / "pid").exists)
        for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children()]:
            each.send_signal(signal.SIGINT)
        assert process.wait(60) == pytest.ExitCode.INTERRUPTED
    wait_until(lambda: has_ended(root / "pid"))
    assert [path.name for path in (root / "tmp").iterdir()] == [".keep"]


def test_floods_fail_their_one_test(tmp_path):
    doubling = "".join(f"DEFINE: %{{a{n + 1}}} = %{{a{n}}}%{{a{n}}}\n" for n in range(60))
    tests = {
        "stdout.test": "XFAIL: *\nRUN: yes",
        "stderr.test": "RUN: not sh -c 'yes >&2'",
        "checked.test": "RUN: yes | FileCheck %s\nCHECK: y",
        "drained.test": "RUN: yes | head -1",
        "device.test": "RUN: count 0 < /dev/zero",
        "doubling.test": f"DEFINE: %{{a0}} = x\n{doubling}RUN: echo %{{a60}}",
        "nested-if.test": "RUN: " + "%if a %{ " * 5000 + "%} " * 5000,
        "nested-condition.test": "REQUIRES: " + "(" * 5000 + "a" + ")" * 5000 + "\nRUN: true",
    }
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, "conftest.py": CAP_MEMORY, **tests, "z.test": "RUN: true"}))
    assert run.verdicts == {**dict.fromkeys(tests, "UNRESOLVED"), "z.test": "PASS"}
    assert "checked.test:1: yes printed more than the limit of 256 MiB" in run.output
    assert "  stdout.test:2\n" in run.output
    assert "doubling.test:62: the line expands past the limit of 1,048,576 characters" in run.output
    assert "nested-if.test:1: a condition or %if is nested too deeply" in run.output
    assert "Error" not in run.output
