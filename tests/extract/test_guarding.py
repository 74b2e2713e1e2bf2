"""An extracted test guards its fix. The demo's DXC has the bugs, and a wrapper that skips a pass stands for a fix."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

import extraction_shaders as shaders
import failing_shaders as failing
import pytest
from suites import write

from pytest_dxil.cli import dxc_commands
from pytest_dxil.compilers.dxc_drivers import CompilerCrashed, CompilerHung, InProcess
from pytest_dxil.extract import automatic
from pytest_dxil.extract.record import TestFile as Stored
from pytest_dxil.filecheck import driver


@dataclass(frozen=True)
class Altered(InProcess):
    """It skips one pass, hangs in one where the module has some text, or rewrites what it prints after one."""

    skips: str = ""
    hangs: tuple[str, str] = ("", "")
    rewrites: tuple[str, str, str] = ("", "", "")

    def build(self, shader, options):
        if self.hangs[0]:
            raise CompilerHung("no answer")
        return super().build(write(".", {"sound.hlsl": shaders.PLAIN}) / "sound.hlsl", ["-T", "ps_6_0"])

    def optimize(self, module, flags):
        if self.hangs[0] in flags and self.hangs[1].encode() in module:
            raise CompilerHung("no answer")
        text = super().optimize(module, [flag for flag in flags if flag != self.skips])
        return text.replace(*self.rewrites[1:]) if self.rewrites[0] in flags else text


@pytest.fixture
def alter(monkeypatch, library_session):
    def use(**changes):
        altered = Altered(library_session, **changes)
        monkeypatch.setattr(dxc_commands, "opened", lambda arguments, file: contextlib.nullcontext(altered))
        return altered

    return use


@pytest.fixture
def extracted(extract):
    def run(source, *words):
        write(".", {"a.hlsl": source})
        exit_code, output = extract(*words, "-o", "a.ll", "a.hlsl")
        assert exit_code == 0, output
        return stored()

    return run


def stored():
    return Stored.parse(Path("a.ll").read_bytes(), "a.ll")


def passes_on(compiler, test):
    with contextlib.suppress(CompilerCrashed):
        return not driver.run(["a.ll"], compiler.optimize(test.ir.encode(), test.flags).encode()).exit_code
    return False


def test_a_fault_that_the_validator_finds_is_kept_and_never_expected(extracted, extract):
    test = extracted(failing.NARROW_TABLE, "-p", "simplifycfg", "--checks", "none", "--reduce")
    assert ("i32 7, label" in test.ir, "i32 31, label" in test.ir) == (True, False)
    assert test.shows.startswith("DXC fails validation on the shader: I8 can only be used")
    for words in (["-p", "simplifycfg", "-o", "b.ll", "a.hlsl"], ["--refresh", "a.ll", "--checks", "changed"]):
        exit_code, output = extract(*words)
        assert (exit_code, "no CHECK line should expect: I8" in output) == (1, True), output


def test_a_pass_that_breaks_the_ir_gets_no_checks_and_still_breaks_it(extracted, extract, compiler):
    test = extracted(failing.DANGLING_USE, "-p", "scalarrepl-param-hlsl", "--checks", "none", "--reduce")
    assert "<badref>" in compiler.optimize(test.ir.encode(), test.flags)
    assert "leaves IR that is not valid" in extract("-p", "scalarrepl-param-hlsl", "-o", "b.ll", "a.hlsl")[1]


def test_no_check_expects_what_llvms_verifier_refuses(extract, alter):
    alter(rewrites=("-dxilgen", "  ret void", "  %own = add i32 %own, 1\n  ret void"))
    write(".", {"a.hlsl": shaders.PLAIN})
    assert "Only PHI nodes may reference their own value" in extract("-p", "dxilgen", "-o", "a.ll", "a.hlsl")[1]


def test_a_crash_in_a_later_pass_is_kept(extracted):
    assert "i32 -1" in extracted(failing.long_crash(), "-p", "dxilgen", "--reduce").ir


def test_a_hanging_pass_is_extracted_and_reduced(extracted, alter):
    alter(hangs=("-scalarizer", "fsub"))
    test = extracted(failing.long_shader(2), "-p", "scalarizer", "--checks", "none", "--reduce", "--timeout", "5")
    assert (test.ir.count("fsub"), test.ir.count("fmul"), test.shows) == (1, 0, "DXC hangs on the shader")


@pytest.mark.windows
def test_keep_holds_text_that_the_reducer_would_cut(extracted, extract):
    source, words = failing.long_shader(3), ["-p", "scalarizer", "--reduce"]
    assert "2.500000e+00" not in extracted(source, *words).ir
    assert "2.500000e+00" in extracted(source, *words, "--keep", r"2\.5").ir
    first = Path("a.ll").read_bytes()
    assert (extract("--refresh", "a.ll")[0], Path("a.ll").read_bytes()) == (0, first)


def test_checks_come_after_the_fix_and_the_ir_stays(extracted, extract, alter, compiler):
    before = extracted(failing.long_crash(), "-p", failing.CRASHING_PASS, "--checks", "none", "--reduce")
    assert "crashes, so there is nothing to check" in extract("--refresh", "a.ll", "--checks", "changed")[1]
    fixed = alter(skips=f"-{failing.CRASHING_PASS}")
    assert extract("--refresh", "a.ll")[0] == 1
    assert extract("--refresh", "a.ll", "--checks", "changed")[0] == 0
    test = stored()
    assert (test.ir, "none" in test.arguments) == (before.ir, False)
    assert any("i32 -1" in each for each in test.directives)
    assert (passes_on(fixed, test), passes_on(compiler, test)) == (True, False)
    with pytest.raises(Exception, match="this test guards a fix"):
        automatic.updated(fixed, Path("a.ll"), test.to_bytes(), lambda shader: None)


def test_a_test_is_not_reduced_again_once_its_bug_is_gone(extracted, extract, alter):
    first = extracted(failing.long_crash(), "-p", "dxilgen", "--reduce")
    alter(skips=f"-{failing.CRASHING_PASS}")
    exit_code, output = extract("--refresh", "a.ll")
    assert (exit_code, "reducing again could cut it out" in output, stored()) == (1, True, first)


def test_a_crash_before_the_fix_is_what_stays(extracted, alter, compiler):
    fixed = alter(skips=f"-{failing.CRASHING_PASS}")
    test = extracted(failing.long_crash(), "-p", failing.CRASHING_PASS, "--reduce", "--before-fix", "demo")
    assert test.shows == f"before the fix, {failing.CRASHING_PASS} crashes"
    assert re.search(r"define .*\n  store .*i32 -1.*\n  ret void\n}", test.ir)
    assert (passes_on(fixed, test), passes_on(compiler, test)) == (True, False)


def test_the_checks_tell_a_miscompile_from_its_fix(extracted, alter, compiler):
    fixed = alter(rewrites=("-dxilgen", "unary.f32(i32 13,", "unary.f32(i32 12,"))
    source = failing.long_shader(2).replace("return c;", "return c + sin(uv.x);")
    test = extracted(source, "-p", "dxilgen", "--reduce", "--before-fix", "demo")
    assert "Sample" not in test.ir
    assert any("(i32 12," in each for each in test.directives)
    assert (passes_on(fixed, test), passes_on(compiler, test)) == (True, False)


REFUSED = {
    "no-difference": (shaders.PLAIN, "-p dxilgen --before-fix demo", "gives the same IR before the fix"),
    "no-library": (shaders.PLAIN, "-p dxilgen --before-fix old.so", "say where it is"),
    "not-fixed": (failing.CRASH, f"-p {failing.CRASHING_PASS} --checks none --before-fix demo", "not have the fix"),
    "idle-pass": (shaders.PLAIN, "-p gvn --checks none --reduce", "say what to keep"),
    "no-match": (shaders.PLAIN, "-p dxilgen --keep fdiv", "nothing before or after dxilgen matches"),
    "regex": (shaders.PLAIN, "-p dxilgen --keep (", "is not a regular expression"),
}


@pytest.mark.parametrize(("source", "words", "cause"), REFUSED.values(), ids=REFUSED)
def test_refusals(extract, source, words, cause):
    write(".", {"a.hlsl": source})
    exit_code, output = extract("-o", "a.ll", "a.hlsl", *words.split())
    assert (exit_code, cause in output, Path("a.ll").exists()) == (1, True, False), output


def test_a_test_written_into_a_folder_of_the_harness_runs_there(pytester, extract):
    pytester.makeini("[pytest]\nhlsl_filecheck_paths = checks")
    (pytester.mkdir("checks") / "deep").mkdir()
    pytester.chdir()
    write(".", {"a.hlsl": shaders.PLAIN})
    assert [extract("-p", "dxilgen", "-o", name, "a.hlsl")[0] for name in ("checks/deep/a.ll", "a.ll")] == [0, 0]
    assert stored().optimizer == "%dxopt"
    pytester.makepyfile(test_a="def test_a(dxc): dxc.pause_before('a.hlsl', 'dxilgen').write_test('checks/b.ll')")
    pytester.runpytest_subprocess("test_a.py").assert_outcomes(passed=1)
    pytester.runpytest_subprocess("checks").assert_outcomes(passed=2)
