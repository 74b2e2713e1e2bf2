"""Finds the real tools that the tests compare us with. A missing one fails the test."""

import os
import shutil
import sys
from pathlib import Path

import pytest

LLVM_BIN = Path(os.environ.get("LLVM_BIN", "/usr/lib/llvm-22/bin"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pytest-dxil")
SCRIPTS = Path(sys.executable).parent


def llvm_tool(name):
    path = LLVM_BIN / name
    if not path.is_file():
        pytest.fail(f"{path} is missing: install llvm-22 and llvm-22-tools, or set LLVM_BIN", pytrace=False)
    return str(path)


def program(name):
    """Return a command of this Python environment, or else one on PATH."""
    path = shutil.which(name, path=os.pathsep.join([str(SCRIPTS), os.environ["PATH"]]))
    if not path:
        pytest.fail(f"{name} is not installed: .ci/setup-and-test installs it", pytrace=False)
    return path


def other_filecheck(version):
    path = f"/usr/lib/llvm-{version}/bin/FileCheck"
    if version == 23:
        path = str(CACHE / "filecheck23/llvm_testing_tools/binaries/FileCheck")
    if not os.path.isfile(path):
        pytest.fail(f"{path} is missing: .ci/setup-and-test installs it", pytrace=False)
    return path


def libllvm23():
    return _from_conda("llvm23/lib/libLLVM.so.23.1", "LIBLLVM23")


def powershell():
    return _from_conda("powershell/bin/pwsh", "PWSH")


def _from_conda(file, variable):
    path = Path(os.environ.get(variable) or CACHE / file)
    if not path.is_file():
        pytest.fail(f"{path} is missing: .ci/setup-and-test installs it, or set {variable}", pytrace=False)
    return str(path)
