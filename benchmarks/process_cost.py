"""Measures a command with all its descendants."""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    exit_code: int
    wall: float
    cpu: float
    memory: float
    """The peak resident size of the largest process, in MB."""


def measure(argv, cwd, env, log):
    # The kernel adds a process's time to whoever waits for it. As a subreaper we also get those that nobody waits for.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    cpu = memory = 0
    with open(log, "wb") as output:
        began = time.monotonic()
        process = subprocess.Popen(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    while True:
        try:
            pid, status, usage = os.wait4(-1, 0)
        except ChildProcessError:
            return Cost(process.returncode, time.monotonic() - began, cpu, memory)
        cpu += usage.ru_utime + usage.ru_stime
        memory = max(memory, usage.ru_maxrss * 1024 / 1e6)
        if pid == process.pid:
            process.returncode = os.waitstatus_to_exitcode(status)


def measure_in_turn(commands, cwd, rounds, exit_codes=(0,), shown=None):
    """Return the costs of each named command. None always runs first. Output that matches `shown` is printed."""
    costs = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        for number in range(rounds):
            for name in sorted(commands, reverse=number % 2 == 1):
                costs[name].append(measure(commands[name], cwd, os.environ, log))
                if costs[name][-1].exit_code not in exit_codes:
                    sys.exit(log.read_text()[-4000:])
                if shown and not number and (found := re.search(shown, log.read_text(errors="replace"))):
                    print(found[0])
    return costs
