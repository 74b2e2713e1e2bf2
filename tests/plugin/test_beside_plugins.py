"""Common plugins, loaded beside ours: idle, and each at work."""

import pytest
from suites import CONFIG, run_pytest, write

PLUGINS = ["-ppytest_cov", "-ptimeout", "-prerunfailures", "-prandomly", "-phypothesispytest"]
TESTS = {
    "fails.test": ("RUN: false", "FAIL"),
    "passes.test": ("RUN: echo a | FileCheck %s\nCHECK: a", "PASS"),
    "skips.test": ("REQUIRES: absent\nRUN: false", "UNSUPPORTED"),
    "xfails.test": ("XFAIL: *\nRUN: false", "XFAIL"),
}


@pytest.fixture
def root(tmp_path):
    return write(tmp_path, {"lit.cfg.py": CONFIG, **{name: text for name, (text, _) in TESTS.items()}})


@pytest.mark.parametrize("options", ["-n0", "-n2", "-n0 --cov=. --timeout=60 --reruns=1", "-n2 --cov=. --reruns=1"])
def test_verdicts_stay(root, options):
    run = run_pytest(root, *PLUGINS, *options.split())
    assert run.verdicts == {name: verdict for name, (_, verdict) in TESTS.items()}
    assert run.exit_code == 1


def test_a_rerun_runs_the_script_again(root):
    write(root, {"flaky.test": "RUN: sh -c 'test -e %S/seen || { touch %S/seen; false; }'"})
    run = run_pytest(root, *PLUGINS, "--reruns=1", "flaky.test")
    assert "1 passed, 1 rerun" in run.output


def test_a_timeout_fails_one_test(root):
    write(root, {"hangs.test": "RUN: sleep 300"})
    run = run_pytest(root, *PLUGINS, "--timeout=3", "hangs.test", "passes.test")
    assert "1 failed, 1 passed" in run.output
    assert "Timeout" in run.output


def test_a_seed_shuffles_the_items(root):
    write(root, {f"{index}.test": "RUN: true" for index in range(10)})
    first, second = (list(run_pytest(root, *PLUGINS, f"--randomly-seed={seed}").verdicts) for seed in (1, 2))
    assert first != second
    assert sorted(first) == sorted(second)
