"""The blame of a hang, with the real tools. A pass hangs on opening a named pipe, which costs no CPU time."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from references import LLVM_BIN
from suites import CONFIG, run_pytest, write

from pytest_dxil.command import Command
from pytest_dxil.compilers.families import EXECUTABLES

SECONDS = 5
FILES = {
    "a.ll": "define i32 @f(i32 %a) {\n  %b = mul i32 %a, 4\n  ret i32 %b\n}\n",
    "a.mir": "---\nname: f\nbody: |\n  bb.0:\n    RET 0\n...\n",
    "a.mlir": "func.func @f() { return }\n",
    "a.c": "int f(int a) { return a * 4; }\n",
    "a.hlsl": "export int f(int a) { return a * 4; }\n",
}
DOT = "-mtriple=x86_64 -mcfg-dot-filename-prefix=reg"
HANGS = {
    "opt": ("opt a.ll -passes=instcombine,dot-cfg -cfg-dot-filename-prefix=reg", "CFGPrinterPass, on the function @f"),
    "legacy": (
        "opt a.ll -mtriple=x86_64 -atomic-expand -dot-regions",
        "Print regions of function to 'dot' file, on the function @f",
    ),
    "run-pass": (
        f"llc a.mir {DOT} -run-pass=machine-cp,dot-machine-cfg",
        "Machine CFG Printer Pass, on the function @f",
    ),
    "clang": ("clang a.c -O1 -c -fprofile-sample-use=reg.f.dot", "sample-profile"),
    "as-dxc": (
        "clang a.hlsl --driver-mode=dxc -hlsl-no-stdinc -T lib_6_3 -Xclang -emit-llvm "
        "-Xclang -fprofile-sample-use=pipe",
        "sample-profile",
    ),
    "mlir": ("mlir-opt a.mlir -cse -snapshot-op-locations=filename=pipe", "snapshot-op-locations"),
}


def folder_with_pipes(folder, files):
    write(folder, files)
    os.mkfifo(folder / "reg.f.dot")
    os.mkfifo(folder / "pipe")
    return folder


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """All wait at the same time."""

    def blame(line, folder):
        argv = tuple(line.split())
        command = Command(argv=argv, env=os.environ, cwd=str(folder), executable=f"{LLVM_BIN}/{argv[0]}")
        return str(EXECUTABLES[argv[0]](command, SECONDS, argv[1]).blame())

    test = {"lit.cfg.py": CONFIG, "a.test": f"RUN: {HANGS['mlir'][0]} | FileCheck %s\nCHECK: func"}
    test["a.test"] = test["a.test"].replace("a.mlir", "%S/a.mlir").replace("=pipe", "=%S/pipe")
    suite = folder_with_pipes(tmp_path_factory.mktemp("suite"), FILES | test)
    with ThreadPoolExecutor(len(HANGS) + 1) as pool:
        yield {
            "test": pool.submit(
                run_pytest, suite, "--lit-bisect", f"--lit-timeout={SECONDS}", f"--lit-path={LLVM_BIN}"
            ),
            **{
                name: pool.submit(blame, line, folder_with_pipes(tmp_path_factory.mktemp(name), FILES))
                for name, (line, _) in HANGS.items()
            },
        }


@pytest.mark.parametrize("name", HANGS)
def test_the_pass_that_hangs(answers, name):
    line, place = HANGS[name]
    assert answers[name].result() == f"{line.split()[0]} hangs in the pass {place}"


def test_a_test_that_times_out(answers):
    run = answers["test"].result()
    assert run.verdicts == {"a.test": "TIMEOUT"}
    assert "bisect: mlir-opt hangs in the pass snapshot-op-locations\n  confirmed: " in run.output, run
