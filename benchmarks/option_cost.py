"""Measure the CPU time of a run of a real suite with a feature's option, beside the same run without it.

    python benchmarks/option_cost.py [--runs 3] lit-compare=OTHER -- PYTEST ARGUMENTS
    python benchmarks/option_cost.py dxil-coverage -- PYTEST ARGUMENTS

Run it where you would run pytest. Each figure is a median, and counts every process of the run. Linux only.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path

from process_cost import measure_in_turn


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("option", metavar="OPTION", help="without its dashes")
    parser.add_argument("--runs", type=int, default=3)
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:split])
    normal = [Path(sys.executable).with_name("pytest"), "-q", "-pno:cacheprovider", *sys.argv[split + 1 :]]
    commands = {"normal": normal, "with the option": [*normal, f"--{options.option}"]}
    costs = measure_in_turn(commands, os.curdir, options.runs, exit_codes=(0, 1), shown=r"[\d,]+ of .* differ.*")
    if len({cost.exit_code for each in costs.values() for cost in each}) > 1:
        sys.exit("the runs have different exit codes")
    cpu = {name: statistics.median(cost.cpu for cost in each) for name, each in costs.items()}
    for name, seconds in cpu.items():
        print(f"{name:16}{seconds:8.2f} s of CPU{seconds / cpu['normal']:8.2f} times")


if __name__ == "__main__":
    main()
