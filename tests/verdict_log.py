"""A plugin that writes each test's verdict to $VERDICTS. It has no hook that would change how the tests are run."""

import json
import os

from pytest_dxil.plugin.run.feature import notes_of


def pytest_terminal_summary(terminalreporter):
    verdicts = {}
    for outcome in ("passed", "skipped", "xfailed", "failed", "error"):
        for report in terminalreporter.stats.get(outcome, []):
            verdicts[report.nodeid] = notes_of(report).get("verdict", "PASS" if outcome == "passed" else outcome)
    with open(os.environ["VERDICTS"], "w") as file:
        json.dump(verdicts, file)
