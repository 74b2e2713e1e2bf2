"""DXC's own tree, with and without a build."""

import json
import os
import re
import shutil
import sys

import pytest
from imitation_checkout import MULTIPLIES, SHADER, configure, write_checkout
from served_dxc import build_c, place_library
from suites import run_pytest, write

from pytest_dxil.errors import InputError

SUITE = "tools/clang/test"
DIVIDES = MULTIPLIES.replace("fmul", "fdiv")
NEEDS_BASH = "// RUN: for n in 1; do COMMAND; done\n// CHECK: fmul\n" + SHADER
TESTS = {
    "DXC/passes.hlsl": (MULTIPLIES, "PASS"),
    "DXC/cannot-match.hlsl": (DIVIDES, "FAIL"),
    "DXC/bare-name.hlsl": (MULTIPLIES.replace("%dxc", "dxc"), "PASS"),
    "DXC/writes.hlsl": ("// RUN: %dxc -T ps_6_0 %s -Fo %t -Fc here.txt\n" + SHADER, "PASS"),
    "DXC/old-filecheck.hlsl": (MULTIPLIES + "// CHECK-COUNT-2: is no directive there\n", "PASS"),
    "DXC/headers.test": ("RUN: echo %headers | FileCheck %s\nCHECK: tools/clang/lib/Headers/hlsl", "PASS"),
    "DXC/features.hlsl": ("// REQUIRES: dxil-1-8, spirv\n// UNSUPPORTED: metal, later, asserts\n" + MULTIPLIES, "PASS"),
    "DXC/too-new.hlsl": ("// REQUIRES: dxil-1-99\n" + DIVIDES, "UNSUPPORTED"),
    "DXC/opt.test": ("RUN: not opt -S %s", "UNSUPPORTED"),
    "DXC/batch.test": ("RUN: %batch %s", "UNSUPPORTED"),
    "DXC/external.test": ("RUN: %dxc -external x.dll -external-fn f %s", "UNSUPPORTED"),
    "DXC/fails-before-opt.hlsl": (DIVIDES + "// RUN: opt -S %s\n", "FAIL"),
    "DXC/misspelt.test": ("RUN: FlieCheck %s", "FAIL"),
    "Local/lit.local.cfg": ("config.unsupported = 'dxil-1-8' in config.available_features", None),
    "Local/off.hlsl": (DIVIDES, "UNSUPPORTED"),
    "HLSLFileCheck/hlsl/passes.hlsl": (MULTIPLIES, "PASS"),
    "HLSLFileCheck/hlsl/cannot-match.hlsl": (DIVIDES, "FAIL"),
    "HLSLFileCheck/rewriter/never-run.hlsl": (DIVIDES, None),
}
if sys.platform != "win32":
    TESTS |= {
        "DXC/bash.hlsl": (NEEDS_BASH.replace("COMMAND", "%dxc -T ps_6_0 %s | FileCheck %s"), "PASS"),
        "DXC/bash-opt.hlsl": (NEEDS_BASH.replace("COMMAND", "opt -S %s || true"), "UNSUPPORTED"),
    }
else:
    TESTS["DXC/find.test"] = ("RUN: find %S -type f", "UNSUPPORTED")
FEW = {"DXC/a.hlsl": MULTIPLIES, "HLSLFileCheck/hlsl/b.hlsl": MULTIPLIES}
on_posix = pytest.mark.skipif(sys.platform == "win32", reason="the imitation of a build is made with cc")


def files_in(root):
    return {path for path in root.rglob("*") if path.name != ".verdicts.json"}


@pytest.fixture(scope="module")
def plain_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("checkout")
    write_checkout(root, {name: text for name, (text, _) in TESTS.items()})
    others = write(tmp_path_factory.mktemp("others"), dict.fromkeys(["dxc", "opt"], "#!/bin/sh\nexit 1\n"))
    before = files_in(root)
    arguments = [SUITE, "--dxc-library=demo", "--lit-spawn", f"--lit-path={others}", "-p", "no:cacheprovider"]
    return run_pytest(root, *arguments), files_in(root) - before


@pytest.mark.windows
def test_plain_checkout_runs_both_kinds_of_test(plain_run):
    expected = {f"{SUITE}/{name}": verdict for name, (_, verdict) in TESTS.items() if verdict}
    assert plain_run[0].verdicts == {**expected, f"{SUITE}/Unit/lit.cfg": "UNSUPPORTED"}, plain_run[0]


