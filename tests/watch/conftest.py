import queue
import re
import signal
import subprocess
import sys
import threading

import pytest
import suites

_RESULT = re.compile(r"^(?:\[gw\d\] \[.*\] )?(?:(\S+) )?(PASSED|FAILED|SKIPPED|XFAIL)(?(1) | (\S+))")


class Watching:
    """A `pytest --lit-watch`. Tests wait for what it prints, and never for a time."""

    def __init__(self, root, arguments, variables):
        self.output = ""
        self._lines = queue.SimpleQueue()
        self.process = subprocess.Popen(
            suites.pytest_command("--lit-watch", "-v", "-rN", "--tb=line", *arguments),
            cwd=root,
            env=suites.environment(PYTHONUNBUFFERED="1", **variables),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A job in the background of a script starts with SIGINT ignored.
            preexec_fn=None if sys.platform == "win32" else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self._lines.put(line)
        self._lines.put(None)

    def until(self, text):
        """Return the verdicts up to the next line with this text, in their order."""
        results = []
        while True:
            try:
                self.line = self._lines.get(timeout=120)
            except queue.Empty:
                self.line = None
            assert self.line is not None, f"it never said {text!r}:\n{self.output}"
            self.output += self.line
            if found := _RESULT.match(self.line):
                results.append(f"{found[1] or found[3]} {found[2]}")
            if text in self.line:
                return results

    def ran(self):
        return self.until("] watching")

    def end(self):
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(180)


@pytest.fixture
def watch():
    started = []

    def start(root, *arguments, **variables):
        started.append(Watching(root, arguments, variables))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
        print(each.output)
