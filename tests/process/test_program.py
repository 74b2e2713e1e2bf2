import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from launching import survivors

from pytest_dxil.command import Outcome
from pytest_dxil.process.program import ProgramTimeout, interrupt_programs, run_program

ORPHAN = "(setsid sleep 100 >/dev/null 2>&1 & echo $!)"


def python(code):
    return sys.executable, "-S", "-c", code


@pytest.mark.windows
def test_a_program_gets_its_input_and_gives_both_outputs():
    code = "import sys; data = sys.stdin.buffer.read(); sys.stdout.buffer.write(data); sys.exit(str(len(data)))"
    done = run_program(python(code), stdin=b"x" * 300_000)
    assert done == Outcome(1, b"x" * 300_000, b"300000" + os.linesep.encode())


@pytest.mark.windows
def test_a_program_is_ended_at_its_time_limit():
    with pytest.raises(ProgramTimeout):
        run_program(python("import time; time.sleep(600)"), seconds=0)


@pytest.mark.windows
def test_a_missing_program_is_named():
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        run_program(["no-such-program"])


def test_a_program_gets_its_folder_and_environment(tmp_path):
    done = run_program(["sh", "-c", "echo $A; pwd"], env={"A": "b"}, cwd=tmp_path)
    assert done.stdout.decode().split() == ["b", str(tmp_path)]


def test_what_a_program_leaves_running_is_ended():
    assert not psutil.pid_exists(int(run_program(["sh", "-c", ORPHAN]).stdout))


def test_the_end_of_one_program_spares_another_threads(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(run_program, ["cat", fifo])
        with open(fifo, "w") as writer:
            run_program(["sh", "-c", ORPHAN])
            writer.write("still here")
        assert waiting.result() == Outcome(0, b"still here")


def test_the_main_thread_can_interrupt_the_others(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(run_program, ["cat", fifo])
        with open(fifo, "w"):
            interrupt_programs()
            assert isinstance(waiting.exception(), KeyboardInterrupt)


def test_a_program_ends_when_its_caller_is_killed(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    argv = ["sh", "-c", f"({ORPHAN}; echo $$) > {fifo}; sleep 100"]
    code = f"from pytest_dxil.process.program import run_program; run_program({argv})"
    with subprocess.Popen([sys.executable, "-c", code]) as caller:
        family = [psutil.Process(int(word)) for word in fifo.read_text().split()]
        caller.send_signal(signal.SIGKILL)
    assert len(family) == 2 and not survivors(family)


@pytest.mark.windows
def test_a_process_that_has_run_a_program_ends_in_silence():
    code = "import sys; from pytest_dxil.process.program import run_program; run_program([sys.executable, '-V'])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr == b""
