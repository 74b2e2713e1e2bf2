"""What `dxil-lit` does that `lit` does not."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess
import sys
from xml.etree import ElementTree

import psutil
import pytest
from ci_suites import FAILS, MISSES_A_CHECK, PASSES, write_suite
from launching import survivors
from references import program


@pytest.fixture
def run(tmp_path):
    def run_in_suite(files, *args, config="", **variables):
        write_suite(tmp_path, files, config)
        command, env = [program("dxil-lit"), ".", *args], {**os.environ, **variables}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300)

    return run_in_suite


@pytest.mark.parametrize("flag", ["--vg", "--vg-leak", "--vg-arg=x", "--no-execute"])
def test_a_flag_that_cannot_be_honoured_is_refused_by_name(run, flag):
    done = run({"a.test": PASSES}, LIT_OPTS=flag)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith(f"dxil-lit: error: {flag.partition('=')[0]} is not supported: ")


def test_nothing_of_pytest_is_read_or_left_behind(run, tmp_path):
    files = {
        "pytest.ini": "[pytest]\naddopts = --no-such-option",
        "conftest.py": "raise SystemExit(9)",
        "test_python.py": "def test_it(): assert False",
        "a.test": PASSES,
        "b.test": PASSES,
    }
    (tmp_path / "tmp").mkdir()
    done = run(files, "-j2", PYTEST_ADDOPTS="-k nothing", PYTEST_PLUGINS="absent", TMPDIR=str(tmp_path / "tmp"))
    assert (done.returncode, done.stderr) == (0, "")
    assert "Passed: 2 (100.00%)" in done.stdout
    left = {path.name for path in tmp_path.rglob("*")} - files.keys()
    assert left == {"lit.cfg.py", "Output", ".lit_test_times.txt", "tmp"}


def test_shards_in_one_folder_run_each_test_once_whatever_the_last_run_saved(run):
    files = {"a.test": PASSES, "b.test": PASSES, "c.test": FAILS, "d.test": FAILS}

    def names(shard, *args):
        return sorted(
            re.findall(r":: (\w)\.test \(", run(files, "-j1", *args, LIT_NUM_SHARDS="2", LIT_RUN_SHARD=shard).stdout)
        )

    assert [names("1"), names("2"), names("2", "--filter-failed")] == [["a", "c"], ["b", "d"], ["d"]]


def test_a_failure_is_shown_annotated_and_written_whatever_bytes_it_has(run, tmp_path):
    files = {"a.test": MISSES_A_CHECK, "b.test": "RUN: cat %S/bytes\n" + FAILS, "bytes": b"\0\x1b]]>\xff\xef\xbf\xbf"}
    flags = ("-sv", "-j2", "--xunit-xml-output=r.xml", "--resultdb-output=db.json", "--time-trace-output=trace.json")
    done = run(files, *flags, GITHUB_ACTIONS="true")
    assert re.search(
        r"(?s)\* TEST 'tiny :: a.test' FAILED \*.*exit code 1\n.*echo hello.*a.test:3.*\*{20}", done.stdout
    )
    assert "\n::error file=a.test,line=3,title=tiny %3A%3A a.test::" in done.stdout
    assert r"\x00\x1b]]>\xff\uffff" in ElementTree.parse(tmp_path / "r.xml").findall(".//failure")[1].text
    assert len(json.loads((tmp_path / "db.json").read_text())["tests"]) == 2
    assert len(json.loads((tmp_path / "trace.json").read_text())["traceEvents"]) == 2


def test_show_all_and_time_tests(run):
    output = run({"a.test": PASSES}, "-a", "--time-tests").stdout
    assert re.search(r"(?s)PASS: tiny :: a.test \(1 of 1\)\nExit Code: 0\n.*\| hello\n.*Slowest Tests", output)


def test_a_run_of_skips_alone_warns(run):
    done = run({"a.test": PASSES}, config="config.unsupported = True")
    assert (done.returncode, done.stderr) == (0, "warning: every test was skipped (1), so this run checked nothing\n")


def test_faults_have_no_traceback(run, tmp_path):
    done = run({"a.test": PASSES}, "-o", "absent/r.json")
    assert (done.returncode, done.stderr) == (2, "dxil-lit: error: absent/r.json: No such file or directory\n")
    done = run({}, config="oops")
    cause = "fatal: unable to parse config file: NameError: name 'oops' is not defined"
    assert (done.returncode, done.stderr) == (2, f"dxil-lit: {tmp_path}/lit.cfg.py:5: {cause}\n")


def test_a_config_for_an_older_lit_runs(run):
    config = "config.test_format = lit.formats.ShTest(True)\nlit_config.maxIndividualTestTime = 1"
    output = run({"a.test": "RUN: test $(echo 1) = 1", "b.test": "RUN: sleep 200"}, "-j2", config=config).stdout
    assert sorted(re.findall(r"(\w+): tiny :: (\w)", output)) == [("PASS", "a"), ("TIMEOUT", "b")]


def test_a_test_that_ends_its_worker_fails_alone(run):
    files = {
        "dying.py": "import os, lit.formats\nclass Format(lit.formats.ShTest):\n def execute(*args): os._exit(0)",
        "dies/lit.local.cfg": "import dying\nconfig.test_format = dying.Format()",
        "dies/a.test": PASSES,
        "b.test": PASSES,
    }
    done = run(files, "-j2", config="import os, sys\nsys.path.append(os.path.dirname(__file__))")
    assert done.returncode == 1
    assert sorted(re.findall(r"(\w+): tiny :: (\S+)", done.stdout)) == [
        ("PASS", "b.test"),
        ("UNRESOLVED", "dies/a.test"),
    ]


def test_main_takes_the_parameters_of_an_llvm_lit_script(tmp_path):
    write_suite(tmp_path, {"a.test": PASSES}, "config.name = lit_config.params['names']['suite']")
    script = "from pytest_dxil.cli.lit import main; main({'names': {'suite': 'given'}})"
    command = [sys.executable, "-c", script, tmp_path]
    assert "PASS: given :: a.test" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_a_terminal_gets_a_progress_bar(tmp_path):
    write_suite(tmp_path, {"a.test": PASSES})
    ours, theirs = pty.openpty()
    subprocess.run(
        [program("dxil-lit"), "-s", tmp_path], stdout=theirs, env={**os.environ, "TERM": "xterm"}, check=True
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        with contextlib.suppress(OSError):  # How Linux ends a terminal's output.
            while more := terminal.read(4096):
                shown += more
    assert re.search(rb"100% .*\[.*={10}", shown)


@pytest.mark.parametrize("workers", ["-j1", "-j2"])
def test_an_interrupt_ends_the_running_tests(tmp_path, workers):
    os.mkfifo(tmp_path / "started")
    write_suite(tmp_path, {"a.test": "RUN: sh -c 'echo $$ > started; exec sleep 200'", "b.test": "RUN: sleep 200"})
    with subprocess.Popen(
        [program("dxil-lit"), workers, tmp_path],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    ) as process:
        sleeper = psutil.Process(int((tmp_path / "started").read_text()))
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=100)[0]
    assert "interrupted by user, skipping remaining tests" in output
    assert "Skipped: 2" in output
    assert process.returncode == 130
    with contextlib.suppress(psutil.NoSuchProcess):
        assert sleeper.status() == psutil.STATUS_ZOMBIE or not psutil.wait_procs([sleeper], timeout=60)[1]


def test_no_worker_outlives_a_killed_run(tmp_path):
    os.mkfifo(tmp_path / "started")
    write_suite(tmp_path, {"a.test": "RUN: sh -c 'echo > started; exec sleep 200'", "b.test": PASSES, "c.test": PASSES})
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([program("dxil-lit"), "-j3", tmp_path], stdout=subprocess.DEVNULL, env=env) as process:
        (tmp_path / "started").read_text()
        descendants = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(descendants) > 3
    assert not survivors(descendants)


def test_a_failed_test_whose_name_is_not_utf_8_reaches_the_controller(run):
    done = run({"\udcff.test": FAILS, "a.test": PASSES}, "-j2")
    assert "FAIL: tiny :: \\udcff.test" in done.stdout and "INTERNALERROR" not in done.stderr
