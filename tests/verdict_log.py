"""A plugin that writes each test's verdict to $VERDICTS. It has no hook that would change how the tests are run."""

import json
import os

from pytest_dxil.plugin.results import result_of


def pytest_terminal_summary(terminalreporter):
    verdicts = {}
    for outcome in ("passed", "skipped", "xfailed", "failed", "error"):
        for report in terminalreporter.stats.get(outcome, []):
            result = result_of(report)
            verdicts[report.nodeid] = result.verdict.value if result else "PASS" if outcome == "passed" else outcome
    with open(os.environ["VERDICTS"], "w") as file:
        json.dump(verdicts, file)
