"""pytest-repeat and pytest-flakefinder, which look for a flaky test by running it many times."""

import pytest
from suites import CONFIG, run_pytest, write

THIRD_RUN_FAILS = "RUN: echo run >> %S/runs\nRUN: not count 3 < %S/runs"
WAYS = {"repeat": ["-prepeat", "--count=4"], "flakefinder": ["-pflakefinder", "--flake-finder", "--flake-runs=4"]}


@pytest.mark.windows
@pytest.mark.parametrize("options", WAYS.values(), ids=WAYS)
def test_each_run_has_a_verdict(tmp_path, options):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": THIRD_RUN_FAILS, "test_it.py": "def test_it(): pass"})
    run = run_pytest(root, *options)
    scripts = {name: verdict for name, verdict in run.verdicts.items() if name.startswith("a.test")}
    assert scripts == {f"a.test::run[{number}-4]": "FAIL" if number == 3 else "PASS" for number in (1, 2, 3, 4)}
    assert "1 failed, 7 passed" in run.output


def test_two_workers_never_run_one_test_at_once(tmp_path):
    script = "RUN: mkdir %S/busy\nRUN: sleep 0.1\nRUN: rm -r %S/busy"
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": script}), "-prepeat", "--count=6", "-n2")
    assert list(run.verdicts.values()) == ["PASS"] * 6


def test_a_mark_repeats_one_test_and_the_others_keep_their_ids(tmp_path):
    conftest = "def pytest_itemcollected(item):\n if item.name == 'a.test': item.add_marker(pytest.mark.repeat(2))"
    root = write(tmp_path, {"conftest.py": f"import pytest\n{conftest}", "a.test": "RUN: true", "b.test": "RUN: true"})
    assert list(run_pytest(root, "-prepeat", "-mlit").verdicts) == ["a.test::run[1-2]", "a.test::run[2-2]", "b.test"]
