"""Failures with one cause are shown once, and a tool's failure is named by its message."""

import json
import re
import subprocess

import pytest
from ci_suites import forget_outer_ci
from references import program
from suites import CONFIG, environment, write

from pytest_dxil.report.ci import write_step_summary
from pytest_dxil.report.result import Result, conclude
from pytest_dxil.report.summary import MOST_REPORTS, Causes
from pytest_dxil.transcript import Route, RunLine, Step, Transcript, Verdict

COMPLAINT = b"%s:7:8: error: CHECK: expected string not found in input\nCHECK: pear\n       ^\n\nInput file: <stdin>\n"
TRACEBACK = b'Traceback (most recent call last):\n  File "run.py", line 1\n    go()\nKeyError: 3\n'
WARNINGS = b"a.c:1:1: warning: unused\n  int a;\n      ^\n" * 20
STACK = b"PLEASE submit a bug report\nStack dump:\n #0 0x00001 %s() (/lib/a.so+0x1)\n"


def failure(name="a.c", stderr=b"", stdout=b"", argv=("/bin/cc",), code=1, findings=()):
    step = Step(argv=argv, cwd="/t", route=Route.SPAWNED, exit_code=code, status=code, stderr=stderr, stdout=stdout)
    line = RunLine(len(name), f"cc /t/{name}", [step], code)
    return conclude(name, Transcript(f"/t/{name}", Verdict.FAIL, [line], findings=findings))


NAMED = {
    "after-many-warnings": ({"stderr": WARNINGS + b"a.c:3:1: error: no x\n" + WARNINGS}, "cc: no x"),
    "fatal": ({"stderr": b"a.c:1:10: fatal error: 'x.h' file not found\n"}, "cc: 'x.h' file not found"),
    "on-stdout": ({"stdout": b"one\n" * 50 + b"error: bad\n" + b"two\n" * 50}, "cc: bad"),
    "comment-is-no-error": ({"stdout": b"; error: quoted\n"}, "cc exited with 1"),
    "validator": ({"stderr": b"error: validation errors\na.c:1:1: error: Undefined\nnote: at 'x'\n"}, "cc: Undefined"),
    "goes-on": ({"stderr": b"error: seen but not expected: \n  Line 3: x\n"}, "cc: seen but not expected: Line 3: x"),
    "unmarked": ({"stderr": b"warning: old\ncc: Unknown argument '-x'\n"}, "cc: Unknown argument '-x'"),
    "traceback": ({"stderr": TRACEBACK}, "cc: KeyError: 3"),
    "crash": ({"stderr": b"LLVM ERROR: no\n" + STACK % b"f", "code": -11}, "cc was killed by SIGSEGV: no"),
    "under-ulimit": ({"stderr": b"error: x\n", "argv": ("python", "/lit/_launch_with_limit.py", "ld")}, "ld: x"),
}


@pytest.mark.parametrize(("given", "reason"), NAMED.values(), ids=NAMED)
def test_a_failure_is_named_by_its_message(given, reason):
    result = failure(**given)
    assert result.reason == reason
    assert reason.rpartition(": ")[2] in result.text and len(result.text.split("\n")) < 20


def test_the_note_of_an_error_is_kept():
    said = WARNINGS + b"a.c:1:1: error: Undefined\nnote: at '" + b"x" * 250 + b"' in block 0\n" + WARNINGS
    assert "' in block 0" in failure(stderr=said).text


@pytest.mark.parametrize("given", [{"stderr": WARNINGS + COMPLAINT}, {"stdout": COMPLAINT, "stderr": TRACEBACK}])
def test_the_check_that_failed_behind_a_wrapper_is_the_place(given):
    result = failure(**{stream: data.replace(b"%s", b"/t/a.c") for stream, data in given.items()})
    assert (result.line, result.reason) == (7, "CHECK: expected string not found in input")
    assert "CHECK: pear" in result.text and "Input file" not in result.text


PAIRS = {
    "header": (b"In file included from a.c\n../h.h:1:2: error: x\n", b"/t/h.h:1:2: error: x\nerror: y\n", True),
    "other-line-of-header": (b"h.h:1:2: error: x\n", b"h.h:9:2: error: x\n", False),
    "own-files": (b"/t/a.c:1:2: error: no f\n", b"/t/bb.c:5:6: error: no f\n", True),
    "other-message": (b"a.c:1:2: error: no f\n", b"bb.c:1:2: error: no g\n", False),
    "same-first-line-only": (b"starting\nno disk\n", b"starting\nno network\n", False),
    "same-stack": (STACK % b"f", b"noise\n" + STACK % b"f", True),
    "other-stack": (STACK % b"f", STACK % b"g", False),
    "silent-and-same-command": (b"", b"", True),
}


@pytest.mark.parametrize(("first", "second", "is_one"), PAIRS.values(), ids=PAIRS)
def test_which_failures_have_one_cause(first, second, is_one):
    assert (failure("a.c", first).cause == failure("bb.c", second).cause) == is_one


