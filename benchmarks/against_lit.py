"""Run lit and pytest in turn on a suite, with the same number of workers, and compare their cost and their verdicts.

    python benchmarks/against_lit.py SUITE                     the whole suite, two workers each
    python benchmarks/against_lit.py SUITE --one TEST          one test, no workers
    python benchmarks/against_lit.py --generate 60000          that many `echo | FileCheck` tests
    python benchmarks/against_lit.py SUITE --lit SCRIPT        a suite of llvm-project, beside that tree's own lit
    python benchmarks/against_lit.py SUITE --json FILE         also add the figures to FILE, for chart.py

Each figure is the median of the runs. A first run of pytest, which is not timed, records its verdicts and fills the
system's caches. Arguments after `--` go to pytest. It exits 1 if a verdict differs. Linux only.

With `--lit llvm/utils/lit/lit.py`, SUITE is a build folder such as build/test. Our side is then `dxil-lit`, which is
what a build runs in lit's place.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from echo_suite import write_suite
from process_cost import measure

SCRIPTS = Path(sys.executable).parent
OUTCOMES = {"PASS": "passed", "FLAKYPASS": "passed", "XFAIL": "xfailed", "UNSUPPORTED": "skipped", "SKIPPED": "skipped"}
RECORDER = """
import json, os

outcomes = {}

def pytest_runtest_logreport(report):
    name = report.nodeid.split("::")[0]
    if (report.when == "call" or not report.passed) and outcomes.get(name) != "failed":
        outcomes[name] = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome

def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        with open(os.environ["BENCHMARK_VERDICTS"], "w") as file:
            json.dump(outcomes, file)
"""
RESULT_LINE = re.compile(r"^([A-Z]+): .+? :: (.+) \(\d+ of \d+.*\)$", re.MULTILINE)
ROWS = {"wall": "wall time, s", "cpu": "CPU time, s", "memory": "largest process, MB"}


class Contest:
    def __init__(self, suite, scratch, options, pytest_arguments):
        self.suite, self.scratch = suite, scratch
        target = options.one or "."
        workers = [] if options.one else [f"-n{options.workers}"]
        own_files = [f"--rootdir={suite}", "-o", f"cache_dir={scratch / 'cache'}"]
        self.commands = {
            "lit": [str(SCRIPTS / "lit"), f"-j{1 if options.one else options.workers}", target],
            "pytest": [str(SCRIPTS / "pytest"), "-q", *workers, *own_files, *pytest_arguments, target],
        }
        self.env = {**os.environ, "PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # Or a checkout's modules are compiled in every process.

    def run(self, runner, *arguments, **variables):
        log = self.scratch / f"{runner}.log"
        cost = measure([*self.commands[runner], *arguments], self.suite, {**self.env, **variables}, log)
        if cost.exit_code not in (0, 1):
            sys.exit(f"{runner} exited with {cost.exit_code}:\n{log.read_text(errors='replace')[-2000:]}")
        return cost

    def lit_verdicts(self, runner="lit"):
        """Of its last run."""
        log = (self.scratch / f"{runner}.log").read_text(errors="replace")
        return {name: OUTCOMES.get(code, "failed") for code, name in RESULT_LINE.findall(log)}

    def pytest_verdicts(self):
        report = self.scratch / "pytest.json"
        (self.scratch / "verdict_recorder.py").write_text(RECORDER)
        search_path = os.pathsep.join(filter(None, [str(self.scratch), os.environ.get("PYTHONPATH")]))
        self.run("pytest", "-p", "verdict_recorder", PYTHONPATH=search_path, BENCHMARK_VERDICTS=str(report))
        return json.loads(report.read_text())

    def medians(self, runs):
        costs = {runner: [] for runner in self.commands}
        for number in range(1, runs + 1):
            for runner in self.commands:
                costs[runner].append(self.run(runner))
                print(f"run {number}: {runner} {costs[runner][-1].wall:.2f} s", flush=True)
        return {
            runner: {row: statistics.median(getattr(cost, row) for cost in measured) for row in ROWS}
            for runner, measured in costs.items()
        }


class TreeContest(Contest):
    def __init__(self, suite, scratch, options, our_arguments):
        super().__init__(suite, scratch, options, [])
        _, *arguments = self.commands["lit"]
        self.commands = {
            "lit": [sys.executable, str(options.lit.resolve()), *arguments],
            "pytest": [str(SCRIPTS / "dxil-lit"), *our_arguments, *arguments],
        }

    def pytest_verdicts(self):
        self.run("pytest")
        return self.lit_verdicts("pytest")


def report(figures, ours, theirs):
    """Print the table, and return whether the verdicts agree."""
    lit, pytest = figures["lit"], figures["pytest"]
    print(f"\n{'':20}{'lit':>10}{'pytest':>10}{'lit/pytest':>12}")
    for row, title in ROWS.items():
        print(f"{title:20}{lit[row]:10.2f}{pytest[row]:10.2f}{lit[row] / pytest[row]:12.2f}")
    print(f"pytest - lit: {pytest['wall'] - lit['wall']:+.2f} s")
    names = sorted(ours.keys() | theirs.keys())
    differing = [name for name in names if ours.get(name) != theirs.get(name)]
    for name in differing[:20]:
        print(f"  {name}: lit {theirs.get(name, 'has no such test')}, pytest {ours.get(name, 'has no such test')}")
    print(f"{len(names) - len(differing)} of {len(names)} verdicts equal")
    return bool(names) and not differing


def parse_options(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("suite", nargs="?", type=Path, help="the folder with the lit config")
    source.add_argument("--generate", type=int, metavar="N")
    parser.add_argument("--one", metavar="TEST", help="relative to the suite")
    parser.add_argument("--lit", type=Path, metavar="SCRIPT", help="a tree's own lit, to run beside dxil-lit")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--filecheck", default=shutil.which("FileCheck"), help="lit's FileCheck, for --generate")
    parser.add_argument("--json", type=Path, metavar="FILE")
    parser.add_argument("--name", help="of the figures in FILE")
    options = parser.parse_args(arguments)
    if options.suite and not options.suite.is_dir():
        parser.error(f"{options.suite} is not a folder")
    if options.lit and not options.lit.is_file():
        parser.error(f"{options.lit} is not a file")
    if options.generate is not None and not options.filecheck:
        parser.error("FileCheck is not on PATH: give its path with --filecheck")
    if min(options.runs, options.workers) < 1:
        parser.error("--runs and --workers must be at least 1")
    return options


def main():
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parse_options(sys.argv[1:split])
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        suite = options.suite or write_suite(scratch / "echo", options.generate, options.filecheck)
        contest = (TreeContest if options.lit else Contest)(suite.resolve(), scratch, options, sys.argv[split + 1 :])
        ours = contest.pytest_verdicts()
        figures = contest.medians(options.runs)
        theirs = contest.lit_verdicts()
    agrees = report(figures, ours, theirs)
    if options.json and agrees:
        saved = json.loads(options.json.read_text()) if options.json.exists() else {}
        saved[options.name or options.one or f"{suite.resolve().name}, {len(ours):,} tests"] = figures
        options.json.write_text(json.dumps(saved, indent=2) + "\n")
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
