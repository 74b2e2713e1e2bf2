"""Compare pytest's wall time on a folder of HLSLFileCheck tests with the time that DXC's library itself takes.

The floor is the time inside the library's calls, measured in one process, divided by the number of workers.
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pytest_dxil.dxc.com import ComObject
from pytest_dxil.dxc.library import Library


class Stopwatch:
    """Adds up, in the child, the time of every call into the library."""

    def __init__(self):
        self.seconds = 0.0
        self._running = False
        ComObject.invoke = self._timed(ComObject.invoke)
        Library.create = self._timed(Library.create)

    def _timed(self, method):
        def timed(*args, **kwargs):
            if self._running:  # The library called back, for an include.
                return method(*args, **kwargs)
            self._running, start = True, time.perf_counter()
            try:
                return method(*args, **kwargs)
            finally:
                self.seconds += time.perf_counter() - start
                self._running = False

        return timed


stopwatch = functools.cache(Stopwatch)


def timed_job(library, job, *args):
    before = stopwatch().seconds
    return job(library, *args), stopwatch().seconds - before


def time_in_library(folder, library):
    """Return the seconds, and how many tests got each verdict."""
    from pytest_dxil.dxc.locate import choose
    from pytest_dxil.dxc.session import Session
    from pytest_dxil.run.suite.harness.runner import run_file

    class TimedSession(Session):
        seconds = 0.0

        def call(self, job, *args, **kwargs):
            result, seconds = super().call(timed_job, job, *args, **kwargs)
            self.seconds += seconds
            return result

    session = TimedSession(choose(library))
    try:
        paths = sorted(path for path in folder.rglob("*") if path.suffix in (".hlsl", ".ll"))
        verdicts = Counter(run_file(str(path), session).verdict.name for path in paths)
    finally:
        session.close()
    return session.seconds, verdicts


def time_of_pytest(folder, library, workers, cache):
    """Return the seconds, and pytest's summary."""
    command = [sys.executable, "-m", "pytest", "-q", f"-n{workers}", "--tb=no", f"--rootdir={folder}"]
    command += ["-o", f"hlsl_filecheck_paths={folder}", "-o", f"cache_dir={cache}", str(folder)]
    command += [f"--dxc-library={library}"] if library else []
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    seconds = time.perf_counter() - start
    if done.returncode > 1:
        sys.exit(f"pytest exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return seconds, done.stdout.splitlines()[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--dxc-library", default=os.environ.get("DXC_LIBRARY"))
    options = parser.parse_args()
    if options.dxc_library not in (None, "demo"):
        options.dxc_library = os.path.abspath(options.dxc_library)
    folder = options.folder.resolve()
    os.chdir(folder)
    inside, wall = [], []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(options.runs):
            seconds, verdicts = time_in_library(folder, options.dxc_library)
            if not seconds:
                sys.exit(f"no test called the library: {dict(verdicts)}")
            inside.append(seconds)
            print(f"library {seconds:6.2f} s  {dict(verdicts)}", flush=True)
            seconds, summary = time_of_pytest(folder, options.dxc_library, options.workers, cache)
            wall.append(seconds)
            print(f"pytest  {seconds:6.2f} s  {summary}", flush=True)
    floor, median = statistics.median(inside) / options.workers, statistics.median(wall)
    print(f"floor {floor:.2f} s, pytest -n{options.workers} {median:.2f} s, ratio {median / floor:.2f}")


if __name__ == "__main__":
    import hlsl_overhead  # The child finds `timed_job` by the name of its module, which must not be __main__.

    hlsl_overhead.main()
