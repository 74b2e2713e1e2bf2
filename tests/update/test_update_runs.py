"""`--lit-update` and `--lit-update-diff` from outside."""

import os
import stat
import subprocess

import pytest
from references import program
from update_support import CONFIG, Suite

FOLD = """\
; RUN: opt -S -passes=instsimplify %s | FileCheck %s
; pytest-dxil-checks: llvm-ir

define i32 @f(i32 %x) {
  %y = add i32 %x, 0
  ret i32 %y
}
"""
STALE = "# RUN: echo size 2 | FileCheck %s\n# CHECK: size 1\n"
FRESH = STALE.replace("size 1", "size 2")


def test_a_new_test_gets_its_checks_and_a_second_run_changes_nothing(pytester):
    suite = Suite(pytester, {"fold.ll": FOLD, "fine.test": FRESH})
    suite.update(passed=2).stdout.fnmatch_lines(["*= updated 1 file =*", "updated fold.ll (+6 -1)"])
    assert "; CHECK-NEXT:    ret i32 [[X]]\n" in suite["fold.ll"]
    assert suite.passes_under_lit()
    before = suite.files()
    suite.update(passed=2).stdout.fnmatch_lines(["*= updated 0 files =*"])
    assert suite.files() == before


def test_dxil_keeps_its_opcodes(pytester):
    shader = """\
// RUN: %dxc -T ps_6_0 -Zi -Qembed_debug %s | FileCheck %s
// pytest-dxil-checks: dxil
float main(float x : X) : SV_Target { [branch] if (x > 0) return sin(x); return x; }
"""
    config = 'config.substitutions.append(("%dxc", "dxc"))\nconfig.filecheck_dialect = "dxc"\n'
    suite = Suite(pytester, {"wave.hlsl": shader.replace(" -Zi -Qembed_debug", ""), "lit.local.cfg": config})
    suite.update()
    checks = suite["wave.hlsl"]
    assert "call float @dx.op.unary.f32(i32 13, float [[LOAD_INPUT]])" in checks
    assert "!dx.entryPoints" in checks
    suite.write({"wave.hlsl": checks.replace("sin(x)", "cos(x)"), "debug.hlsl": shader})
    suite.update(passed=2)
    assert suite["wave.hlsl"] == checks.replace("sin(x)", "cos(x)").replace("(i32 13,", "(i32 12,")
    assert suite["debug.hlsl"].count("RUN") == 1


def test_a_plugin_adds_a_generator(pytester):
    conftest = """\
from pytest_dxil.checks import Check, Section, Value

def pytest_lit_check_generator(name):
    if name == "timings":
        return lambda output: [Section("all", [Check("PLAIN", ["took ", Value(output.split()[1], "[0-9]+")])])]
"""
    test = "# RUN: echo took 12 | FileCheck %s\n# pytest-dxil-checks: timings\n"
    suite = Suite(pytester, {"conftest.py": conftest, "a.test": test})
    suite.update()
    assert "# CHECK: took {{[0-9]+}}\n" in suite["a.test"]


def test_the_python_filecheck_keeps_its_own_regexes(pytester):
    test = "// RUN: printf 'a\\nid 12 is 7\\n' | filecheck %s\n// CHECK: a\n// CHECK-NEXT: id {{\\d+}} is 6\n"
    generated = "// RUN: printf 'x\\n\\ny [[z]]\\n' | filecheck %s\n// pytest-dxil-checks: text\n"
    suite = Suite(pytester, {"a.mlir": test, "b.mlir": generated})
    suite.update("--lit-accept=all", passed=2)
    assert suite["a.mlir"] == test.replace("is 6", "is 7")
    assert suite.passes_under_lit()


def test_the_patch_applies_and_nothing_is_written(pytester):
    files = {"my é.test": STALE.replace("%s", '"%s"').replace("\n", "\r\n"), "b.test": STALE.rstrip(), "fold.ll": FOLD}
    suite = Suite(
        pytester, {**files, "c.test": "RUN: echo new | diff - %S/c.txt\n", "d.test": STALE.encode() + b"\xfc\n"}
    )
    before = suite.files()
    command = [program("pytest"), "--lit-update-diff", "--lit-accept=all", "-p", "no:cacheprovider", "--tb=no"]
    result = subprocess.run(command, cwd=suite.path, capture_output=True)
    assert result.returncode == 1
    assert b"would update b.test (+1 -1)" in result.stdout
    assert suite.files() == before
    subprocess.run([program("git"), "apply"], input=result.stdout, cwd=suite.path, check=True)
    suite.pytest().assert_outcomes(passed=5)


def test_mode_and_links_stay(pytester):
    suite = Suite(pytester, {"real.txt": STALE})
    (suite.path / "real.txt").chmod(0o750)
    (suite.path / "a.test").symlink_to("real.txt")
    suite.update("--lit-accept=all")
    assert (suite.path / "a.test").is_symlink()
    assert suite["real.txt"] == FRESH
    assert stat.S_IMODE((suite.path / "real.txt").stat().st_mode) == 0o750


def test_only_failing_tests_are_touched(pytester):
    suite = Suite(pytester, {"x.test": STALE + "# XFAIL: *\n", "u.test": STALE + "# REQUIRES: nothing\n"})
    before = suite.files()
    suite.pytest("--lit-update").assert_outcomes(xfailed=1, skipped=1)
    assert suite.files() == before


