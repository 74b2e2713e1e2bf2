import re
from xml.etree import ElementTree

import pytest
from ci_suites import FAILS, FLAKY, MISSES_A_CHECK, PASSES, write_suite

from pytest_dxil.report.ci import annotation
from pytest_dxil.report.result import Result
from pytest_dxil.report.summary import tally
from pytest_dxil.transcript import Verdict

WORKERS = pytest.mark.parametrize("workers", ["-n0", "-n1"])
PYTHON_TESTS = """
import pytest
def test_fails(): assert False
@pytest.mark.skip("not today")
def test_skipped(): pass
@pytest.mark.xfail(reason="bug 7")
def test_expected(): assert False
"""


@WORKERS
def test_junit_holds_the_place_the_commands_and_any_bytes(pytester, workers):
    files = {
        "a.b/check.test": "RUN: echo first command\n" + MISSES_A_CHECK,
        "bytes.test": "RUN: cat %S/bytes.bin\nRUN: cat %S/bytes.bin | FileCheck %s\nCHECK: absent \x01\n",
        "flood.test": "RUN: seq -f %%02000g 4000\n" + FAILS,
        "flaky.test": FLAKY,
        "skipped.test": "REQUIRES: gpu\n" + PASSES,
        "test_python.py": PYTHON_TESTS,
    }
    write_suite(pytester.path, files)
    (pytester.path / "bytes.bin").write_bytes(bytes(range(256)) + b"]]><&\xed\xa0\x80\xef\xbf\xbf the end\n")
    pytester.runpytest_subprocess("--junitxml=report.xml", workers)
    cases = {case.get("name"): case for case in ElementTree.parse(pytester.path / "report.xml").iter("testcase")}
    assert len(cases) == 8
    failure = cases["check.test"].find("failure")
    assert cases["check.test"].get("classname") == "a.b"
    assert failure.get("message").startswith("a.b/check.test:4: ")
    assert all(text in failure.text for text in ("echo first command", "| first command", "| hello", "CHECK: goodbye"))
    assert r"]]><&\xed\xa0\x80\uffff the end" in cases["bytes.test"].find("failure").text
    assert 200_000 < len(cases["flood.test"].find("failure").text) < 300_000
    assert cases["flaky.test"].find("properties/property").attrib == {"name": "attempts", "value": "2"}
    assert "requires gpu" in cases["skipped.test"].find("skipped").get("message")
    assert cases["test_fails"].get("classname") == "test_python"


@WORKERS
def test_github_gets_one_annotation_at_the_check_line_and_no_command_from_a_tool(pytester, monkeypatch, workers):
    files = {"a.test": MISSES_A_CHECK, "b.test": "RUN: sh -c 'echo ::warning::forged; false'\n", "c.test": PASSES}
    write_suite(pytester.path / "test", files)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(pytester.path))
    monkeypatch.chdir("test")
    output = pytester.runpytest_subprocess(workers).stdout.str()
    assert "::warning::forged" in output
    obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*^::\1::$", "", output)
    assert sorted(re.findall(r"(?m)^\s*::(.*?)::", obeyed)) == [
        "error file=test/a.test,line=3,title=a.test",
        "error file=test/b.test,line=1,title=b.test",
    ]


def test_an_annotation_keeps_its_text_as_text():
    failure = Result("a::b", Verdict.FAIL, path="x,line=9%.ll", line=2, text="100%\r\n::error::")
    assert annotation(failure) == "::error file=x%2Cline=9%25.ll,line=2,title=a%3A%3Ab::100%25%0D%0A::error::"


@WORKERS
def test_the_summary_lists_retries_and_counts_reasons(pytester, workers):
    files = {
        "flaky.test": FLAKY,
        "hopeless.test": "ALLOW_RETRIES: 2\n" + FAILS,
        "gpu-1.test": "REQUIRES: gpu\n" + PASSES,
        "gpu-2.test": "REQUIRES: gpu\n" + PASSES,
        "expected.test": "XFAIL: *\n" + FAILS,
        "test_python.py": PYTHON_TESTS,
    }
    write_suite(pytester.path, files)
    outcome = pytester.runpytest_subprocess(workers)
    expected = """\
2 retried:
  flaky.test: flaky, passed on attempt 2
  hopeless.test: failed on attempt 3
3 skipped:
      2  requires gpu
      1  not today
2 failed as expected:
      1  XFAIL: *
      1  bug 7
"""
    assert expected in outcome.stdout.str()
    outcome.stdout.no_fnmatch_line("*every test was skipped*")
    outcome.stdout.no_fnmatch_line("::*")


def test_a_rerun_by_another_plugin_is_listed(pytester):
    write_suite(
        pytester.path, {"a.test": PASSES, "test_b.py": "seen = []\ndef test_c(): seen.append(1); assert seen[1:]"}
    )
    pytester.runpytest_subprocess("--reruns=2").stdout.fnmatch_lines(
        ["  test_b.py::test_c: flaky, passed on attempt 2"]
    )


@WORKERS
def test_a_run_of_skips_alone_warns(pytester, workers):
    write_suite(pytester.path, {"a.test": PASSES, "b.test": PASSES}, "config.unsupported = True")
    outcome = pytester.runpytest_subprocess("-q", workers)
    assert outcome.ret == 0
    outcome.stdout.fnmatch_lines(["warning: every test was skipped (2), so this run checked nothing"])


def test_a_long_list_of_reasons_is_cut_unless_verbose():
    skips = [Result(f"t{index}", Verdict.UNSUPPORTED, reason=f"reason\n{index % 13}") for index in range(26)]
    assert tally(skips, verbose=False)[-2:] == [r"      2  reason\n6", "      6  for 3 other reasons (-v lists them)"]
    assert len(tally(skips, verbose=True)) == 14
