import os
import sys
import time

import psutil
import pytest

from pytest_dxil.command import Command, Outcome
from pytest_dxil.process.capture import capture


def python(code, **more):
    return Command(argv=(sys.executable, "-S", "-c", code), env=os.environ, cwd=os.getcwd(), **more)


def test_more_than_a_pipe_holds_goes_in_and_comes_out():
    code = "import sys; data = sys.stdin.buffer.read(); sys.stdout.buffer.write(data); sys.exit(str(len(data)))"
    done = capture(python(code), b"x" * 300_000)
    assert done == Outcome(1, b"x" * 300_000, b"300000" + os.linesep.encode())


def test_a_command_is_ended_at_its_deadline():
    before = set(psutil.Process().children())
    with pytest.raises(TimeoutError):
        capture(python("import time; time.sleep(600)", deadline=time.monotonic()))
    assert set(psutil.Process().children()) <= before
