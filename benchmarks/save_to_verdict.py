"""Measure the time from saving one test to its verdict under `pytest --lit-watch`, beside a run of that test by lit.

    python benchmarks/save_to_verdict.py build/clang/test/CodeGen/alignof.c --source clang/test/CodeGen/alignof.c

TEST is given to both, so in a build tree name it by its place there, and its file with --source. That file is saved
with the content that it has. Each figure is a median. It exits 1 if the verdicts differ. Not on Windows.
"""

import argparse
import os
import re
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from pytest_dxil.files import write_atomically

SCRIPTS = Path(sys.executable).parent
PAUSE_SECONDS = 0.7
"""Nobody saves again in the moment of a verdict."""


class Watch:
    def __init__(self, test):
        command = [SCRIPTS / "pytest", "--lit-watch", "-v", test]
        self.process = subprocess.Popen(
            command,
            env={**os.environ, "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.unread = b""

    def until(self, pattern):
        while not (found := re.search(pattern, self.unread)):
            if not (more := os.read(self.process.stdout.fileno(), 1 << 16)):
                sys.exit(f"pytest has ended:\n{self.unread.decode(errors='replace')}")
            self.unread += more
        self.unread = self.unread[found.end() :]
        return found

    def save(self, source):
        """Return the seconds until the test starts and until its report ends, and whether it failed."""
        content, start = source.read_bytes(), time.perf_counter()
        write_atomically(source, content)
        self.until(rb"collected 1 item\s+\S")
        started = time.perf_counter() - start
        has_failed = b"failed" in self.until(rb"= 1 (\w+).* in [\d.]+s")[1]
        return started, time.perf_counter() - start, has_failed


def timed(*command):
    start = time.perf_counter()
    exit_code = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode
    return time.perf_counter() - start, bool(exit_code)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test", metavar="TEST")
    parser.add_argument("--source", type=Path, metavar="FILE", help="the file to save (default: TEST)")
    parser.add_argument("--lit", nargs="+", default=[SCRIPTS / "lit"], metavar="WORD", help="the command that is lit")
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()
    if not (source := options.source or Path(options.test)).is_file():
        parser.error(f"{source} is not a file: name the test's file with --source")
    watch, rows, verdicts = Watch(options.test), [], set()
    try:
        for _ in range(options.runs):
            watch.until(rb"\] watching")
            time.sleep(PAUSE_SECONDS)
            lit, pytest = timed(*options.lit, options.test), timed(SCRIPTS / "pytest", options.test)
            started, *saved = watch.save(source)
            rows.append((lit[0], pytest[0], started, saved[0]))
            verdicts |= {lit[1], pytest[1], saved[1]}
    finally:
        watch.process.send_signal(signal.SIGINT)
        watch.process.communicate()
    titles = ("lit", "pytest", "--lit-watch: save to start", "--lit-watch: save to verdict")
    for title, seconds in zip(titles, zip(*rows, strict=True), strict=True):
        print(f"{title:30}{statistics.median(seconds):7.3f} s   ({min(seconds):.3f} to {max(seconds):.3f})")
    print("the verdicts are equal" if len(verdicts) == 1 else "the verdicts differ")
    return int(len(verdicts) != 1)


if __name__ == "__main__":
    sys.exit(main())
