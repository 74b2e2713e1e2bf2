"""Extraction beside a lit config, or in a folder of DXC's harness, follows their rules."""

import extraction_shaders as shaders
import psutil
import pytest
from served_dxc import build_dxc, place_library

SHADER = shaders.PLAIN + "// EXTRACT: dxilgen\n"
CONFIG = """
import lit.formats
config.name = "own"
config.test_format = lit.formats.ShTest()
config.suffixes = [".none"]
config.available_features = {{"old"}}
config.substitutions.append(("%dxc", {dxc!r}))
"""


@pytest.fixture
def suite(pytester):
    pytester.makeini("[pytest]\ndxc_extract_paths = .")
    pytester.makefile(".hlsl", a=SHADER)
    pytester.makepyfile(**{"lit.cfg.py": CONFIG.format(dxc=str(pytester.path / "bin" / "dxc"))})
    return pytester


@pytest.fixture
def with_python_test(suite):
    suite.makepyfile(test_a="def test_a(dxc):\n    dxc.pause_before('a.hlsl', 'dxilgen')")
    return suite


def test_the_suites_own_library_is_used_and_named(with_python_test):
    root = with_python_test.path
    build_dxc(root / "bin" / "dxc")
    library = place_library(root / "lib")
    (root / "newer.hlsl").write_text("// REQUIRES: new\n// EXTRACT: dxilgen\nnot yet HLSL")
    result = with_python_test.runpytest_subprocess("--lit-update", "-rsP")
    result.assert_outcomes(passed=2, skipped=1)
    assert result.outlines.count(f"DXC library: {library} (that of the suite's {root / 'bin' / 'dxc'})") == 2
    result.stdout.fnmatch_lines(["SKIPPED*newer.hlsl*requires new"])


def test_the_demo_never_stands_in_for_a_compiler_that_is_not_built(with_python_test):
    result = with_python_test.runpytest_subprocess("--lit-update")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["*a.hlsl:4: there is no DXC library: the suite's *dxc does not exist*"])


def test_a_spawned_compiler_that_hangs_is_ended_with_its_children(suite):
    for name in ("dxc", "dxopt"):
        tool = suite.path / "bin" / name
        tool.parent.mkdir(exist_ok=True)
        tool.write_text("#!/bin/sh\nsleep 60 &\necho $! > child\nwait\n")
        tool.chmod(0o755)
    result = suite.runpytest_subprocess("--lit-spawn", "--lit-timeout=2")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*a.hlsl:4: dxc did not end in 2 s"])
    child = int((suite.path / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_test_for_the_harness_uses_its_name_for_the_optimizer(pytester, extract):
    pytester.makeini("[pytest]\ndxc_extract_paths = checks\nhlsl_filecheck_paths = checks")
    (pytester.mkdir("checks") / "a.hlsl").write_text(SHADER)
    pytester.chdir()
    pytester.runpytest_subprocess("--lit-update").assert_outcomes(passed=2)
    test = pytester.path / "checks" / "a.dxilgen.ll"
    assert test.read_text().startswith("; RUN: %opt %s -hlsl-passes-resume -dxilgen ")
    assert extract("--refresh", test)[0] == 0
    pytester.runpytest_subprocess().assert_outcomes(passed=3)
