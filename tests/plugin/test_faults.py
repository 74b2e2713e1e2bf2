"""A fault costs one test, and the run says so."""

import os
import subprocess
import textwrap

import pytest
from references import program
from suites import BASH_CONFIG, CONFIG, environment, pytest_command, run_pytest, write

KILLS_WORKER = CONFIG + "config.substitutions.append(('%worker', str(os.getpid())))"
DIES = "RUN: sh -c 'kill -9 %worker'"


def many(count):
    return {f"{index:03}.test": "RUN: true" for index in range(count)}


def format_config(body, settings=""):
    header = "import subprocess, time, lit.Test\nclass Own(lit.formats.FileBasedTest):\n"
    return CONFIG + header + textwrap.indent(textwrap.dedent(body), "    ") + f"config.test_format = Own()\n{settings}"


def test_the_time_limit_holds_for_code_that_does_not_watch_it(tmp_path):
    conftest = """
        import time

        def stubborn(command, stdin):
            for _ in range(3):
                try:
                    time.sleep(600)
                except BaseException:
                    pass

        def pytest_lit_find_tool(command):
            return stubborn if command.name == "stubborn" else None
    """
    ignores_it = """
        def execute(self, test, lit_config):
            import lit.Test, subprocess
            subprocess.run(["sh", "-c", "sleep 600 & wait"], capture_output=True)
            return lit.Test.PASS, ""
    """
    slow = {
        "diff.test": "RUN: diff %S/a.txt %S/b.txt > %t",
        "hook.test": "RUN: stubborn",
        "reads-a-pipe.test": "RUN: count 0 < %S/fifo",
        "writes-a-pipe.test": "RUN: echo a > %S/fifo",
        "own/format.test": "",
    }
    files = {
        "a.txt": "".join(f"{index % 150}\n" for index in range(150_000)),
        "b.txt": "".join(f"{index * 7 % 151}\n" for index in range(150_000)),
        "own/lit.local.cfg": format_config(ignores_it),
    }
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "conftest.py": conftest, **slow, **files})
    os.mkfifo(root / "fifo")
    assert run_pytest(root, "--lit-timeout=0.2").verdicts == dict.fromkeys(slow, "TIMEOUT")


def test_a_format_finds_the_limit_where_older_lits_kept_it(tmp_path):
    tells = """
        def execute(self, test, lit_config):
            import lit.Test
            return lit.Test.UNSUPPORTED, f"sees {lit_config.maxIndividualTestTime}"
    """
    config = format_config(tells, "lit_config.maxIndividualTestTime = 70")
    local = {"in/lit.local.cfg": "lit_config.maxIndividualTestTime = 90", "in/b.test": ""}
    output = run_pytest(write(tmp_path, {"lit.cfg.py": config, "a.test": "", **local})).output
    assert "1  sees 70" in output
    assert "1  sees 90" in output


SENDS_TO_THE_DEAD = """\
import pytest
@pytest.hookimpl(tryfirst=True)
def pytest_testnodedown(node, error):
    if error:
        node.send_runtest_some([])
"""


def test_a_scheduler_may_still_write_to_a_dead_worker(tmp_path):
    files = {"lit.cfg.py": KILLS_WORKER, "conftest.py": SENDS_TO_THE_DEAD, **many(4), "002.test": DIES}
    assert "1 failed, 3 passed in" in run_pytest(write(tmp_path, files), "-n1").output


@pytest.mark.parametrize("mode", ["load", "loadfile", "loadgroup", "worksteal", "each"])
def test_a_dead_worker_costs_its_one_test_in_every_mode(tmp_path, mode):
    root = write(tmp_path, {"lit.cfg.py": KILLS_WORKER, **many(40), "020.test": DIES})
    run = run_pytest(root, "-n2", f"--dist={mode}", "--junitxml=report.xml" if mode == "load" else "-q")
    assert ("2 failed, 78 passed in" if mode == "each" else "1 failed, 39 passed in") in run.output
    assert "crashed while running '020.test': it was killed by SIGKILL" in run.output
    assert mode != "load" or "SIGKILL" in (root / "report.xml").read_text()


def test_tests_that_no_worker_was_left_for_fail(tmp_path):
    root = write(tmp_path, {"lit.cfg.py": KILLS_WORKER, **many(10), "004.test": DIES})
    run = run_pytest(root, "-n1", "--max-worker-restart=0")
    assert "1 failed, 4 passed, 5 errors" in run.output
    assert "it was collected and never run" in run.output


def test_a_test_that_a_scheduler_loses_fails_the_run(tmp_path):
    twice = "def pytest_collection_modifyitems(items): items.append(items[0])"
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, "conftest.py": twice, **many(2)}), "-n1", "--dist=loadfile")
    assert run.exit_code == 1
    assert "it was reported once, and not 2 times" in run.output


