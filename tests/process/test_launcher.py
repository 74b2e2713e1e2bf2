import errno
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from launching import Bench, is_alive, survivors

from pytest_dxil.process.launcher import Launcher
from pytest_dxil.transcript import Route

# Three descendants that are hard to catch: in a group of their own, in a session of their own, and an orphan.
FAMILY = "timeout 100 sleep 100 & echo $!; setsid sleep 100 & echo $!; (setsid sleep 100 & echo $!); echo $$; wait"
SHOWS_SIGNALS = ("/bin/grep", "-E", "Sig(Blk|Ign|Cgt)", "/proc/self/status")
WORKER = f"""
import os, sys
from pytest_dxil.command import Command
from pytest_dxil.process.launcher import Launcher

if sys.argv[1] == "controller" and os.fork():
    os.wait()
launcher = Launcher(warm=True, is_worker=sys.argv[1] == "controller")
def start(script, warm):
    command = Command(argv=("sh", "-c", script), env={{"PATH": os.defpath}}, cwd="/", executable="/bin/sh")
    return launcher.start(command, (0, 1, 2), may_warm=warm)
for _ in range(5):
    start("true", True)[0].wait()
processes = [start({FAMILY!r}, warm) for warm in (True, False)]
assert [route.value for _, route in processes] == ["warm", "spawned"], launcher.notes
try:
    processes[1][0].wait()
finally:
    os._exit(0)
"""
# Two workers in one process group: one ends process trees, while the other's commands come and go.
NEIGHBOURS = """
import os, subprocess, threading
from pytest_dxil.command import Command
from pytest_dxil.process.launcher import Launcher
from pytest_dxil.process.spawner import kill_tree

def neighbour():
    launcher = Launcher(warm=False)
    while True:
        launcher.start(Command(argv=("true",), env={}, cwd="/", executable="/bin/true"), (0, 1, 2))[0].wait()
        busy.set()

busy = threading.Event()
threading.Thread(target=neighbour, daemon=True).start()
busy.wait()
for _ in range(20):
    process = subprocess.Popen("for n in 1 2 3 4; do sleep 100 & done; echo; wait", shell=True, stdout=subprocess.PIPE)
    process.stdout.readline()
    kill_tree(process)
    print(process.returncode, flush=True)
os._exit(0)
"""


@pytest.fixture(params=[True, False], ids=["guardian", "portable"])
def any_bench(request, tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch, forks=request.param)
    yield bench
    bench.launcher.close()


def test_a_spawn_gets_the_commands_surroundings(any_bench):
    script = "echo $0 $1 $A; pwd; umask; ls /proc/self/fd; cat >&2; exit 3"
    command = any_bench.command("/bin/sh", "-c", script, "é", "\udcff", env={"A": "b"})
    assert any_bench.compare(command, stdin=b"input", umask=0o27).exit_code == 3
    assert any_bench.route is Route.SPAWNED


def test_a_spawn_has_lits_signal_dispositions(any_bench):
    any_bench.compare(any_bench.command(*SHOWS_SIGNALS))


def test_a_worker_with_threads_runs_no_python_after_a_fork(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch, forks=False)
    expected, handler = bench.run_as_lit(bench.command(*SHOWS_SIGNALS)), signal.getsignal(signal.SIGINT)
    forks, done = [], threading.Event()
    os.register_at_fork(before=lambda: forks.append(1))  # subprocess calls these only for a preexec_fn.
    threading.Thread(target=done.wait).start()
    try:
        assert bench.run(bench.command(*SHOWS_SIGNALS)) == expected
    finally:
        done.set()
    assert (forks, signal.getsignal(signal.SIGINT)) == ([], handler)


@pytest.mark.parametrize(
    ("text", "mode", "error"), [(None, 0, errno.ENOENT), ("", 0o600, errno.EACCES), ("a", 0o700, errno.ENOEXEC)]
)
def test_what_cannot_start_raises(any_bench, tmp_path, text, mode, error):
    tool = tmp_path / "tool"
    if text is not None:
        tool.write_text(text)
        tool.chmod(mode)
    for _ in range(5):
        with pytest.raises(OSError, match="tool") as raised:
            any_bench.run(any_bench.command(tool))
        assert raised.value.errno == error


def test_a_null_byte_is_refused_as_by_lit(any_bench):
    any_bench.use_often("/bin/echo")
    with pytest.raises(ValueError, match="null byte"):
        any_bench.run(any_bench.command("/bin/echo", "a\0b"))


