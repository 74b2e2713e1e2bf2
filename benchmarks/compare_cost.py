"""Measure the CPU time of a run with --lit-compare, beside the same run without it.

    python benchmarks/compare_cost.py OTHER [--runs 3] -- PYTEST ARGUMENTS

Run it where you would run pytest. Each figure is a median, and counts every process of the run. Linux only.
"""

import argparse
import os
import re
import statistics
import sys
import tempfile
from pathlib import Path

from process_cost import measure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", metavar="OTHER", help="a folder of tools, or a DXC library")
    parser.add_argument("--runs", type=int, default=3)
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:split])
    normal = [Path(sys.executable).with_name("pytest"), "-q", "-pno:cacheprovider", *sys.argv[split + 1 :]]
    commands = {"normal": normal, "--lit-compare": [*normal, f"--lit-compare={options.other}"]}
    costs = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        for _ in range(options.runs):
            for name, command in commands.items():
                costs[name].append(measure(command, os.curdir, os.environ, log))
                if costs[name][-1].exit_code != costs["normal"][0].exit_code or costs[name][-1].exit_code > 1:
                    sys.exit(f"{name} exited with {costs[name][-1].exit_code}:\n{log.read_text(errors='replace')}")
        print(*(line for line in log.read_text(errors="replace").split("\n") if re.match(r"[\d,]+ of .* differ", line)))
    cpu = {name: statistics.median(cost.cpu for cost in each) for name, each in costs.items()}
    for name, seconds in cpu.items():
        print(f"{name:16}{seconds:8.2f} s of CPU{seconds / cpu['normal']:8.2f} times")


if __name__ == "__main__":
    main()
