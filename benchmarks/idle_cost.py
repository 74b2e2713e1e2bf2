"""Measures what the installed plugin adds to a pytest run that has no use for it."""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from process_cost import measure

PYTEST = [sys.executable, "-m", "pytest", "-q"]
COMMANDS = {"without": [*PYTEST, "-p", "no:dxil"], "with": PYTEST}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    options = parser.parse_args()
    times = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_plain.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
        log = Path(folder, "log")
        for number in range(options.rounds):
            for name in sorted(COMMANDS, reverse=number % 2 == 1):  # Neither always runs first.
                cost = measure(COMMANDS[name], folder, os.environ, log)
                if cost.exit_code:
                    sys.exit(log.read_text())
                times[name].append(cost.wall * 1000)
    without, with_it = map(statistics.median, times.values())
    print(f"without the plugin {without:.0f} ms, with it {with_it:.0f} ms: {with_it - without:+.1f} ms")


if __name__ == "__main__":
    main()
