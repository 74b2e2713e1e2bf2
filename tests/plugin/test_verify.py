"""`--lit-verify`, with a hook that serves `tr` wrongly in each way."""

from suites import BASH_CONFIG, run_pytest, with_llvm_tools, write

CONFTEST = """
    from pytest_dxil import Outcome

    def pytest_lit_find_tool(command):
        return {
            ("tr", "a", "b"): lambda command, stdin: Outcome(0, b"b\\n"),
            ("tr", "a", "c"): lambda command, stdin: Outcome(0, b"wrong\\n"),
            ("tr", "a", "d"): lambda command, stdin: Outcome(1, b"d\\n"),
            ("touch", "-m"): lambda command, stdin: Outcome(0),
        }.get(command.argv[:2] if command.name == "touch" else command.argv)
"""


def test_each_kind_of_difference_fails(tmp_path):
    tests = {
        "same.test": "RUN: echo a | tr a b | FileCheck %s\nCHECK: b",
        "same-failure.test": "XFAIL: *\nRUN: echo a | FileCheck %s\nCHECK: b",
        "varies.test": "RUN: date +%%N | count 1",
        "name.test": "RUN: mkdir %t && mktemp -p %t > /dev/null",
        "name-and-file.test": "RUN: mkdir %t && mktemp -p %t > /dev/null && touch -m %t/a",
        "output.test": "RUN: echo a | tr a c | count 1",
        "exit-code.test": "XFAIL: *\nRUN: echo a | tr a d",
        "file.test": "RUN: touch -m %t",
    }
    run = run_pytest(
        write(tmp_path, {"lit.cfg.py": with_llvm_tools(), "conftest.py": CONFTEST, **tests}), "--lit-verify"
    )
    differing = dict.fromkeys(["output.test", "exit-code.test", "file.test", "name-and-file.test"], "UNRESOLVED")
    assert run.verdicts == {
        "same.test": "PASS",
        "same-failure.test": "XFAIL",
        "varies.test": "PASS",
        "name.test": "PASS",
        **differing,
    }
    assert "the standard output of line 1, command 2 differs" in run.output
    assert "the file Output/file.test.tmp exists only with the real executables" in run.output
    assert "2 the same, 4 differ, 2 vary from run to run" in run.output


def test_a_bash_suite_is_compared_with_bash(tmp_path):
    tests = {"same.test": "RUN: echo a | tr a b > %t", "wrong.test": "RUN: echo a | tr a c > %t"}
    root = write(tmp_path, {"lit.cfg.py": BASH_CONFIG, "conftest.py": CONFTEST, **tests})
    assert run_pytest(root, "--lit-verify", "-n2").verdicts == {"same.test": "PASS", "wrong.test": "UNRESOLVED"}
