"""lit's environment variables give lit's verdicts."""

import os

import pytest
from suites import CONFIG, lit_verdicts, run_pytest, write

FILES = {
    "lit.cfg.py": CONFIG + "config.available_features.add('here')",
    "good.test": "RUN: true",
    "sub/Bad.test": "RUN: false",
    "sub/known.test": "RUN: false\nXFAIL: *",
    "elsewhere.test": "RUN: false\nUNSUPPORTED: here",
}
BAD = os.path.join("sub", "Bad.test")
CASES = {
    "filter-ignores-case": {"LIT_FILTER": "SUITE :: sub/b|good", "LIT_FILTER_OUT": "GOOD"},
    "xfail-by-path-or-full-name": {"LIT_XFAIL": f"{BAD};suite :: good.test;known.test"},
    "xfail-not-wins": {"LIT_XFAIL": BAD, "LIT_XFAIL_NOT": f"{BAD};suite :: sub/known.test"},
    "unsupported": {"LIT_UNSUPPORTED": BAD, "LIT_UNSUPPORTED_NOT": "elsewhere.test"},
    "options-override-variables": {"LIT_XFAIL": BAD, "LIT_OPTS": "-v --xfail good.test --filter-out=known"},
}


@pytest.mark.parametrize("variables", CASES.values(), ids=CASES)
def test_the_verdicts_are_those_of_lit(tmp_path, monkeypatch, variables):
    root = write(tmp_path, FILES)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    expected = {name: code for name, code in lit_verdicts(root).items() if code != "EXCLUDED"}
    assert run_pytest(root, "-n1" if "LIT_OPTS" in variables else "-q").verdicts == expected


def test_the_summary_says_what_was_obeyed_and_what_was_not(tmp_path):
    run = run_pytest(write(tmp_path, FILES), "-q", LIT_OPTS="-sv --filter good -j 4")
    assert "obeyed, as by lit: LIT_FILTER\n" in run.output.replace("\r", "")
    assert "LIT_OPTS: pytest ignores -sv -j 4" in run.output
    assert "1 passed, 3 deselected" in run.output


def test_a_filter_keeps_a_broken_config_and_python_tests(tmp_path):
    files = {**FILES, "sub/lit.local.cfg": "1 / 0", "test_python.py": "def test(): pass"}
    assert "1 failed, 2 passed, 1 deselected" in run_pytest(write(tmp_path, files), LIT_FILTER="good").output


@pytest.mark.parametrize(
    ("name", "value"),
    [("LIT_FILTER", "("), *(("LIT_OPTS", value) for value in ("'", "--xfail", "-v -Dx=1", "--timeout=5", "--vg"))],
)
def test_a_bad_value_is_a_usage_error(tmp_path, name, value):
    run = run_pytest(write(tmp_path, FILES), **{name: value})
    assert (run.exit_code, run.output[: len(name) + 8]) == (4, f"ERROR: {name}:")
