import pytest

CONFTEST = """
import os
from pytest_dxil.llvm import Pass

def rename(module):
    module.functions[0].name = "renamed"

def crash(module):
    os.abort()

def pytest_dxil_passes():
    return [Pass("rename", rename), Pass("crash", crash)]
"""
CONFIG = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.ll']\nconfig.test_format = lit.formats.ShTest({})"
TEST = "; RUN: {} | FileCheck %s\n; CHECK: @renamed\ndeclare void @f()\n"


@pytest.mark.parametrize(
    ("bash", "options"),
    [("", []), ("", ["--lit-spawn"]), ("True", []), ("", ["--import-mode=importlib"])],
    ids=["served", "spawned", "bash", "importlib"],
)
def test_a_conftests_pass_runs_and_its_crash_fails_one_test(pytester, bash, options):
    pytester.makeconftest(CONFTEST)
    (pytester.path / "lit.cfg.py").write_text(CONFIG.format(bash))
    run = "$(echo dxil-opt)" if bash else "dxil-opt"
    pytester.makefile(".ll", a=TEST.format(f"{run} -S -crash %s"), b=TEST.format(f"{run} -S -rename %s"))
    result = pytester.runpytest_subprocess(*options)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*the pipeline's process ended with signal 6*", "FAILED a.ll*"])


def test_the_fixture_has_the_passes_and_closes_its_modules(pytester):
    pytester.makeconftest(CONFTEST)
    pytester.makepyfile("""
        import pytest
        kept = []

        def test_crash(llvm):
            llvm.run("", "crash")

        def test_keep(llvm):
            kept.append(llvm.run("declare void @f()", "rename").function("renamed"))

        def test_use():
            with pytest.raises(ReferenceError):
                kept[0].name
    """)
    pytester.runpytest_subprocess("-p", "no:randomly").assert_outcomes(passed=2, failed=1)


def test_a_missing_library_cannot_pass_as_a_failure_of_dxil_opt(pytester):
    (pytester.path / "lit.cfg.py").write_text(CONFIG.format(""))
    pytester.makefile(".ll", a="; RUN: not dxil-opt -S %s")
    pytester.makepyfile("def test_fixture(llvm): pass")
    result = pytester.runpytest_subprocess("--dxil-libllvm=gone.so")
    result.assert_outcomes(failed=1, errors=1)
    assert result.stdout.str().count("gone.so: there is no such libLLVM: install") >= 2
