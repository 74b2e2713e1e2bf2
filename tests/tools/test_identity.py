"""Only the real executable is replaced, and `-v` says why another one runs."""

import os
import subprocess

from references import program
from suites import BASH_CONFIG, CONFIG, run_pytest, with_llvm_tools, write

from pytest_dxil.files import write_atomically

NAMES = ("count", "dxil-opt", "echo", "env", "not", "split-file", "true")


def test_another_program_of_a_served_name_runs_itself(tmp_path):
    native = write(
        tmp_path, {"a.c": '#include <stdio.h>\nint main(void) { return puts("own --crash Expected %") < 0; }'}
    )
    (tmp_path / "native").mkdir()
    subprocess.run([program("cc"), "a.c", "-o", "a.out"], cwd=native, check=True)
    for name in NAMES:
        os.link(tmp_path / "a.out", tmp_path / "native" / name)
    scripts = {f"script/{name}": "#!/bin/sh\nprintf own" for name in NAMES}
    tests = {
        f"{kind}-{name}.test": f"RUN: %S/{kind}/{name} 1 | grep own" for kind in ("native", "script") for name in NAMES
    }
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, **scripts, **tests}), "-v")
    assert run.verdicts == dict.fromkeys(tests, "PASS")
    for name in NAMES:
        assert f"not in process: {tmp_path}/native/{name}: it is not" in run.output


def test_llvms_own_utilities_are_served(tmp_path):
    script = "RUN: split-file %s %t\nRUN: not count 2 < %t/a\n#--- a\nline\n"
    run = run_pytest(write(tmp_path, {"lit.cfg.py": with_llvm_tools(BASH_CONFIG), "a.test": script}))
    assert run.verdicts == {"a.test": "PASS"}
    assert "commands: 2 in process, 0 warm, 0 spawned" in run.output


def test_no_not_hides_a_stand_in_that_could_not_serve(tmp_path):
    tests = {"a.test": "RUN: A=1 not --crash split-file --help", "b.test": "RUN: A=1 split-file --help || true"}
    run = run_pytest(write(tmp_path, {"lit.cfg.py": BASH_CONFIG, **tests, "c.test": "RUN: A=1 not false"}))
    assert run.verdicts == {"a.test": "UNRESOLVED", "b.test": "UNRESOLVED", "c.test": "PASS"}


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(fifo, b"page")
    assert (os.read(reader, 10), fifo.is_fifo()) == (b"page", True)
    os.close(reader)