@pytest.mark.windows
def test_failure_shows_no_path_of_a_program_that_is_not_there(plain_run):
    assert re.search(r"\n  dxc -T ps_6_0 -E main \S*DXC.cannot-match.hlsl \| FileCheck ", plain_run[0].output)


def test_plain_checkout_is_left_as_it_was(plain_run):
    assert plain_run[1] == set()


@pytest.mark.parametrize(
    "reason",
    [
        "needs opt, which only a build of DXC has",
        "1  needs dxc_batch, which only a build of DXC has",
        "1  needs a built dxc: the library cannot stand in for the options -external",
        "1  this suite needs a build of DXC",
    ],
)
def test_summary_counts_the_reasons(plain_run, reason):
    assert reason in plain_run[0].output


@on_posix
def test_spirv_text_without_a_disassembler_is_skipped(tmp_path, stripped_library):
    tests = {
        "text.hlsl": "// RUN: %dxc -T ps_6_0 -spirv %s | FileCheck %s\n// CHECK: OpFMul\n" + SHADER,
        "error.hlsl": "// RUN: not %dxc -T ps_6_0 -spirv %s\nnonsense",
    }
    write_checkout(tmp_path, tests)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
    names = [f"{SUITE}/{name}" for name in tests]
    run = run_pytest(tmp_path, *names, f"--dxc-library={stripped_library}", PATH=str(tmp_path / "bin"))
    assert run.verdicts == dict(zip(names, ["UNSUPPORTED", "PASS"], strict=True)), run
    assert "1  needs spirv-dis, which is not on PATH" in run.output


@pytest.mark.parametrize("part", ["", "HLSLFileCheck/hlsl", "HLSLFileCheck/hlsl/b.hlsl"])
def test_without_a_compiler_one_message_says_what_to_do(tmp_path, part):
    write_checkout(tmp_path, FEW)
    site = configure(tmp_path, tmp_path / "out")
    run = run_pytest(tmp_path, f"{SUITE}/{part}")
    assert list(run.verdicts.values()) == ["UNRESOLVED"], run
    assert "--dxc-library=FILE" in run.output
    assert f"--lit-site-config={site}" in run.output


def test_library_that_cannot_be_used_is_named(tmp_path):
    write_checkout(tmp_path, FEW)
    run = run_pytest(tmp_path, SUITE, "--dxc-library=absent.so")
    assert run.exit_code == 1
    assert "PASS" not in run.verdicts.values()
    assert "absent.so: the DXC library (named by" in run.output


@pytest.mark.windows
def test_temporary_folder_with_a_space_splits_no_word(tmp_path):
    write_checkout(tmp_path, {"a.hlsl": "// RUN: rm -rf %t\n" + MULTIPLIES})
    write(tmp_path, {"first/kept": "", "first last/other": ""})
    run = run_pytest(tmp_path, f"{SUITE}/a.hlsl", "--dxc-library=demo", TMPDIR=str(tmp_path / "first last"))
    assert (tmp_path / "first/kept").exists()
    if sys.platform == "win32":
        assert run.exit_code == 0, run
    else:
        assert "whose path has ' ': set TMPDIR to another" in run.output


def test_space_in_the_checkouts_path_is_named(tmp_path):
    write_checkout(tmp_path / "my dxc", FEW)
    run = run_pytest(tmp_path / "my dxc", SUITE, "--dxc-library=demo")
    assert run.verdicts[f"{SUITE}/HLSLFileCheck/hlsl/b.hlsl"] == "PASS"
    assert "the checkout's path has ' '" in run.output


