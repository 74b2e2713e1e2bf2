import os
import subprocess
import sys

import psutil
import pytest
from launching import is_alive, survivors
from references import program
from suites import CONFIG, run_pytest, write

from pytest_dxil.command import Command
from pytest_dxil.process.launcher import Launcher

pytestmark = pytest.mark.windows

WORKER = """
import os, sys
from pytest_dxil.command import Command
from pytest_dxil.process.launcher import Launcher

launcher = Launcher(warm=True)
print(os.getpid(), flush=True)
launcher.start(Command(argv=("tool", "family"), env={}, cwd=".", executable=sys.argv[1]), (0, 1, 2))[0].wait()
"""
ENDLESS_FORMAT = """
import lit.formats
class Endless(lit.formats.FileBasedTest):
    def execute(self, test, lit_config):
        while True:
            pass
config.test_format = Endless()
"""


def read_family(output):
    return [psutil.Process(int(output.readline())) for _ in range(3)]


def test_a_kill_ends_orphans_too_and_the_next_command_runs(tmp_path):
    launcher = Launcher(warm=True)

    def start(*words):
        command = Command(argv=("tool", *words), env={}, cwd=str(tmp_path), executable=program("tool"))
        return launcher.start(command, (nothing.fileno(), writer, writer))[0]

    reader, writer = os.pipe()
    with open(reader) as output, open(writer, "w"), open(os.devnull) as nothing:
        process = start("family")
        family = read_family(output)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)
        assert all(map(is_alive, family))
        launcher.kill_running()
        assert process.wait(0) == 1
        assert not survivors(family)
        assert start("exit", "7").wait(60) == 7


def test_nothing_outlives_a_killed_worker():
    # The launcher of a virtual environment has a job of its own, which would do our work.
    argv = [sys._base_executable, "-c", WORKER, program("tool")]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env) as run:
        worker = psutil.Process(int(run.stdout.readline()))
        family = read_family(run.stdout)
        worker.kill()
    assert not survivors(family)


def test_a_time_limit_holds_on_every_route(tmp_path):
    files = {
        "lit.cfg.py": CONFIG,
        "family.test": "RUN: tool family > %S/family\n",
        "pipe.test": "RUN: sleep 200 | count 0\n",
        "format/lit.local.cfg": ENDLESS_FORMAT,
        "format/a.test": "",
        "then.test": "RUN: rm %S/family\n",  # Windows removes no file that a survivor holds open.
    }
    run = run_pytest(write(tmp_path, files), "--lit-timeout=3")
    assert run.verdicts == {
        **dict.fromkeys(["family.test", "pipe.test", "format/a.test"], "TIMEOUT"),
        "then.test": "PASS",
    }, run