def test_findings_survive_grouping_and_the_limit():
    same = [failure(f"{n}.c", b"error: x\n", findings=(f"pass {n}", f"  diff {n}")) for n in range(30)]
    others = [failure(f"o{n}.c", b"error: %d\n" % n) for n in range(MOST_REPORTS + 5)]
    text = "\n".join(Causes([*same, *others, failure("z.c", b"error: z\n", findings=("found",))]).lines("-v"))
    assert all(re.search(rf"pass {n}\n +diff {n}\n", text) for n in range(30)) and "\nfound\n" in text
    assert text.count("error: x") == 1 and "-v shows the other 6 too" in text
    assert f"FAILED o{MOST_REPORTS + 4}.c - cc: {MOST_REPORTS + 4}" in text


def test_the_step_summary_keeps_output_as_text_and_within_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path := tmp_path / "summary.md"))
    write_step_summary([Result("a", Verdict.FAIL, text="````\n<b>\n" + "line\n" * 500_000)])
    text = path.read_text()
    assert "\n```````text\nFAILED a\n````\n" in text and text.endswith("rest]\n```````\n") and len(text) < 1 << 20
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path))
    assert write_step_summary([Result("a", Verdict.FAIL)]).startswith("warning: GITHUB_STEP_SUMMARY")


@pytest.fixture
def run(tmp_path, monkeypatch):
    forget_outer_ci(monkeypatch)

    def run(command, *arguments, **variables):
        env = environment(PYTEST_PLUGINS="pytest_dxil.plugin,xdist.plugin", **variables)
        done = subprocess.run([program(command), *arguments], cwd=tmp_path, env=env, capture_output=True, check=False)
        return (done.stdout + done.stderr).decode()

    return run


@pytest.mark.windows
@pytest.mark.parametrize("command", ["pytest -q", "pytest -n2", "dxil-lit -sv .", "dxil-merge r.json"])
def test_each_command_shows_a_cause_once(tmp_path, run, command):
    tests = {f"t{n}.test": "\n" * n + "RUN: echo hello | FileCheck %s\nCHECK: goodbye\n" for n in range(25)}
    write(tmp_path, {"lit.cfg.py": CONFIG, "other.test": "RUN: echo hello | FileCheck %s\nCHECK: hullo\n", **tests})
    if "merge" in command:
        run("pytest", "--lit-results=r.json")
        assert json.loads((tmp_path / "r.json").read_text())["format"] == 1
    output = run(*command.split(), GITHUB_STEP_SUMMARY=str(tmp_path / "summary.md"))
    for text in (output, (tmp_path / "summary.md").read_text()):
        assert (text.count("  CHECK: goodbye"), text.count("  CHECK: hullo")) == (1, 1), text
        assert "25 tests fail with" in text and all(name in text for name in tests)
        assert len(text.splitlines()) < (130 if "lit " in command else 50)


def test_v_and_an_explicit_r_show_every_test(tmp_path, run):
    write(tmp_path, {"lit.cfg.py": CONFIG, **{f"t{n}.test": "RUN: false\n" for n in range(25)}})
    assert run("pytest", "-v").count("to reproduce: ") == 25
    assert run("pytest", "-rf").count("FAILED t") == 25
    assert run("dxil-lit", "-a", ".").count("# RUN: at line 1") == 25


@pytest.mark.windows
@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_lf_follows_the_later_of_pytest_and_dxil_lit(tmp_path, run, workers):
    def set_failing(*names):
        write(tmp_path, {f"s/sub/{name}.test": f"RUN: {'false' if name in names else 'true'}\n" for name in "abc"})

    def rerun():
        output = run("pytest", "--lf", "--lfnf=none", "-rA", workers, "s")
        return sorted(re.findall(r"(?m)^(?:PASSED|FAILED) s/sub/(\w)", output))

    write(tmp_path, {"s/lit.cfg.py": CONFIG, "pytest.ini": "[pytest]\n"})
    set_failing("a")
    run("pytest", workers, "s")
    set_failing("b")
    run("dxil-lit", "s")
    set_failing()
    assert rerun() == ["b"]
    set_failing("c")
    run("pytest", workers, "s/sub/c.test")
    run("dxil-lit", "s/sub/a.test")  # Its record still says that b fails and c passes.
    assert rerun() == ["c"]


@pytest.mark.parametrize("command", ["pytest", "pytest -v --junitxml=a.xml", "dxil-lit -a ."])
def test_text_that_the_locale_lacks_gives_no_traceback(tmp_path, run, command):
    tests = {
        "file.test": "RUN: echo a > %t☃",
        "argument.test": "RUN: echo ☃ | FileCheck %s\nCHECK: é",
        "program.test": "RUN: ☃ a",
        "spawned.test": "RUN: sh -c 'echo error: ☃; false'",
        "feature.test": "REQUIRES: ☃\nRUN: true",
    }
    write(tmp_path, {"lit.cfg.py": CONFIG, **{name: text.encode() for name, text in tests.items()}})
    output = run(*command.split(), LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert re.search(r"5 failed|Total Discovered Tests: 5", output), output
    assert not re.search(r"Traceback|pytest_dxil/.*\.py", output), output
