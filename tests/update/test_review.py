import re

import pytest
from update_support import Suite

CALL = "# RUN: echo 'call void @f2()' | FileCheck %s\n# CHECK: call void @f1()\n"
ACCEPTED = CALL.replace("@f1", "@f2")


@pytest.mark.windows
def test_review_after_an_update_with_workers(pytester):
    fine = "RUN: echo ran >> %S/log.txt\n"
    suite = Suite(pytester, {"a.test": CALL, "b.test": CALL, "c.test": CALL, "fine.test": fine})
    done = suite.command("pytest", "--lit-update", "-n2")
    assert (done.returncode, len(re.findall("^to review ", done.stdout, re.MULTILINE))) == (1, 3)
    assert suite["a.test"] == CALL

    done = suite.command("pytest", "--lit-review", answers="what?\na\nr\ns\n")
    assert "-# CHECK: call void @f1()\n+# CHECK: call void @f2()\nwhy: a.test:2: `f1` became `f2`\n" in done.stdout
    assert "1 accepted, 1 rejected, 1 left" in done.stdout
    assert (done.returncode, suite["a.test"], suite["b.test"], suite["c.test"]) == (1, ACCEPTED, CALL, CALL)

    done = suite.command("pytest", "--lit-review", "-n2", answers="a\n")
    assert (done.returncode, suite["b.test"], suite["c.test"]) == (0, CALL, ACCEPTED)
    assert suite["log.txt"].split() == ["ran"]


def test_a_script_accepts_by_id_what_it_was_shown(pytester):
    suite = Suite(pytester, {"a.test": CALL, "b.test": CALL})
    listing = suite.command("pytest", "--lit-review").stdout
    assert "0 accepted, 0 rejected, 2 left" in listing
    ids = dict(map(reversed, re.findall(r"^to review (\w+) (\S+):", listing, re.MULTILINE)))
    suite.write({"b.test": CALL.replace("@f2", "@f3")})
    result = suite.pytest(f"--lit-accept={ids['a.test']},{ids['b.test']}")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines([f"--lit-accept: no test of this run has the judgement {ids['b.test']}"])
    assert (suite["a.test"], "@f1" in suite["b.test"]) == (ACCEPTED, True)


def test_one_answer_accepts_a_rename_everywhere(pytester):
    test = "# RUN: cat %S/out.txt | FileCheck %s\n# CHECK: call void @spill(i32 0)\n"
    suite = Suite(pytester, {"a.test": test, "b.test": test, "c.test": CALL, "out.txt": "call void @evict(i32 0)\n"})
    done = suite.command("pytest", "--lit-review", answers="e\n")
    assert "2 accepted, 0 rejected, 1 left" in done.stdout
    assert suite["a.test"] == suite["b.test"] == test.replace("spill", "evict")


def test_a_file_that_was_saved_since_is_not_overwritten(pytester):
    editor = "def pytest_terminal_summary():\n    with open('a.test', 'a') as test:\n        test.write('typed\\n')\n"
    suite = Suite(pytester, {"a.test": CALL, "conftest.py": editor})
    done = suite.command("pytest", "--lit-review", answers="a\n")
    assert "not written: a.test: it was changed during the run" in done.stdout
    assert (done.returncode, suite["a.test"]) == (1, CALL + "typed\n")