def test_demo_serves_no_file_of_a_checkout_unasked(shell, shell_with, tmp_path):
    write_checkout(tmp_path / "dxc", {})
    stray = str(tmp_path / "dxc/utils/stray.hlsl")
    with pytest.raises(InputError, match="this is a checkout of DXC"):
        shell("dxc -T ps_6_0 a.hlsl", test_path=stray)
    assert shell_with("demo")("dxc -T ps_6_0 a.hlsl", test_path=stray).exit_code == 0


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A checkout and its build, whose `dxc` tells its version, and passes for a compiler only with `-E`."""
    root, build = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("build")
    write_checkout(root, FEW)
    source = """int puts(const char *); const char *marks[] = {"DxcCreateInstance", "Dumping existing binary"};
        int main(int count, char **words) { puts("libdxcompiler.so: 1.8(dev) fmul"); return count == 4; }"""
    build_c(source, build / "bin/dxc", "-Wl,-rpath,$ORIGIN/../lib")
    write(build, {"bin/llvm-config": "#!/bin/sh\necho ON\n"})
    return root, configure(root, build), place_library(build / "lib")


@on_posix
@pytest.mark.parametrize(
    "arguments",
    [
        ["{site}"],
        ["{site}/DXC/a.hlsl", "{site}/HLSLFileCheck/hlsl/b.hlsl"],
        [SUITE, "--lit-site-config={site}"],
        [f"{SUITE}/DXC", f"{SUITE}/HLSLFileCheck/hlsl", "--lit-param=clang_site_config={site}/lit.site.cfg"],
    ],
    ids=["build-folder", "files-in-the-build-folder", "site-config", "as-cmake-does"],
)
def test_every_kind_of_test_uses_the_builds_compiler(built, arguments):
    root, site, library = built
    run = run_pytest(root, *(each.format(site=site) for each in arguments))
    assert {os.path.basename(name): verdict for name, verdict in run.verdicts.items()} == {
        "a.hlsl": "PASS",
        "b.hlsl": "PASS",
    }, run
    assert [line.split()[2] for line in run.output.splitlines() if line.startswith("DXC library:")] == [library]


@on_posix
def test_dxcs_own_not_is_started_only_for_a_crash(built):
    root, site, _ = built
    source = """const char *marks[] = {"Error: Unable to find `", "' in PATH: ", "--crash"};
        int main(void) { return 7; }"""
    build_c(source, site.parents[2] / "bin/not")
    tests = {"fails.hlsl": "// RUN: not %dxc -T ps_6_0 %s\nnonsense", "crash.hlsl": "// RUN: not --crash %dxc %s"}
    write(root / SUITE / "Not", tests)
    run = run_pytest(root, f"{SUITE}/Not", f"--lit-site-config={site}")
    shutil.rmtree(root / SUITE / "Not")
    assert run.verdicts == {f"{SUITE}/Not/fails.hlsl": "PASS", f"{SUITE}/Not/crash.hlsl": "FAIL"}, run
    assert "not exited with 7" in run.output


@on_posix
def test_verbose_run_says_why_the_builds_dxc_was_started(built):
    root, site, _ = built
    write(root / SUITE / "Version", {"a.test": "RUN: %dxc --version"})
    run = run_pytest(root, "-v", f"{SUITE}/Version", f"--lit-site-config={site}")
    shutil.rmtree(root / SUITE / "Version")
    assert re.search(r"not in process: \S+/bin/dxc: .* its sources are under test too", run.output), run


def test_harness_folder_in_any_suite_shares_its_compiler(tmp_path):
    absent = json.dumps((tmp_path / "absent/dxc").as_posix())
    files = {
        "pytest.ini": "[pytest]\nhlsl_filecheck_paths = suite/harness\n",
        "suite/lit.cfg.py": f"config.name = 'suite'\nconfig.substitutions.append(('%dxc', {absent}))\n",
        "suite/harness/a.hlsl": MULTIPLIES,
    }
    run = run_pytest(write(tmp_path, files), "suite/harness/a.hlsl")
    assert run.verdicts == {"suite/harness/a.hlsl": "FAIL"}, run
    assert "does not exist; build it" in run.output


TAEF_FORMAT = """
import lit.Test, lit.util
from .base import TestFormat

class TaefTest(TestFormat):
    def __init__(self, dll, *cases):
        self.dll, self.cases = dll, list(cases)

    def getTestsInDirectory(self, suite, parts, lit_config, config):
        while self.cases:
            yield lit.Test.Test(suite, (*parts, "Cases.dll", self.cases.pop()), config, file_path=self.dll)

    def execute(self, test, lit_config):
        is_good = test.getSourcePath().endswith("Good") and test.getFilePath() == self.dll
        return lit.Test.PASS if is_good else lit.Test.FAIL, lit.util.convert_string(b"the log of TAEF")
"""


def test_taef_suite_runs_with_the_checkouts_own_format(tmp_path):
    config = f"""
        import lit.formats
        config.name, config.llvm_src_root = "taef", {str(tmp_path / "dxc")!r}
        config.test_format = lit.formats.TaefTest("bin/Cases.dll", "Verifier::Good", "Verifier::Bad")
    """
    write(tmp_path, {"dxc/utils/lit/lit/formats/taef.py": TAEF_FORMAT, "taef/lit.cfg": config, "taef/inner/a": ""})
    run = run_pytest(tmp_path, "taef")
    assert run.verdicts == {"taef/Cases.dll/Verifier::Good": "PASS", "taef/Cases.dll/Verifier::Bad": "FAIL"}, run
    assert "the log of TAEF" in run.output
