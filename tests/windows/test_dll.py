"""DXC's DLL in its child: what a fault costs, which DLL is chosen, and where it must act as dxc.exe does."""

import ctypes
import os
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import library_jobs
import psutil
import pytest
from launching import survivors
from served_dxc import PIXEL_SHADER, Shell, demo_library

from pytest_dxil.errors import InputError
from pytest_dxil.process.isolation import ChildCrashed
from pytest_dxil.run.tools.dxc import DxcTools
from pytest_dxil.system.exit_codes import is_crash

pytestmark = pytest.mark.windows

COMPILE = "dxc -T ps_6_0 a.hlsl"


@pytest.fixture(scope="module")
def tools():
    tools = DxcTools(None)
    yield tools
    tools.close()


@pytest.fixture
def shell(tools, tmp_path):
    shell = Shell(tools, tmp_path / "a folder é")
    shell.write("a.hlsl", PIXEL_SHADER)
    return shell


def test_the_commands_work_together_and_let_go_of_their_folder(shell):
    shell.ok(f"{COMPILE} -Fo a.o -Fc a.ll")
    assert shell.ok("dxv a.o") == b"Validation succeeded."
    assert b"DXIL" in shell.ok("dxa -listparts a.o")
    assert b"@main" in shell.ok("dxopt a.ll -dce -S")
    assert b"main" in shell.ok("dxr a.hlsl")
    shutil.rmtree(shell.folder)


def test_printed_lines_end_with_crlf_and_those_of_files_do_not(shell):
    printed = shell.ok(COMPILE)
    assert printed.count(b"\r\n") == printed.count(b"\n") > 10
    shell.ok(f"{COMPILE} -Fc a.ll")
    assert b"\r" not in shell.read("a.ll")


def test_a_shader_may_nest_as_deep_as_in_dxc_exe(shell):
    """It takes more than the stack of python.exe."""
    shell.write("a.hlsl", f"float main(float x : X) : SV_Target {{ return {'+'.join('x' * 3000)}; }}")
    shell.ok(f"{COMPILE} -fcgl")


def test_a_shader_that_nests_deeper_is_a_crash(shell):
    shell.write("a.hlsl", f"float main(float x : X) : SV_Target {{ return {'+'.join('x' * 200_000)}; }}")
    assert is_crash(shell(f"{COMPILE} -fcgl").exit_code)


def test_a_missing_file_is_told_in_windows_words(shell):
    assert ctypes.FormatError(2).encode() + b" b.hlsl" in shell("dxc -T ps_6_0 b.hlsl").stderr
    assert ctypes.FormatError(3).encode() + b" b/a.o" in shell(f"{COMPILE} -Fo b/a.o").stderr


def test_the_validator_beside_the_dll_is_found(tools):
    found = tools.session(None).call(library_jobs.validator_found_by_name)
    assert Path(found) == Path(demo_library()).with_name("dxil.dll")


def test_a_fault_in_the_dll_ends_its_child_and_costs_one_call(tools, shell):
    session = tools.session(None)
    child = psutil.Process(session.call(library_jobs.process_id))
    with pytest.raises(ChildCrashed) as crash:
        session.call(library_jobs.read_from_nowhere)
    assert crash.value.exit_code == 0xC0000005
    assert not survivors([child])
    shell.ok(COMPILE)


def test_a_hang_ends_its_child_and_costs_one_call(tools, shell):
    session = tools.session(None)
    child = psutil.Process(session.call(library_jobs.process_id))
    with pytest.raises(TimeoutError):
        session.call(library_jobs.hang, deadline=time.monotonic() + 0.2)
    assert not survivors([child])
    shell.ok(COMPILE)


def test_a_file_that_is_no_dll_is_named(shell):
    shell.tools = DxcTools(str(shell.folder / "a.hlsl"))
    with pytest.raises(InputError, match="cannot be loaded") as error:
        shell(COMPILE)
    assert error.value.path == str(shell.folder / "a.hlsl")


@pytest.mark.parametrize("spelling", ['"{}.exe" -HV 2021', "'{}'"])
def test_the_dll_beside_the_suites_dxc_goes_before_one_on_path(shell, spelling):
    for name in ("bin/dxc.exe", "bin/dxcompiler.dll", "other/dxcompiler.dll"):
        shell.write(name, "")
    substitutions = [("%dxc", spelling.format(shell.folder / "bin" / "dxc"))]
    config = SimpleNamespace(environment={"PATH": str(shell.folder / "other")}, substitutions=substitutions)
    assert os.path.samefile(DxcTools(None).session(config).choice.path, shell.folder / "bin" / "dxcompiler.dll")