def test_a_timeout_ends_the_tree(any_bench):
    has_guardian = os.environ["PYTEST_DXIL_NO_FORK"] == "0"
    script = FAMILY if has_guardian else FAMILY.replace("(setsid sleep 100 & echo $!)", "echo $!")
    reader, writer = os.pipe()
    with open(reader) as output, open(writer, "w"):
        process, _ = any_bench.launcher.start(any_bench.command("/bin/sh", "-c", script), (reader, writer, 2))
        family = [psutil.Process(int(output.readline())) for _ in range(4)]
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)
        any_bench.launcher.kill_running()
    assert process.wait(0) == -signal.SIGKILL
    assert not survivors(family)
    assert any_bench.run(any_bench.command("/bin/true")).exit_code == 0


def test_no_command_goes_on_because_another_was_killed_first(any_bench, tmp_path):
    # Each shell waits for the next, and `cat` for the end of their output.
    (tmp_path / "nest").write_text('if [ $1 = 0 ]; then echo; sleep 100; else sh nest $(($1 - 1)); fi; : > "after-$1"')
    (reader, writer), (echo, echoed) = os.pipe(), os.pipe()
    shell, _ = any_bench.launcher.start(any_bench.command("/bin/sh", "nest", "40"), (echo, writer, 2))
    cat, _ = any_bench.launcher.start(any_bench.command("/bin/cat"), (reader, echoed, 2))
    for descriptor in (reader, writer, echoed):
        os.close(descriptor)
    with open(echo) as output:
        output.readline()
        any_bench.launcher.kill_running()
    assert (shell.wait(0), cat.wait(0)) == (-signal.SIGKILL, -signal.SIGKILL)
    assert not list(tmp_path.glob("after-*"))


def test_ending_a_tree_hangs_up_nobody_in_a_run_with_no_terminal(tmp_path):
    env = {**os.environ, "PYTEST_DXIL_NO_FORK": "0"}
    argv = [sys.executable, "-c", NEIGHBOURS]
    done = subprocess.run(argv, stdout=subprocess.PIPE, cwd=tmp_path, env=env, start_new_session=True, timeout=120)
    assert list(map(int, done.stdout.split())) == [-signal.SIGKILL] * 20


def test_a_daemon_lives_until_the_run_ends(bench):
    daemon = psutil.Process(int(bench.run(bench.command("/bin/sh", "-c", "setsid sleep 100 & echo $!")).stdout))
    assert bench.use_often("/bin/true")
    assert is_alive(daemon)
    bench.launcher.close()
    assert not is_alive(daemon)


@pytest.mark.parametrize(
    ("role", "send", "number"),
    [
        ("worker", os.kill, signal.SIGKILL),
        ("worker", os.killpg, signal.SIGKILL),
        ("worker", os.killpg, signal.SIGINT),
        ("worker", os.killpg, signal.SIGTERM),
        ("controller", os.kill, signal.SIGKILL),
    ],
    ids=["kill-9", "kill-9-of-the-group", "ctrl-c", "terminate-the-group", "kill-9-of-the-controller"],
)
def test_nothing_outlives_the_run(tmp_path, role, send, number):
    argv = [sys.executable, "-c", f"import signal; signal.signal(2, signal.default_int_handler)\n{WORKER}", role]
    env = {**os.environ, "PYTEST_DXIL_NO_FORK": "0"}
    # In the checkout, `-c` would import the source tree, which may have no shim.
    with subprocess.Popen(argv, stdout=subprocess.PIPE, cwd=tmp_path, env=env, start_new_session=True) as run:
        family = {psutil.Process(int(run.stdout.readline())) for _ in range(8)}
        everyone = set(psutil.Process(run.pid).children(recursive=True))
        assert family < everyone
        send(run.pid, number)
    assert not survivors(everyone)


def test_a_killed_guardian_is_replaced(bench):
    with pytest.raises(ChildProcessError):
        bench.run(bench.command("/bin/sh", "-c", "kill -9 $PPID"))
    assert bench.use_often("/bin/true")


def test_no_descriptor_leaks(bench):
    assert bench.use_often("/bin/true")
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    before = [process.num_fds() for process in processes]
    for number in range(20):
        bench.run(bench.command("/bin/true"))
        bench.run(bench.command("/bin/true", env={"ONCE": str(number)}))
    # A server may still be closing those of the last command.
    assert all(process.num_fds() <= count + 2 for process, count in zip(processes, before, strict=True))


def test_the_first_use_is_spawned(bench):
    routes = [bench.run(bench.command("/bin/true")) and bench.route for _ in range(3)]
    assert routes == [Route.SPAWNED, Route.WARM, Route.WARM]


def test_warming_can_be_turned_off(bench):
    bench.launcher = Launcher(warm=False)
    assert not bench.use_often("/bin/true")


def test_the_variable_turns_forks_off(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch, forks=False)
    assert not bench.use_often("/bin/true")
    assert bench.why("/bin/true") == "PYTEST_DXIL_NO_FORK is set"
    assert int(bench.run(bench.command("/bin/sh", "-c", "echo $PPID")).stdout) == os.getpid()
