"""macOS ignores the case of file names. Here a copy stands for that, and tests/windows has the real thing."""

import shutil

import pytest
from references import program
from suites import BASH_CONFIG, CONFIG, run_pytest, write

IGNORES_CASE = """
import os
list_folder = os.listdir
os.listdir = lambda folder=".": [name for name in list_folder(folder) if (folder, name) != (BIN, "FileCheck")]
config.environment["PATH"] = os.pathsep.join([BIN, config.environment["PATH"]])
config.substitutions.append(("%found", lit.util.which("FileCheck", config.environment["PATH"]) or "FileCheck"))
"""
# PyPI's filecheck does not know this option, and LLVM's does.
ONLY_LLVM = "RUN: echo {} | {} --ignore-case %s\nCHECK: a\n"


@pytest.mark.parametrize("config", [CONFIG, BASH_CONFIG], ids=["lit", "bash"])
def test_pypis_filecheck_is_not_taken_for_llvms(tmp_path, config):
    (folder := tmp_path / "bin").mkdir()
    for name in ("filecheck", "FileCheck"):
        shutil.copy(program("filecheck"), folder / name)
    files = {
        "lit.cfg.py": f"{config}BIN = {str(folder)!r}{IGNORES_CASE}",
        "bare.test": ONLY_LLVM.format("A", "FileCheck"),
        "found.test": ONLY_LLVM.format("A", "%found"),
        "for-real-bash.test": ONLY_LLVM.format("$(echo A)", "FileCheck"),
        "pypi.test": ONLY_LLVM.format("A", "filecheck"),
    }
    run = run_pytest(write(tmp_path, files))
    expected = dict.fromkeys(["bare.test", "found.test", "for-real-bash.test"], "PASS") | {"pypi.test": "FAIL"}
    assert run.verdicts == expected, run
