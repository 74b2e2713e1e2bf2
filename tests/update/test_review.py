import os
import re
import subprocess

import pytest
from references import program
from update_support import Suite

OUTPUT = "entry:\n  store i8 0, ptr %p, align 8\n  store i8 1, ptr %q, align 8\n  call void @f2()\n"
STORES = "; RUN: cat %S/out.txt | FileCheck %s\n; CHECK: %p, align 4\n; CHECK: %q, align 4\n"
CALL = "; RUN: cat %S/out.txt | FileCheck %s\n; CHECK: call void @f1()\n"
FILES = {"out.txt": OUTPUT, "a.test": CALL, "b.test": STORES, "c.test": STORES}
MENDED = {**FILES, "a.test": CALL.replace("f1", "f2"), **dict.fromkeys(("b.test", "c.test"), STORES.replace("4", "8"))}


def texts(suite):
    return {name: suite[name] for name in FILES}


@pytest.mark.windows
def test_equal_edits_are_one_question_and_the_largest_comes_first(pytester):
    suite = Suite(pytester, FILES)
    done = suite.command("pytest", "--lit-review", "-n2", answers="what?\na\na\n")
    assert re.findall(r"^\[\d/2\] \w{8} (.*)", done.stdout, re.MULTILINE) == [
        "`align 4` became `align 8`, in 4 lines of 2 tests",
        "`@f1` became `@f2`, in 1 line of 1 test",
    ]
    assert done.stdout.count("\noutput ") == 3 + 1
    assert "       >   call void @f2()\n" + " " * 21 + "^^^\n" in done.stdout
    assert "+ ; CHECK: call void @f2()\n" + " " * 21 + "^^^\n" in done.stdout
    assert "5 accepted, 0 rejected, 0 left" in done.stdout
    assert (done.returncode, texts(suite)) == (0, MENDED)


def test_the_review_warns_where_an_edit_may_take_another_line(pytester):
    chained = CALL.replace("CHECK: call", "CHECK: %q\n; CHECK-NEXT: call")
    suite = Suite(pytester, {"out.txt": OUTPUT, "a.test": chained, "b.test": STORES})
    questions = suite.command("pytest", "--lit-review").stdout.split("/2] ")[1:]
    warned = [("`@f1`" in each[:20], "the old output passes too" in each) for each in questions]
    assert warned == [
        (False, True),
        (True, False),
    ]


def test_a_hunk_is_accepted_alone_and_an_answer_is_undone(pytester):
    suite = Suite(pytester, FILES)
    done = suite.command("pytest", "--lit-review", answers="a\nu\no\nr\na\nA\nq\n")
    assert "3 accepted, 1 rejected, 1 left" in done.stdout
    half = STORES.replace("%q, align 4", "%q, align 8")
    assert (done.returncode, texts(suite)) == (1, {**MENDED, "a.test": CALL, "b.test": half})


def test_a_test_that_cannot_be_mended_keeps_the_exit_code_from_0(pytester):
    suite = Suite(pytester, {**FILES, "d.test": "RUN: false\n"})
    done = suite.command("pytest", "--lit-review", answers="a\na\n")
    assert (done.returncode, texts(suite)) == (1, MENDED)


def test_a_script_accepts_a_group_or_one_edit_by_its_id(pytester):
    suite = Suite(pytester, FILES)
    listing = suite.command("pytest", "--lit-review", "-v").stdout
    assert ("0 accepted, 0 rejected, 5 left" in listing, texts(suite)) == (True, FILES)
    call = re.search(r"^to review (\w+) `@f1`.*: a.test:2$", listing, re.MULTILINE)[1]
    one = re.search(r"^b.test:2  (\w+)$", listing, re.MULTILINE)[1]
    assert f"\n  {one} b.test:2\n" in listing
    result = suite.pytest(f"--lit-accept={call},{one}", "--lit-accept=00000000")
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(["--lit-accept: this run has no edit 00000000"])
    assert texts(suite) == {**FILES, "a.test": MENDED["a.test"], "b.test": STORES.replace("4", "8", 1)}


def test_a_file_that_was_saved_since_is_not_overwritten(pytester):
    editor = "def pytest_terminal_summary():\n    with open('a.test', 'a') as test:\n        test.write('typed\\n')\n"
    suite = Suite(pytester, {**FILES, "conftest.py": editor})
    done = suite.command("pytest", "--lit-review", "a.test", answers="a\n")
    assert "not updated a.test: a.test: it was changed during the run" in done.stdout
    assert (done.returncode, suite["a.test"]) == (1, CALL + "typed\n")


def test_output_cannot_move_the_cursor(pytester):
    suite = Suite(pytester, {**FILES, "out.txt": OUTPUT.replace("entry", "\x1b[2Jentry")})
    shown = suite.command("pytest", "--lit-review").stdout.partition("[1/2]")[2]
    assert ("\x1b" in shown, r"\x1b[2Jentry" in shown) == (False, True)


def test_one_key_answers_on_a_terminal(pytester):
    suite = Suite(pytester, FILES)
    ours, theirs = os.openpty()
    command, env = [program("pytest"), "--lit-review", "--tb=no"], {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, cwd=suite.path, stdin=theirs, stdout=theirs, env=env) as review:
        os.close(theirs)
        shown = b""
        while b"quit" not in shown:
            shown += os.read(ours, 1 << 16)
        os.write(ours, b"ruaa\r")
        while b"0 left =" not in shown:
            shown += os.read(ours, 1 << 16)
    os.close(ours)
    assert (review.returncode, texts(suite)) == (0, MENDED)
