import shutil
import socket
import subprocess
import sys

import pytest
from ci_suites import FAILS, MISSES_A_CHECK, PASSES, write_suite
from references import program

from pytest_dxil.features.shard import stored

NAMES = ["a.test", "b.test", "c.test", "test_d.py::test_e", "test_d.py::test_f"]
# One connection, on the socket that the test has bound to a free port of loopback.
SOCKET_WORKER = """
import socket, sys
from execnet.script import socketserver
import execnet
socketserver.execmodel = execnet.gateway_base.get_execmodel("thread")
socketserver.exec_from_one_connection(socket.socket(fileno=int(sys.argv[1])))
"""


@pytest.fixture
def suite(pytester):
    pytester.makepyfile(test_d="def test_e(): pass\ndef test_f(): pass")
    return write_suite(pytester.path, dict.fromkeys(NAMES[:3], PASSES))


@pytest.fixture
def run(pytester, suite):
    def run_and_list(*args, results="results/shard.json", exit_code=0):
        outcome = pytester.runpytest_subprocess("-p", "no:randomly", f"--lit-results={results}", *args, timeout=300)
        assert outcome.ret == exit_code
        return sorted(test.name for test in stored.read_results(str(suite / results)).tests)

    return run_and_list


@pytest.fixture
def socket_workers(suite, tmp_path):
    """Start two workers with a checkout of their own, that know nothing of the environment that the test sets."""
    (suite / "c.test").write_text(MISSES_A_CHECK)
    checkout = shutil.copytree(suite, tmp_path / "remote")
    servers, args = [], []
    for _ in range(2):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = [sys.executable, "-c", SOCKET_WORKER, str(listener.fileno())]
            servers.append(subprocess.Popen(command, pass_fds=[listener.fileno()], cwd=checkout))
            args += ["--tx", f"socket=127.0.0.1:{listener.getsockname()[1]}//chdir={checkout}"]
    yield args
    for server in servers:
        server.kill()
        server.wait()


def test_shards_run_in_turn_in_one_folder_and_merge(pytester, suite, run):
    (suite / "b.test").write_text(MISSES_A_CHECK)
    first = run("--lit-shard=1/2", "--lit-timings=times.json", results="results/1.json")
    assert not (suite / "times.json").exists()
    second = run("--lit-shard=2/2", "--lit-timings=times.json", "-n2", results="results/2.json", exit_code=1)
    assert (first, second) == (NAMES[::2], NAMES[1::2])

    merged = pytester.run(program("dxil-merge"), "results", "--lit-timings=times.json", "--junitxml=all.xml")
    assert merged.ret == 1
    merged.stdout.fnmatch_lines(["FAILED b.test", "*CHECK: goodbye*", "1 failed, 4 passed"])
    assert sorted(stored.read_timings(str(suite / "times.json"))) == NAMES
    assert 'message="b.test:3: ' in (suite / "all.xml").read_text()

    alone = pytester.run(program("dxil-merge"), "results/2.json")
    alone.stdout.fnmatch_lines(["error: 3 tests missing:", "  a.test", "  c.test", "  test_d.py::test_f"])


def test_a_whole_run_writes_timings_and_keeps_those_of_other_tests(suite, run):
    stored.write_timings(str(suite / "times.json"), {"elsewhere": 7}, [])
    run("--lit-timings=times.json")
    assert sorted(stored.read_timings(str(suite / "times.json"))) == sorted([*NAMES, "elsewhere"])


def test_socket_workers_get_the_shard_and_the_timings_from_the_controller(suite, run, socket_workers, monkeypatch):
    stored.write_timings(str(suite / "times.json"), dict.fromkeys(NAMES, 1) | {"b.test": 4}, [])
    monkeypatch.setenv("LIT_NUM_SHARDS", "2")
    monkeypatch.setenv("LIT_RUN_SHARD", "2")
    ran = run("--dist=load", *socket_workers, "--lit-timings=times.json", exit_code=1)
    assert ran == [name for name in NAMES if name != "b.test"]
    results = stored.read_results(str(suite / "results/shard.json"))
    assert results.collected == NAMES
    assert [(test.path, test.line) for test in results.tests if test.path] == [("c.test", 3)]


def test_files_outside_the_suite_do_not_rename_its_tests_once_they_exist(pytester, suite, tmp_path):
    timings, results = str(tmp_path / "times.json"), str(tmp_path / "results.json")
    for workers in ("-n1", "-n0"):
        assert pytester.runpytest_subprocess("--lit-timings", timings, "--lit-results", results, workers).ret == 0
        assert sorted(stored.read_timings(timings)) == stored.read_results(results).collected == NAMES


def test_the_cache_of_failures_does_not_move_a_test_to_another_shard(pytester, suite, run):
    (suite / "b.test").write_text(FAILS)
    pytester.makepyfile(test_d="def test_e(): pass\ndef test_f(): assert False")
    run(exit_code=1)
    assert run("--lit-shard=1/2", "--lf", exit_code=1) == ["test_d.py::test_f"]
    assert run("--lit-shard=2/2", "--lf", exit_code=1) == ["b.test"]


def test_another_checkout_selects_the_same_share(pytester, suite, tmp_path):
    moved = shutil.copytree(suite, tmp_path / "another place")
    outcome = pytester.runpytest_subprocess(
        moved, f"--rootdir={moved}", "--lit-shard=2/2", "-k", "not a.test", "--co", "-q"
    )
    assert sorted(line for line in outcome.outlines if line in NAMES) == ["c.test", "test_d.py::test_f"]


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_an_empty_shard_passes(run, workers):
    assert run("--lit-shard=6/6", workers) == []


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_shard_of_nothing_fails(run, workers):
    assert run("--lit-shard=1/2", "-k", "nothing", workers, exit_code=5) == []


def test_a_killed_shard_does_not_leave_an_earlier_result(pytester, suite, run):
    stored.write_report(str(suite / "results/shard.json"), b"an earlier run's")
    pytester.makepyfile(test_d="import os\ndef test_e(): os._exit(9)")
    assert run(exit_code=9) == []
    assert stored.read_results(str(suite / "results/shard.json")).exit_code == 2


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        (["--lit-shard=5/4"], {}, "--lit-shard: there is no shard 5/4: shards are numbered from 1 to 4"),
        (["--lit-shard="], {}, "--lit-shard: expected K/N*"),
        (["--lit-timings=a.test", "-n1"], {}, "--lit-timings: *a.test:1: the timings file is damaged*"),
        (["--lit-results=a.test/x"], {}, "--lit-results: *x: cannot write it*"),
        (["--lit-shard=1/2", "--sw"], {}, "*with --stepwise*"),
        ([], {"LIT_RUN_SHARD": "1"}, "LIT_NUM_SHARDS and LIT_RUN_SHARD must be set together"),
    ],
)
def test_bad_input_is_a_usage_error(pytester, suite, monkeypatch, args, env, message):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    outcome = pytester.runpytest_subprocess(*args)
    assert outcome.ret == pytest.ExitCode.USAGE_ERROR
    outcome.stderr.fnmatch_lines([f"ERROR: {message}"])
