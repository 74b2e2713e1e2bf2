import ctypes.util
import os
from types import SimpleNamespace

import pytest
from references import LLVM_BIN, llvm_tool

from pytest_dxil.errors import InputError
from pytest_dxil.llvm import is_available, locate
from pytest_dxil.llvm.locate import find_library


def install(prefix, library, tool="opt", script=""):
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin" / tool).write_text(f"#!/bin/sh\n{script}\n")
    (prefix / "bin" / tool).chmod(0o755)
    (prefix / library).parent.mkdir(parents=True)
    (prefix / library).touch()
    return str(prefix / library)


@pytest.fixture
def bare_system(monkeypatch):
    monkeypatch.setattr(locate, "_SYSTEM_FOLDERS", ())
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)


def test_the_option_names_a_file_a_folder_or_a_tool():
    library = find_library(llvm_tool("opt"))
    assert "libLLVM" in library
    for given in (library, llvm_tool("llvm-config"), str(LLVM_BIN.parent), os.path.dirname(library)):
        assert find_library(given) == library


def test_an_old_opt_gives_way_to_llvm_config(tmp_path):
    install(tmp_path / "old", "lib/libLLVM-14.so.1")
    library = install(tmp_path / "new", "odd/libLLVM.so.23.1", "llvm-config", f"echo '{tmp_path}/new/odd'")
    assert find_library(path=f"{tmp_path}/old/bin:{tmp_path}/new/bin") == library


def test_the_suites_opt_goes_first(opt, tmp_path):
    library = install(tmp_path / "build", "lib/libLLVM.so.22.0git")
    for fields in (
        {"env": {"PATH": f"{tmp_path}/build/bin"}},
        {"config": SimpleNamespace(llvm_tools_dir=tmp_path / "build/bin")},
    ):
        with pytest.raises(InputError, match="no usable libLLVM") as error:
            opt("-S", **fields)
        assert error.value.path == library


def test_none_says_what_to_install(tmp_path, bare_system, monkeypatch):
    old = install(tmp_path, "lib/libLLVM-14.so.1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert not is_available()
    with pytest.raises(InputError, match=f"other versions: {old}.*libllvm22 on Debian"):
        find_library()


def test_a_named_library_is_never_swapped_for_another(tmp_path):
    for given in (tmp_path / "gone.so", install(tmp_path, "lib/libLLVM-14.so.1")):
        with pytest.raises(InputError, match="libllvm22"):
            find_library(str(given))


def test_another_library_is_refused_by_name(opt):
    with open("/proc/self/maps") as maps:
        libc = next(line.split()[-1] for line in maps if line.rstrip().endswith(ctypes.util.find_library("c")))
    with pytest.raises(InputError, match=r"undefined symbol: LLVM.*libllvm22"):
        opt("-S", f"-libllvm={libc}")
