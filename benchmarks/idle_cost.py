"""Measures what the installed plugin adds to a pytest run that has no use for it."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from process_cost import measure_in_turn

PYTEST = [sys.executable, "-m", "pytest", "-q"]
COMMANDS = {"without": [*PYTEST, "-p", "no:dxil"], "with": PYTEST}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_plain.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
        costs = measure_in_turn(COMMANDS, folder, options.rounds)
    without, with_it = (statistics.median(cost.wall * 1000 for cost in each) for each in costs.values())
    print(f"without the plugin {without:.0f} ms, with it {with_it:.0f} ms: {with_it - without:+.1f} ms")


if __name__ == "__main__":
    main()
