"""Each worker takes two of the controller's open files, as under lit."""

import subprocess
import sys

import pytest
from references import program
from suites import environment, pytest_command, with_llvm_tools, write


@pytest.fixture(params=["pytest", "dxil-lit"])
def run_twelve_workers(request, tmp_path):
    write(tmp_path, {"lit.cfg.py": with_llvm_tools(), **{f"{number}.test": "RUN: sort %s" for number in range(12)}})
    command = pytest_command("-q", "-n12") if request.param == "pytest" else [program("dxil-lit"), "-s", "-j12"]

    def run(limit):
        argv = ["sh", "-c", f'ulimit -n {limit}; exec "$@"', "sh", *command, "."]
        return subprocess.run(argv, cwd=tmp_path, env=environment(), capture_output=True, text=True, timeout=300)

    return run


def test_the_workers_fit_into_two_files_each(run_twelve_workers):
    done = run_twelve_workers(48)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "12 passed" in done.stdout or "Passed: 12" in done.stdout


def test_a_limit_that_is_too_low_is_named(run_twelve_workers):
    done = run_twelve_workers(47)
    assert done.returncode and "12 workers need 48 open files, and the limit is 47" in done.stderr
    assert "Traceback" not in done.stdout + done.stderr


CROWDED = """
import os, resource, socket, time
from pytest_dxil.process.channel import send_request

if os.getuid() == 0:  # The kernel spares root.
    os.setuid(65534)
resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
(slow_server, others_end), (server, our_end) = socket.socketpair(), socket.socketpair()
socket.send_fds(others_end, [b"."], [0] * 201)
time.sleep = lambda _: (print("waited"), slow_server.close())
send_request(our_end, b"body", (), "/", "tool")
print(server.recv(99)[4:].decode())
"""


def test_a_request_waits_while_other_workers_descriptors_are_on_their_way():
    assert subprocess.check_output([sys.executable, "-c", CROWDED], text=True).split()[-2:] == ["waited", "body"]
