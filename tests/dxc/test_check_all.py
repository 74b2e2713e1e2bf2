"""The tutorial's CMake file, in a project that chooses its lit as DXC's does."""

import re
import subprocess
from pathlib import Path

from references import program
from suites import environment, write

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial-dxc.md"
PROJECT = """
cmake_minimum_required(VERSION 3.17.2)
project(LLVM NONE)
function(add_check name)
  set(LIT_COMMAND false ${CMAKE_SOURCE_DIR}/utils/lit/lit.py)
  list(APPEND LIT_COMMAND -v --param greeting=hello)
  add_custom_target(${name} COMMAND ${LIT_COMMAND} ${CMAKE_SOURCE_DIR}/test)
endfunction()
add_check(check-clang)
add_check(check-all)
"""
CONFIG = """
import lit.formats
config.name, config.suffixes, config.test_format = "Clang", [".test"], lit.formats.ShTest()
config.substitutions.append(("%greeting", lit_config.params["greeting"]))
"""


def test_check_all_is_switched_over_and_back(tmp_path):
    files = {
        "use-dxil-lit.cmake": re.search(r"```cmake\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)[1],
        "dxc/CMakeLists.txt": PROJECT,
        "dxc/test/lit.cfg": CONFIG,
        "dxc/test/a.test": "RUN: echo %greeting | FileCheck %s\nCHECK: hello\n",
    }
    options = {"cwd": write(tmp_path, files) / "dxc", "env": environment(), "capture_output": True, "text": True}

    def check_all(setting):
        subprocess.run([program("cmake"), "-B", "build", "-G", "Ninja", setting], check=True, **options)
        return subprocess.run([program("ninja"), "-C", "build", "check-all"], **options)

    assert "PASS: Clang :: a.test" in check_all("-DCMAKE_PROJECT_LLVM_INCLUDE=../use-dxil-lit.cmake").stdout
    assert "/utils/lit/lit.py" in check_all("-UCMAKE_PROJECT_LLVM_INCLUDE").stdout
