"""Configs under several workers, and scripts that are named like Python tests."""

import shutil
import subprocess

import pytest
from references import program
from suites import CONFIG, environment, pytest_command, run_pytest, write

TESTS = {"a.test": "RUN: true", "b.test": "RUN: true"}
PYTHON = "config.substitutions.append(('%python', '\"' + sys.executable + '\"'))\n"
SCRIPT = "import sys\ndef test_file(path): pass\nsys.exit(len(sys.argv) != 2 or not sys.argv[1].endswith('.test'))"


def bare_pytest(root, *arguments):
    """With no plugin but ours, so that the workers can be forks."""
    return subprocess.run(pytest_command(*arguments), cwd=root, env=environment(), capture_output=True, text=True)


@pytest.mark.windows
@pytest.mark.parametrize("name", ["lit.cfg.py", "in/lit.local.cfg"])
def test_no_other_worker_can_load_while_a_config_does(tmp_path, name):
    probe = """
import filelock, subprocess
lock = os.path.join(lit_config.shared_folder, "configs.lock")
take = "import filelock, sys; filelock.FileLock(sys.argv[1]).acquire(timeout=0)"
assert b"Timeout" in subprocess.run([sys.executable, "-c", take, lock], capture_output=True).stderr
"""
    files = {"lit.cfg.py": CONFIG, "in/lit.local.cfg": "", "in/a.test": "RUN: echo"}
    files[name] += probe
    assert run_pytest(write(tmp_path, files), "-n2").verdicts == {"in/a.test": "PASS"}


def test_workers_of_dxil_lit_that_start_anew_follow_what_the_config_set(tmp_path):
    files = {"lit.cfg.py": CONFIG + "lit_config.per_test_coverage = True"}
    root = write(tmp_path, {**files, **dict.fromkeys(TESTS, "RUN: printenv LLVM_PROFILE_FILE")})
    env = environment(PYTEST_DXIL_NO_FORK="1")
    assert subprocess.run([program("dxil-lit"), "-j2", "."], cwd=root, env=env, capture_output=True).returncode == 0


@pytest.mark.parametrize(("files", "loads"), [({}, 1), ({"conftest.py": ""}, 3)], ids=["forks", "conftest"])
def test_a_suite_is_loaded_once_unless_other_code_needs_fresh_workers(tmp_path, files, loads):
    config = CONFIG + "with open(__file__ + '.loads', 'a') as file: file.write('x')\nos.environ['LOADED'] = '1'"
    python = "import os\ndef test_it(): assert os.environ['LOADED'] and os.environ['PYTEST_XDIST_WORKER']"
    root = write(tmp_path, {"lit.cfg.py": config, "test_it.py": python, **TESTS, **files})
    assert "3 passed" in bare_pytest(root, "-n3").stdout
    assert len((root / "lit.cfg.py.loads").read_text()) == loads


def test_forked_workers_have_what_the_config_did_to_its_process(tmp_path):
    files = {
        "s/lit.cfg.py": CONFIG + "os.chdir('utils')\nsys.path.insert(0, os.getcwd())",
        "s/in/lit.local.cfg": "import helper\nassert os.path.exists('helper.py')",
        "s/in/a.test": "RUN: true",
        "utils/helper.py": "",
    }
    assert "1 passed" in bare_pytest(write(tmp_path, files), "-n2", "s").stdout


def test_a_config_that_raises_before_the_fork_is_one_failure(tmp_path):
    done = bare_pytest(write(tmp_path, {"lit.cfg.py": "1 / 0", **TESTS}), "-n2")
    assert "lit.cfg.py:1: ZeroDivisionError" in done.stdout
    assert "1 failed" in done.stdout


def test_a_config_that_raises_in_one_worker_is_shown(tmp_path):
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG + "os.mkdir(__file__ + '.cache')", **TESTS}), "-n2")
    assert run.exit_code
    assert "lit.cfg.py:5: FileExistsError" in run.output


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_worker_in_another_folder_takes_a_path(tmp_path, is_absolute):
    here = write(tmp_path / "here", {"pytest.ini": "[pytest]", "s/lit.cfg.py": CONFIG, "s/a.test": "RUN: false"})
    there = write(shutil.copytree(here, tmp_path / "there"), {"s/a.test": "RUN: true"})
    done = bare_pytest(here, "--dist=load", f"--tx=popen//chdir={there}", here / "s" if is_absolute else "s")
    assert "1 passed" in done.stdout, done.stdout


@pytest.mark.windows
def test_scripts_that_run_lines_call_are_not_imported(tmp_path):
    substitution = "config.substitutions.insert(0, ('%check', '%python %S/../tools/test_named.py'))\n"
    files = {
        "lit.cfg.py": CONFIG + PYTHON + substitution + "config.substitutions.append(('%tools', '%S/../tools'))",
        "in/a.test": "RUN: %python %S/test_near.py %s\nRUN: %python %tools/test_far.py %s\nRUN: %check %s",
        **dict.fromkeys(["in/test_near.py", "tools/test_far.py", "tools/test_named.py"], SCRIPT),
        "other/test_near.py": "def test_it(): pass",
    }
    run = run_pytest(write(tmp_path, files))
    assert run.verdicts == {"in/a.test": "PASS", "other/test_near.py::test_it": "PASS"}, run


@pytest.mark.parametrize(("config", "verdict"), [({}, "PASS"), ({"lit.cfg.py": "1 / 0"}, "UNRESOLVED")])
def test_nor_are_they_with_no_config_or_a_broken_one(tmp_path, config, verdict):
    files = {"a.test": "RUN: %python %S/test_it.py %s", "test_it.py": SCRIPT, **config}
    assert list(run_pytest(write(tmp_path, files)).verdicts.values()) == [verdict]
