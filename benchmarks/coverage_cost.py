"""Measures what --dxil-coverage adds to a run: python benchmarks/coverage_cost.py SUITE [PYTEST ARGUMENTS]."""

import argparse
import statistics
import sys
import tempfile

from process_cost import measure_in_turn


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("pytest_arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    plain = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *args.pytest_arguments]
    with tempfile.TemporaryDirectory() as folder:
        commands = {"plain": plain, "coverage": [*plain, "--dxil-coverage", f"--dxil-coverage-html={folder}/a.html"]}
        costs = measure_in_turn(
            commands, ".", args.rounds, exit_codes=(0, 1)
        )  # A corpus may hold tests that must fail.
    for clock in ("wall", "cpu"):
        without, with_it = ([getattr(cost, clock) for cost in each] for each in costs.values())
        cost = statistics.median(with_it) / statistics.median(without) - 1
        spans = [f"{statistics.median(each):.2f} s ({min(each):.2f} to {max(each):.2f})" for each in (without, with_it)]
        print(f"{clock}: plain {spans[0]}, with coverage {spans[1]}: {cost:+.1%}")


if __name__ == "__main__":
    main()
