"""Batches, order and crashes under xdist."""

import json

from suites import CONFIG, run_pytest, write

from pytest_dxil.plugin.statistics import DURATIONS_KEY

# xdist answers a steal from another thread. This lets the tests overtake what that thread sends.
LATE_THREAD = """
import threading, time
from pytest_dxil.plugin.private.xdist import WorkerLink

def late_init(link, interactor, init=WorkerLink.__init__):
    init(link, interactor)
    def send(name, send=link.send, **arguments):
        if threading.current_thread() is not threading.main_thread():
            time.sleep(0.3)
        send(name, **arguments)
    link.send = send

WorkerLink.__init__ = late_init
"""


def many(count):
    return {f"{index:04}.test": "RUN: true" for index in range(count)}


def test_every_result_of_a_batch_arrives_once(tmp_path):
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, **many(1500), "0700.test": "RUN: false"}), "-n2", "-q")
    assert "1 failed, 1499 passed" in run.output
    assert len(run.verdicts) == 1500
    assert "commands: 1500 in process" in run.output


def test_a_dead_worker_blames_the_test_that_was_running(tmp_path):
    config = CONFIG + "config.substitutions.append(('%worker', str(os.getpid())))"
    files = {"lit.cfg.py": config, **many(300), "0150.test": "RUN: sh -c 'kill -9 %worker'"}
    run = run_pytest(write(tmp_path, files), "-n2", "-q")
    assert [name for name, verdict in run.verdicts.items() if verdict != "PASS"] == ["0150.test"]
    assert "1 failed, 299 passed" in run.output


def test_the_slowest_tests_of_the_last_run_go_first(tmp_path):
    tests = {f"{index:02}.test": "RUN: echo %{s:basename} >> %S/order" for index in range(30)}
    root = write(tmp_path, {"lit.cfg.py": CONFIG, **tests, "27.test": tests["27.test"] + "\nRUN: sleep 1"})
    run_pytest(root, "-n1")
    assert (root / "order").read_text().split()[0] == "00.test"
    (root / "order").unlink()
    run_pytest(root, "-n1")
    assert (root / "order").read_text().split()[0] == "27.test"


def test_damaged_times_are_ignored(tmp_path):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, **many(3), f".pytest_cache/v/{DURATIONS_KEY}": '{"0000.test": "x"}'})
    assert run_pytest(root, "-n2").exit_code == 0


def test_other_schedulers_work_with_batches(tmp_path):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, **many(200)})
    for mode in ("worksteal", "loadfile"):
        assert "200 passed" in run_pytest(root, "-n2", f"--dist={mode}").output


def test_a_steal_in_the_middle_of_a_batch_loses_no_result(tmp_path):
    slow = dict.fromkeys(many(150), "RUN: sleep 0.01")
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "conftest.py": LATE_THREAD, **many(300), **slow})
    run = run_pytest(root, "-n2", "--dist=worksteal")
    assert (run.exit_code, len(run.verdicts)) == (0, 300)


def test_the_plain_path_serves_when_xdists_private_names_are_gone(tmp_path):
    conftest = "from pytest_dxil.plugin.private import xdist\nxdist.ControllerLink.find = lambda node: None"
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, "conftest.py": conftest, **many(50)}), "-n2")
    assert "50 passed" in run.output
    assert "commands: 50 in process" in run.output


def test_a_large_run_leaves_no_long_list_for_the_next_to_read(tmp_path):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, **many(2001), "test_a.py": "def test_it(): pass"})
    run_pytest(root, "-q")
    assert json.loads((root / ".pytest_cache/v/cache/nodeids").read_text()) == ["test_a.py::test_it"]