def test_tests_that_a_format_lists_have_ids_of_their_own(tmp_path):
    lists = """
        def getTestsInDirectory(self, suite, parts, lit_config, config):
            import lit.Test
            for name in (suite.getExecPath(("made", "1.test")), "/elsewhere/2.test", "same", "same"):
                yield lit.Test.Test(suite, (name,), config)

        def execute(self, test, lit_config):
            import lit.Test
            return lit.Test.PASS, ""
    """
    run = run_pytest(write(tmp_path, {"lit.cfg.py": format_config(lists)}), "-q")
    assert sorted(run.verdicts) == ["elsewhere/2.test", "made/1.test", "same", "same-2"]


def test_a_cleaner_of_the_temporary_folder_loses_no_test(tmp_path):
    tests = {
        **many(30),
        "005.test": "RUN: A=1 not false",
        "010.test": f"RUN: rm -r {tmp_path}/tmp/pytest-dxil-*",
        "020.test": 'RUN: mktemp && echo "$TMPDIR" | count 1',
    }
    root = write(tmp_path, {"suite/lit.cfg.py": BASH_CONFIG, "tmp/.keep": ""}) / "suite"
    run = run_pytest(write(root, tests), "-n1", f"--basetemp={tmp_path}/base", TMPDIR=f"{tmp_path}/tmp")
    assert run.verdicts == dict.fromkeys(tests, "PASS")
    assert os.listdir(tmp_path / "tmp") == [".keep"]


def test_a_journal_that_cannot_grow_loses_no_test(tmp_path):
    conftest = """
        import resource

        def pytest_collection_finish(session):
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
    """
    root = write(tmp_path, {"lit.cfg.py": KILLS_WORKER, "conftest.py": conftest, **many(100), "090.test": DIES})
    run = run_pytest(root, "-n1", "-q", "-pno:cacheprovider", PYTHONDONTWRITEBYTECODE="1")
    assert [name for name, verdict in run.verdicts.items() if verdict != "PASS"] == ["090.test"]
    assert "1 failed, 99 passed" in run.output


@pytest.mark.parametrize("runner", ["pytest", "dxil-lit"])
def test_text_that_the_locale_cannot_encode_is_spelt_out(tmp_path, runner):
    tests = {
        "naïve.test": "RUN: true",
        "out.test": "RUN: cat %s | FileCheck %s\nCHECK: 日{{本}}",
        "line.test": "RUN: é",
    }
    root = write(tmp_path, {"lit.cfg.py": CONFIG, **tests, "skip.test": "REQUIRES: a\nRUN: true"})
    command = pytest_command("-n1", "--junitxml=r.xml")
    if runner == "dxil-lit":
        command = [program("dxil-lit"), "-v", "-j2", "."]
    env = environment(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0", PYTHONIOENCODING="")
    output = subprocess.run(command, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    assert b"Traceback" not in output
    assert b"\\u65e5" in output
    assert b"2 failed, 1 passed, 1 skipped" in output or b"Passed     : 1" in output, output.decode()


def test_a_second_run_leaves_the_files_of_the_first_alone(tmp_path):
    second = " ".join(pytest_command("-q", "%s"))
    script = f"""
        RUN: sh -c 'test -e %S/first || {{ touch %S/first; echo kept > %t; env {{}} {second}; }}'
        RUN: grep kept %t
    """.replace("{}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": script})
    assert run_pytest(root).verdicts == {"a.test": "PASS"}
    assert run_pytest(root).verdicts == {"a.test": "FAIL"}  # Alone, it starts clean.


def test_memory_follows_the_largest_output(tmp_path):
    peak = "import resource\ndef pytest_unconfigure(): print('peak', resource.getrusage(0).ru_maxrss >> 10)"
    check = "cat %S/in | cat | cat | FileCheck %s"
    files = {"lit.cfg.py": CONFIG, "conftest.py": peak, "in": "x" * (3 << 20) + "\nend\n"}
    tests = {"few.test": f"RUN: {check}\nCHECK: end", "many.test": f"RUN: {check} && {check}\n" * 20 + "CHECK: end"}
    runs = [run_pytest(write(tmp_path, files | tests), name) for name in tests]
    assert [run.exit_code for run in runs] == [0, 0]
    few, most = (int(run.output.split()[-1]) for run in runs)
    assert most < few + 40


def test_a_suite_or_an_argument_with_no_tests_is_named(tmp_path):
    files = {"full/lit.cfg.py": CONFIG, "full/a/b/c.test": "RUN: true", "full/none/x": "", "hollow/lit.cfg.py": CONFIG}
    output = run_pytest(write(tmp_path, files), "full/a", "full/none", "hollow").output
    warnings = [line for line in output.splitlines() if "contained no tests" in line]
    assert warnings == ["warning: full/none contained no tests", "warning: hollow contained no tests"]


def test_a_private_name_that_is_gone_stops_the_run_with_the_version(tmp_path):
    conftest = """
        import _pytest.fixtures, pytest

        @pytest.fixture(autouse=True)
        def anything(): pass

        del _pytest.fixtures.TopRequest
    """
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, "conftest.py": conftest, "a.test": "RUN: true"}))
    assert run.exit_code == pytest.ExitCode.USAGE_ERROR
    assert f"cannot set up the fixtures of a RUN-line test with pytest {pytest.__version__}" in run.output
    assert "Traceback" not in run.output
