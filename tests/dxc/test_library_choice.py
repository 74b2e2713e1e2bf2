"""Which library serves a suite, and when its executable runs instead."""

import shutil
from types import SimpleNamespace

import pytest
from references import program
from served_dxc import PIXEL_SHADER, build_dxc, demo_library, place_library
from suites import run_pytest, write

from pytest_dxil.dxc.locate import Choice, choose, verify
from pytest_dxil.errors import InputError
from pytest_dxil.run.tools.dxc import DxcTools

COMPILE = "dxc -T ps_6_0 a.hlsl"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_dxc(tmp_path_factory.mktemp("built") / "dxc")


@pytest.fixture
def dxc(built, tmp_path):
    """A suite's own executable, so far without a library."""
    (tmp_path / "bin").mkdir()
    return shutil.copy(built, str(tmp_path / "bin" / "dxc"))


def config(path="", dxc="dxc"):
    return SimpleNamespace(environment={"PATH": str(path)}, substitutions=[("%dxc_flags", "/x/dxc"), ("%dxc", dxc)])


def test_named_then_the_suites_then_the_demos(dxc, tmp_path):
    own = place_library(tmp_path / "lib")
    suite = config(tmp_path / "bin")
    assert DxcTools("/named.so").describe(suite).startswith("DXC library: /named.so (named by --dxc-library")
    assert DxcTools(None).describe(suite) == f"DXC library: {own} (that of the suite's {dxc})"
    assert DxcTools(None).describe(config()) == f"DXC library: {demo_library()} (the demo's, DXC v1.8.2405)"


@pytest.mark.parametrize("spelling", ["{}", "'{}' -HV 2021", "env A=/b {}"])
def test_substitution_names_the_suites_dxc(dxc, tmp_path, spelling):
    own = place_library(tmp_path / "lib")
    assert DxcTools(None).session(config(dxc=spelling.format(dxc))).choice.path == own


def test_link_to_the_executable_is_followed(dxc, tmp_path):
    own = place_library(tmp_path / "lib")
    (tmp_path / "dxc").symlink_to(dxc)
    assert choose(None, str(tmp_path / "dxc"), {}).path == own


@pytest.mark.parametrize(("tag", "winner"), [("--enable-new-dtags", "searched"), ("--disable-new-dtags", "own")])
def test_run_path_and_search_path_rank_as_in_the_loader(tmp_path, tag, winner):
    executable = build_dxc(tmp_path / "bin" / "dxc", "$ORIGIN/../own", tag)
    libraries = {name: place_library(tmp_path / name) for name in ("own", "searched", "lib")}
    assert choose(None, executable, {"LD_LIBRARY_PATH": str(tmp_path / "searched")}).path == libraries[winner]


def test_demo_never_serves_a_suite_with_its_own_dxc(shell, dxc, tmp_path):
    assert shell(COMPILE, executable=dxc) is None
    assert shell(f"{tmp_path}/unbuilt/{COMPILE}") is None
    with pytest.raises(InputError, match=r"no libdxcompiler\.so was found for the suite's"):
        shell("dxopt a.ll", config=config(tmp_path / "bin"))
    with pytest.raises(InputError, match="unbuilt/dxc does not exist"):
        shell("dxopt a.ll", config=config(dxc=f"{tmp_path}/unbuilt/dxc"))


def test_suites_executable_runs_and_its_library_serves_the_tools_it_lacks(shell_with, dxc, tmp_path):
    own = place_library(tmp_path / "lib")
    assert shell_with(own)(COMPILE, executable=dxc) is None
    assert shell_with("demo")(COMPILE, executable=dxc) is None
    shell = shell_with()
    assert shell(COMPILE, executable=dxc) is None
    shell.ok(f"{COMPILE} -Fo a.o", config=config(tmp_path / "bin"))
    assert shell("dxv a.o", config=config(tmp_path / "bin")).stdout == b"Validation succeeded."


def test_a_broken_executable_fails_its_tests_with_no_option(dxc, tmp_path):
    place_library(tmp_path / "lib")
    tests = {f"tests/{name}.hlsl": f"// RUN: {dxc} -T ps_6_0 %s\n{PIXEL_SHADER}" for name in "abc"}
    lit_config = "import lit.formats\nconfig.test_format = lit.formats.ShTest()\nconfig.suffixes = ['.hlsl']\n"
    run = run_pytest(write(tmp_path, {"tests/lit.cfg.py": lit_config, **tests}) / "tests")
    assert list(run.verdicts.values()) == ["FAIL"] * 3, run
    assert "exited with 9" in run.output


def test_what_a_named_library_cannot_do_is_never_left_to_another_compiler(shell_with, dxc, tmp_path, stripped_library):
    place_library(tmp_path / "lib")
    shell = shell_with(stripped_library)
    assert b"Unknown argument" in shell(f"{COMPILE} -newer-option", executable=dxc).stderr
    with pytest.raises(InputError, match="cannot stand in for the options -external"):
        shell(f"{COMPILE} -external x.so -external-fn f", executable=dxc)
    with pytest.raises(InputError, match="cannot stand in for a command with LD_PRELOAD"):
        shell(COMPILE, executable=dxc, env={"LD_PRELOAD": "/hook.so"})


def test_named_library_does_not_leave_a_compile_to_another(shell_with, dxc, stripped_library):
    assert b"OpEntryPoint" in shell_with(stripped_library)(f"{COMPILE} -spirv", executable=dxc).stdout


def test_wrapper_or_other_program_is_run(shell_with, dxc, tmp_path):
    shell = shell_with(demo_library())
    shell.write("bin/dxl", "#!/bin/sh\n# DxcCreateInstance\0 Dumping existing binary\n")
    assert shell("dxl a", executable=str(tmp_path / "bin" / "dxl")) is None
    assert shell(COMPILE, executable=shutil.copy(program("true"), dxc)) is None


def test_changed_demo_is_refused(tmp_path):
    (tmp_path / "demo.so").write_bytes(b"other")
    with pytest.raises(InputError, match="SHA-256 differs"):
        verify(Choice(str(tmp_path / "demo.so"), "the demo's", is_demo=True))
