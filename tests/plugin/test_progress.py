"""The time that a run has left, under pytest and under dxil-lit."""

import os
import re
import subprocess

import pytest
from references import program
from suites import CONFIG, environment, run_pytest, write

from pytest_dxil.plugin.progress import Forecast, clock

AT_ONCE = "from pytest_dxil.plugin import progress\nprogress.QUIET_SECONDS = 0"


def test_slow_tests_that_start_first_do_not_inflate_the_estimate():
    forecast = Forecast(["slow", "middling", *map(str, range(100))], {"slow": 60.0, "middling": 1.0, "gone": 500.0})
    assert forecast.seconds_left(1) is None
    forecast.add("slow", 120)  # This machine is half as fast, and has two workers.
    forecast.add("0", 0.1)
    assert forecast.seconds_left(60.05) == pytest.approx((2 + 99 * 0.1) / 2)


def test_with_no_earlier_run_each_test_counts_the_same():
    forecast = Forecast("abcd", {})
    forecast.add("a", 1)
    forecast.add("a", 1)
    assert forecast.seconds_left(2) == 6
    assert [clock(6), clock(130), clock(3725)] == ["0:06", "2:10", "1:02:05"]


@pytest.mark.parametrize("options", ["-n0", "-n2"])
def test_pytest_ends_each_line_with_the_time_left(tmp_path, options):
    tests = {f"{number}.test": "RUN: true" for number in range(100)}
    run = run_pytest(
        write(tmp_path, {"lit.cfg.py": CONFIG, "conftest.py": AT_ONCE, **tests}), "-q", options, COLUMNS="60"
    )
    lines = re.findall(r"^\.+ \d+:\d\d left \[ \d\d%\]$", run.output, re.MULTILINE)
    assert len(lines) == 2, run
    assert all(len(line) < 60 for line in lines)


def test_dxil_lit_shows_lits_bar_with_its_estimate(tmp_path):
    write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": "RUN: sleep 1.1", "b.test": "RUN: true"})
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = [program("dxil-lit"), "-sv", "-j1", "--order=lexical", "."]
        subprocess.run(command, cwd=tmp_path, env=environment(TERM="xterm"), stdout=terminal, check=True)
        assert re.search(rb" 50% .* ETA: 00:00:\d\d", screen.read(1 << 16))