def test_check_file_beside_the_test_and_input_from_a_reused_file(pytester):
    test = """\
RUN: echo size 3 > %t
RUN: FileCheck %S/checks.txt --input-file %t --check-prefix=A
RUN: echo size 4 > %t
RUN: FileCheck %S/checks.txt --check-prefix=B < %t
"""
    suite = Suite(pytester, {"a.test": test, "checks.txt": "A: size 1\nB: size 2\n"})
    suite.update("--lit-accept=all")
    assert suite["checks.txt"] == "A: size 3\nB: size 4\n"


def test_goldens(pytester):
    test = """\
RUN: echo one > %t
RUN: diff %S/one.txt %t
RUN: echo two > %t
RUN: diff -u %t %S/two.txt
RUN: printf 'a\\nb  c\\nd\\n' | diff -b --strip-trailing-cr - %S/crlf.txt
"""
    suite = Suite(pytester, {"a.test": test, "one.txt": "1\n", "two.txt": "2\n", "crlf.txt": "a\r\nb c\r\n"})
    suite.update().stdout.fnmatch_lines(["updated crlf.txt (+1 -0)", "updated one.txt (+1 -1)", "updated two.txt*"])
    assert [suite[name] for name in ("one.txt", "two.txt", "crlf.txt")] == ["one\n", "two\n", "a\r\nb c\r\nd\r\n"]


def test_sections_of_split_file(pytester):
    test = """\
# RUN: split-file %s %t
# RUN: sort %t/in | diff - %t/sorted
# RUN: sort -r %t/in | FileCheck %t/checks
#--- sorted
stale
#--- checks
CHECK: b 1
#--- in
b 2
a 2
"""
    suite = Suite(pytester, {"a.test": test})
    suite.update("--lit-accept=all")
    assert suite["a.test"] == test.replace("stale\n", "a 2\nb 2\n").replace("b 1", "b 2")


def test_workers_share_files(pytester):
    names = [f"P{number}" for number in range(6)]
    test = "RUN: echo size 2 | FileCheck %S/all.txt --check-prefix={}\nRUN: echo b | diff - %S/g.txt\n"
    tests = {f"{name}.test": test.format(name) for name in names}
    suite = Suite(pytester, {**tests, "all.txt": "".join(f"{name}: size 1\n" for name in names), "g.txt": "a\n"})
    suite.update("--lit-accept=all", "-n2", passed=6).stdout.fnmatch_lines(["*= updated 2 files =*"])
    assert suite["all.txt"] == "".join(f"{name}: size 2\n" for name in names)
    assert not [name for name in os.listdir(suite.path) if name.startswith(".dxil")]


@pytest.mark.windows
def test_what_a_program_wrote_follows_and_what_a_person_wrote_waits(pytester):
    golden = "RUN: cat %S/{0}.out | diff --strip-trailing-cr - %S/{0}.txt\n"
    texts = {
        "follows": ("2 done, 0 errors\n", "3 done, 0 errors\n"),
        "moves": ("a.c:3: warning: odd\n", "a.c:4: warning: odd\n"),
        "comes": ("done\n", "Prover error on line 2\ndone\n"),
        "goes": ("WARNING odd\ndone\n", "done\n"),
    }
    files = {"hand.test": STALE}
    for name, (old, new) in texts.items():
        files |= {f"{name}.test": golden.format(name), f"{name}.txt": old, f"{name}.out": new}
    suite = Suite(pytester, files)
    assert suite.outcomes() == {
        "follows.txt": "updated: (+1 -1)",
        "moves.txt": "updated: (+1 -1)",
        "comes.txt": "to review: a diagnostic appears: `Prover error on line 2`",
        "goes.txt": "to review: a diagnostic is gone: `WARNING odd`",
        "hand.test": "to review: `size 1` became `size 2`",
    }
    assert [suite[name] for name in ("comes.txt", "hand.test")] == ["done\n", STALE]


def test_of_two_sections_the_golden_is_the_one_that_the_run_left_alone(pytester):
    test = (
        "# RUN: split-file %s %t\n# RUN: sh -c 'cd $0; sort -o b b' %t\n# RUN: diff %t/b %t/a\n#--- a\n{}#--- b\n2\n1\n"
    )
    suite = Suite(pytester, {"a.test": test.format("old\n")})
    suite.update()
    assert suite["a.test"] == test.format("1\n2\n")


def test_the_edits_of_a_worker_in_another_checkout_reach_this_one(pytester):
    files = {"lit.cfg.py": CONFIG, "pytest.ini": "[pytest]\n", "a.test": STALE}
    suite = Suite(pytester, {f"{side}/{name}": text for side in ("near", "far") for name, text in files.items()})
    command = [program("pytest"), "--dist=load", f"--tx=popen//chdir={suite.path / 'far'}", "--lit-accept=all"]
    assert subprocess.run(command, cwd=suite.path / "near", capture_output=True).returncode == 0
    assert (suite["near/a.test"], suite["far/a.test"]) == (FRESH, STALE)


def test_a_subclass_of_shtest(pytester):
    config = CONFIG + "class Own(lit.formats.ShTest):\n    def execute(self, test, lit_config):\n"
    config += "        return super().execute(test, lit_config)\nconfig.test_format = Own()\n"
    suite = Suite(pytester, {"lit.cfg.py": config, "a.test": STALE, "fold.ll": FOLD})
    suite.update("--lit-accept=all", passed=2)
    assert (suite["a.test"], "CHECK-LABEL" in suite["fold.ll"]) == (FRESH, True)
