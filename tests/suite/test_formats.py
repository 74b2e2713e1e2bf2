"""Formats that build on ShTest, and the settings that a config may change, beside the real lit."""

import subprocess

import pytest
from references import program
from suites import CONFIG, environment, lit_verdicts, run_pytest, with_llvm_tools, write

SUBCLASS = """
import os
import lit.formats, lit.Test, lit.TestRunner

class Own(lit.formats.ShTest):
    def execute(self, test, settings):
        test.config.substitutions[:] = [("%name", test.path_in_suite[-1])]
        result = super().execute(test, settings)
        with open(test.getSourcePath() + ".log", "w") as file:
            file.write(result.output)
        if "| leak" in result.output:
            return lit.Test.Result(lit.Test.FAIL, "the output tells of a leak")
        if result.code.isFailure:
            result.output += "ask the owner"
        return result
"""
OWN_CONFIG = CONFIG + "sys.path.insert(0, os.path.dirname(__file__))\nimport own\nconfig.test_format = own.Own()\n"
TESTS = {
    "first.test": "RUN: echo %name | FileCheck %s\nCHECK: first.test",
    "second.test": "RUN: echo %name | FileCheck %s\nCHECK: second.test",
    "leaks.test": "RUN: echo leak",
    "stale.test": "RUN: echo 'add nsw i32 a, 1' | FileCheck %s\nCHECK: add i32 a, 1\n",
    "known.test": "XFAIL: *\nRUN: false",
    "elsewhere.test": "REQUIRES: gpu\nRUN: false",
    "empty.test": "",
    "flaky.test": "ALLOW_RETRIES: 1\nRUN: ls %t || not touch %t",
}


def subclassed(tmp_path, tests, more=""):
    return write(tmp_path, {"lit.cfg.py": OWN_CONFIG + more, "own.py": SUBCLASS, **tests})


def test_a_subclass_has_lits_verdicts_and_our_shortcuts(tmp_path):
    root = write(subclassed(tmp_path, TESTS), {"lit.cfg.py": with_llvm_tools(OWN_CONFIG)})
    expected = lit_verdicts(root)
    run = run_pytest(root)
    assert run.verdicts == expected
    assert (expected["leaks.test"], expected["flaky.test"]) == ("FAIL", "FLAKYPASS")
    assert "commands: 0 in process" not in run.output
    assert "Command Output" not in run.output
    assert "stale.test:2" in run.output
    assert "ask the owner" in run.output


@pytest.mark.windows
def test_a_subclass_gets_the_updater(tmp_path):
    root = subclassed(tmp_path, {"stale.test": TESTS["stale.test"]})
    run_pytest(root, "--lit-update", "--lit-accept", "all")
    assert "CHECK: add nsw i32 a, 1" in (root / "stale.test").read_text()


def test_a_subclass_reads_the_log_that_lit_gives(tmp_path):
    script = "RUN: echo one\nRUN: printf 'a b' | tr a c\nRUN: not ls %t.none\nRUN: sh -c 'echo x; echo y >&2; exit 3'"
    root = subclassed(tmp_path, {"a.test": script, "b.test": "RUN: true && false"})
    lit_verdicts(root)
    logs = {path: path.read_text() for path in root.glob("*.log")}
    run_pytest(root)
    assert len(logs) == 2
    assert {path: path.read_text() for path in logs} == logs


def test_a_subclass_times_out_with_its_command(tmp_path):
    run = run_pytest(subclassed(tmp_path, {"a.test": "RUN: sleep 600"}), "--lit-timeout=0.1")
    assert run.verdicts == {"a.test": "TIMEOUT"}
    assert "sleep 600" in run.output


def test_a_patched_lit_runs_its_own_scripts_and_that_is_said(tmp_path):
    patch = "import lit.TestRunner\nlit.TestRunner.executeShCmd = lambda *args, **options: (0, None)\n"
    run = run_pytest(subclassed(tmp_path, {"a.test": "RUN: false"}, patch), "-v")
    assert run.verdicts == {"a.test": "PASS"}
    assert "the format Own: a config has replaced a function of lit.TestRunner" in run.output


def test_per_test_coverage_names_a_profile_for_each_line(tmp_path):
    script = "RUN: printenv LLVM_PROFILE_FILE > %t\nRUN: printenv LLVM_PROFILE_FILE >> %t"
    root = write(tmp_path, {"lit.cfg.py": CONFIG + "lit_config.per_test_coverage = True", "in/a.test": script})
    lit_verdicts(root)
    names = (root / "in/Output/a.test.tmp").read_text()
    assert run_pytest(root).verdicts == {"in/a.test": "PASS"}
    assert (root / "in/Output/a.test.tmp").read_text() == names


@pytest.mark.parametrize("name", ["useValgrind", "noExecute", "isWindows", "update_tests"])
@pytest.mark.parametrize("command", ["pytest", "dxil-lit"])
def test_a_setting_that_we_cannot_honour_is_refused(tmp_path, command, name):
    root = write(tmp_path, {"lit.cfg.py": f"{CONFIG}lit_config.{name} = True", "a.test": "RUN: true"})
    env = environment(PYTEST_PLUGINS="pytest_dxil.plugin")
    done = subprocess.run([program(command), "."], cwd=root, env=env, capture_output=True, text=True)
    assert done.returncode
    assert "lit.cfg.py:5" in done.stdout + done.stderr
    assert f"cannot honour a config that sets lit_config.{name}" in done.stdout + done.stderr
