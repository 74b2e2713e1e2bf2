"""Measures what --dxil-coverage adds to a run: python benchmarks/coverage_cost.py SUITE [PYTEST ARGUMENTS]."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time


def measure(command):
    """Return wall seconds and CPU seconds."""
    started, before = time.perf_counter(), os.times()
    done = subprocess.run(command, capture_output=True, text=True)
    after = os.times()
    if done.returncode not in (0, 1):  # A corpus may hold tests that must fail.
        sys.exit(done.stdout[-2000:] + done.stderr)
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - started, cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("pytest_arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    plain = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *args.pytest_arguments]
    with tempfile.TemporaryDirectory() as folder:
        commands = {"plain": plain, "coverage": [*plain, "--dxil-coverage", f"--dxil-coverage-html={folder}/a.html"]}
        samples = {name: [] for name in commands}
        for number in range(args.rounds):
            for name in sorted(commands, reverse=number % 2 == 1):  # Neither always runs first.
                samples[name].append(measure(commands[name]))
    for index, clock in enumerate(("wall", "CPU")):
        without, with_it = ([sample[index] for sample in samples[name]] for name in commands)
        cost = statistics.median(with_it) / statistics.median(without) - 1
        spans = [f"{statistics.median(each):.2f} s ({min(each):.2f} to {max(each):.2f})" for each in (without, with_it)]
        print(f"{clock}: plain {spans[0]}, with coverage {spans[1]}: {cost:+.1%}")


if __name__ == "__main__":
    main()
