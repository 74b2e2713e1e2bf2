"""`--lit-mutate`, and that its shortcut gives the answers of a whole run of FileCheck."""

import re

import pytest
from ci_suites import CONFIG
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.options import read_options
from pytest_dxil.filecheck.replay import Replay

OUTPUT = """\
define i32 @f(i32 %a, i32 %b) {
  %c = sub i32 %a, %b
  ret i32 1
}
define i32 @g() {
  ret i32 1
}
"""
RUN = "; RUN: cat %S/out.txt | FileCheck %s\n"
STRONG = "; CHECK-LABEL: @f(i32 %a, i32 %b)\n; CHECK-NEXT: %c = sub i32 %a, %b\n; CHECK-NEXT: ret i32 1\n"


@pytest.fixture
def mutate(pytester):
    def run(files, *args):
        for name, text in {"lit.cfg.py": CONFIG, "out.txt": OUTPUT, **files}.items():
            (pytester.path / name).write_text(text)
        result = pytester.runpytest("--lit-mutate", "--tb=short", "-p", "no:randomly", *args)
        result.findings = re.findall(r"^\S+:\d+: .*", result.stdout.str().partition(" lit mutants ")[2], re.MULTILINE)
        return result

    return run


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_each_weak_check_is_reported_with_its_gravest_mutant(mutate, workers):
    files = {
        "strong.test": RUN + STRONG,
        "weak.test": RUN + "; CHECK: sub i32 [[A:%.]], [[B:%.]]\n; CHECK: ret i32 1\n",
        "short.test": RUN + "; CHECK: sub\n",
        "failing.test": RUN + "; CHECK: ret\n; CHECK: absent\n",
    }
    result = mutate(files, workers)
    result.assert_outcomes(passed=3, failed=1)
    swap = "passes on `%c = sub i32 %b, %a` in place of `%c = sub i32 %a, %b`"
    assert result.findings == [
        "weak.test:3: line: passes without `ret i32 1`",
        f"weak.test:2: operands: {swap}",
        f"short.test:2: operands: {swap}, as it does not match that part",
    ]
    result.stdout.fnmatch_lines(["score 68.7%: 11 of 16 mutants caught in 3 tests"])


@pytest.mark.windows
def test_no_verdict_changes_and_no_command_runs_again(mutate, pytester):
    result = mutate({"a.test": "; RUN: echo ran >> %S/log\n" + RUN + "; CHECK: ret\n"})
    assert result.ret == 0
    assert len(result.findings) == 1
    assert (pytester.path / "log").read_text().split() == ["ran"]


def test_another_command_on_the_same_output_may_catch_a_mutant(mutate):
    second = RUN.replace("%s", "%s --check-prefix=LOOSE") + "; LOOSE: sub\n"
    assert mutate({"a.test": second + RUN + STRONG}).findings == []


@pytest.mark.parametrize("option", ["", "--leading-lines"])
def test_checks_in_a_section_are_reported_in_the_test(mutate, option):
    runs = f"; RUN: split-file {option} %s %t\n" + RUN.replace("%s", "%t/checks")
    findings = mutate({"a.test": runs + ";--- checks\n; CHECK: ret\n"}).findings
    assert findings == ["a.test:4: line: passes without `ret i32 1`"]


def test_a_long_list_is_cut_unless_asked_for(mutate):
    files = {"out.txt": "same\n" * 41, "a.test": RUN + "; CHECK: same\n" * 40}
    result = mutate(files)
    assert len(result.findings) == 25
    result.stdout.fnmatch_lines(["and 15 more CHECK lines, which -v shows"])
    assert len(mutate(files, "-v").findings) == 40


def test_work_is_limited(mutate):
    result = mutate({"out.txt": "same\n" * 901, "a.test": RUN + "; CHECK: same\n" * 900})
    result.stdout.fnmatch_lines(["1 FileCheck command took too much work to be tried to the end"])


LINES = st.sampled_from(["a 1", "a 2", "b 1", "b 2", "f:", "g:"])
PATTERNS = ["a", "b", "1", "a [[X:.]]", "b [[X]]", "[[#N:]]", "[[#N]]", "{{^}}a", "[[$G:.]] 2", "[[$G]]"]
DIRECTIVES = st.sampled_from(
    [f"CHECK{kind}: {pattern}" for kind in ("", "", "-NEXT", "-DAG") for pattern in PATTERNS]
    + ["CHECK-LABEL: f:", "CHECK-LABEL: :", "CHECK-NOT: g", "CHECK-SAME: 2", "CHECK-COUNT-2: a"]
)


@settings(derandomize=True, max_examples=250, deadline=None, database=None)
@given(
    st.lists(LINES, min_size=5, max_size=12),
    st.lists(DIRECTIVES, min_size=10, max_size=20),
    st.sampled_from([("llvm", []), ("llvm", ["--enable-var-scope"]), ("dxc", [])]),
)
def test_a_replay_agrees_with_a_whole_run(lines, candidates, command):
    options = read_options(command[1], dialect=command[0])

    def passes(directives, lines):
        output = "".join(f"{line}\n" for line in lines if line is not None)
        return not driver.recheck(options, "\n".join(directives).encode(), output.encode()).exit_code

    directives = []
    for candidate in candidates:
        directives += [candidate] * passes([*directives, candidate], lines)
    assume(directives)
    replay = Replay(options, "\n".join(directives).encode(), "".join(f"{line}\n" for line in lines).encode())
    for number, _, _ in replay.matched_lines():
        for other in (None, "a 1", "b 2"):
            expected = passes(directives, [*lines[: number - 1], other, *lines[number:]])
            assert replay.accepts(other and other.encode()) == expected
