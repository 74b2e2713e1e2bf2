"""Measures a command with all its descendants."""

import ctypes
import os
import subprocess
import time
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
