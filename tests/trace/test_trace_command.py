import json
import os
import re
import shlex
from pathlib import Path

import extraction_shaders as shaders
import failing_shaders as failing
import pytest
from references import LLVM_BIN
from suites import CONFIG, write

from pytest_dxil.cli import extract
from pytest_dxil.cli import trace as trace_command
from pytest_dxil.compilers.dxc_drivers import CompilerCrashed, CompilerFailed, CompilerHung, InProcess


def listed(output):
    return re.findall(r"^ +\+\d+ +-\d+ +\d+  (.+)", output, re.MULTILINE)


def fail_in_optimizer(monkeypatch, flag, error):
    optimize = InProcess.optimize

    def failing_optimize(self, module, flags):
        if any(each.startswith(flag) for each in flags):
            raise error
        return optimize(self, module, flags)

    monkeypatch.setattr(InProcess, "optimize", failing_optimize)


@pytest.mark.windows
def test_the_list_has_the_passes_that_change_the_ir(trace):
    exit_code, output = trace(shaders.BRANCH)
    passes = listed(output)
    assert exit_code == 0
    assert passes[0] == "simplifycfg --prepass"
    assert passes.index("always-inline") < passes.index("dxilgen") < passes.index("dxil-loop-unroll")
    assert "hlmatrixlower" not in passes
    assert "DXC " not in output


FAILURES = {
    "crash": (failing.CRASH, f"DXC crashes in the pass {failing.CRASHING_PASS}, on the function @main."),
    "front-end": (failing.FRONT_END_CRASH, "DXC crashes in the front end."),
    "error-of-a-pass": (shaders.ENDLESS_UNROLL, "DXC reports an error in the pass dxil-loop-unroll."),
    "instruction": (failing.UNDEFINED_STORE, "DXC fails validation after the pass dxilgen, on the function @main."),
    "signature": (failing.BAD_SIGNATURE, "DXC fails validation from the first DXIL on"),
}


@pytest.mark.parametrize(("source", "sentence"), FAILURES.values(), ids=FAILURES)
def test_a_failure_is_placed(trace, source, sentence):
    exit_code, output = trace(source)
    assert (exit_code, sentence in output) == (0, True), output


def test_the_printed_command_writes_a_test_that_crashes(trace, command, library_session):
    output = trace(failing.CRASH, "--", "-T", "cs_6_1", "-DA=b c", name="my shader.hlsl")[1]
    words = shlex.split(output.splitlines()[-1])
    assert command(extract.main, *words[1:])[0] == 0
    test = Path(f"my shader.{failing.CRASHING_PASS}.ll").read_bytes()
    assert b"cs_6_1" in test
    with pytest.raises(CompilerCrashed):
        InProcess(library_session).optimize(test, test.decode().partition("%s")[2].partition("|")[0].split())


def test_a_hang_is_cut_short(trace):
    assert "DXC hangs in the " in trace(failing.SLOW_UNROLL, "--timeout", "0.5")[1]


@pytest.mark.windows
def test_a_hang_is_placed(trace, monkeypatch):
    call = InProcess.call

    def hanging_call(self, job, *args, **keywords):
        if job.__name__ == "compile_shader" and not {"-fcgl", "-Odump"} & {*args[-1]}:
            raise CompilerHung("")
        return call(self, job, *args, **keywords)

    monkeypatch.setattr(InProcess, "call", hanging_call)
    fail_in_optimizer(monkeypatch, "-dxil-loop-unroll", CompilerHung(""))
    assert "DXC hangs in the pass dxil-loop-unroll." in trace(shaders.PLAIN, "--timeout", "600")[1]


def test_a_crash_of_the_replay_alone_is_not_blamed(trace, monkeypatch):
    fail_in_optimizer(monkeypatch, "-hlmatrixlower", CompilerCrashed(""))
    output = trace(failing.CRASH)[1]
    assert f"DXC crashes in the pass {failing.CRASHING_PASS}, on the function @main." in output
    assert "seen in one run" in output
    assert "The trace ends before hlmatrixlower" in output


def test_a_trace_says_where_the_optimizer_gives_up(trace, monkeypatch):
    fail_in_optimizer(monkeypatch, "-scalarizer", CompilerFailed(""))
    output = trace(shaders.PLAIN)[1]
    assert "dxilgen" in listed(output)
    assert output.endswith("The trace ends before scalarizer, which fails in DXC's optimizer.\n")


def test_the_plugin_may_come_from_the_environment(trace, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_dxil.plugin")
    assert "dxilgen" in listed(trace(shaders.PLAIN)[1])


def test_find(trace):
    lines = trace(shaders.PLAIN, "--find", r"call .*dx\.hl\.op")[1].splitlines()
    assert [line.partition(":")[0] for line in lines] == ["appears in the front end (1 line)", "goes in dxilgen"]
    lines = trace(shaders.PLAIN, "--find", r"call .*dx\.op\.unary")[1].splitlines()
    assert [line.partition(":")[0] for line in lines] == ["appears in dxilgen (1 line)", "stays to the end (1 line)"]
    assert trace(shaders.PLAIN, "--find", "fdiv")[1].startswith("no line of the IR matches")


def test_diff(trace):
    output = trace(shaders.BRANCH, "--diff", "dxil-loop-unroll")[1]
    assert output.startswith("--- before dxil-loop-unroll\n+++ after dxil-loop-unroll\n@@ @main\n")
    assert re.search(r"^-.* = phi ", output, re.MULTILINE)
    assert not re.search(r"^[-+].*storeOutput.*i8 0,", output, re.MULTILINE)
    assert trace(shaders.BRANCH, "--diff", "simplifycfg")[1].count("--- before") > 1
    assert trace(shaders.BRANCH, "--diff", "simplifycfg", "--prepass")[1].count("--- before") == 1
    assert trace(shaders.PLAIN, "--diff", "gvn")[1] == "gvn changes nothing\n"


REFUSALS = {
    "syntax": (shaders.PLAIN + "oops", [], "a.hlsl:4:1: error: unknown type"),
    "no-options": ("void main() {}", [], "no RUN line compiles it"),
    "regex": (shaders.PLAIN, ["--find", "("], "--find '(' is not a regular expression"),
    "pass": (shaders.PLAIN, ["--diff", "dxilgn"], "Did you mean dxilgen"),
    "pass-after-the-crash": (failing.CRASH, ["--diff", "gvn"], "DXC does not get that far"),
    "page-over-the-shader": (shaders.PLAIN, ["--html", "a.hlsl"], "this is the input itself"),
    "page-in-no-folder": (shaders.PLAIN, ["--html", "no/a.html"], "cannot be written"),
}


@pytest.mark.parametrize(("source", "words", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(trace, source, words, cause):
    exit_code, output = trace(source, *words)
    assert (exit_code, cause in output) == (1, True), output
    assert Path("a.hlsl").read_text() == source


def test_the_demos_library_does_not_serve_a_checkout_unasked(command, library_session, monkeypatch):
    monkeypatch.setattr(library_session, "choice", library_session.choice._replace(is_last_resort=True))
    monkeypatch.setattr("pytest_dxil.dxc.tree.clang_suite_near", lambda folder: folder)
    Path("a.hlsl").write_text(shaders.PLAIN)
    for main, words in ((trace_command.main, []), (extract.main, ["--list"])):
        assert "this is a checkout of DXC" in command(main, *words, "a.hlsl")[1]


@pytest.mark.windows
def test_a_shader_as_people_save_it(trace, command):
    Path("in a folder").mkdir()
    Path("in a folder/b.hlsl").write_bytes(b"\xef\xbb\xbf" + failing.CRASH.rstrip().replace("\n", "\r\n").encode())
    assert listed(command(trace_command.main, "in a folder/b.hlsl")[1]) == listed(trace(failing.CRASH)[1]) != []


OF_OTHERS = {
    "a.ll": (
        "; RUN: opt -S -passes=dce,instcombine %s | FileCheck %s\n; CHECK: mul\n"
        "define i32 @f(i32 %a) {\n  %b = mul i32 %a, 4\n  ret i32 %b\n}\n",
        "instcombine",
        "= mul",
    ),
    "a.mir": (
        "# RUN: llc -mtriple=x86_64 -run-pass=machine-cse,dead-mi-elimination %s -o - | FileCheck %s\n"
        "# CHECK: MOV32ri\n---\nname: f\nbody: |\n  bb.0:\n    %0:gr32 = MOV32ri 3\n    RET 0\n...\n",
        "dead-mi-elimination",
        "MOV32ri",
    ),
    "a.mlir": (
        "// RUN: mlir-opt -symbol-dce -canonicalize %s | FileCheck %s\n// CHECK: arith.subi\n"
        "func.func @f(%a: i32) -> i32 {\n  %b = arith.subi %a, %a : i32\n  return %b : i32\n}\n",
        "canonicalize",
        "subi",
    ),
    "a.c": (
        "// RUN: clang -O1 -S -emit-llvm %s -o - | FileCheck %s\n// CHECK: = mul\nint f(int a) { return a * 4; }\n",
        "instcombine",
        "= mul",
    ),
}


def build_tree(files):
    """Return a build folder whose site config leads to the sources, as CMake writes it."""
    config = f"{CONFIG}config.suffixes = ['.ll', '.mir', '.mlir', '.c']\n"
    config += f"config.test_source_root = {os.path.abspath('test')!r}"
    site = f"config.test_exec_root = {os.path.abspath('build')!r}\nlit_config.load_config(config, 'test/lit.cfg.py')"
    write(Path("test"), {"lit.cfg.py": config, **files})
    return write(Path("build"), {"lit.site.cfg.py": site})


@pytest.mark.parametrize("name", OF_OTHERS)
def test_a_failing_test_of_another_compiler(command, name):
    text, guilty, gone = OF_OTHERS[name]
    words = [build_tree({name: text}) / name, f"--lit-path={LLVM_BIN}"]
    exit_code, output = command(trace_command.main, *words)
    assert exit_code == 0, output
    assert guilty in [each.split()[0] for each in listed(output)]
    assert f"\nThe pass {guilty} removed the wanted text, in the function @f.\n" in output
    output = command(trace_command.main, *words, "--find", gone, "--diff", guilty, "--html", "a.html")[1]
    assert re.search(rf"^appears in the (input|front end) \(1 line\).*\ngoes in {guilty}", output)
    assert re.search(rf"^\+\+\+ after {guilty}.*\n(.*\n)*-.*{gone}", output, re.MULTILINE)
    data = json.loads(re.search(r'\{"(?:context|entries)".*\}', Path("a.html").read_text())[0])
    assert [each["name"].split()[0] for each in data["entries"] if each["failure"]] == [guilty]


@pytest.mark.parametrize("name", ["a.ll", "a.mlir"])
def test_a_large_module_is_printed_by_functions(command, monkeypatch, name):
    monkeypatch.setattr("pytest_dxil.compilers.executable._MOST_PRINTED_BYTES", 0)
    text, guilty, _ = OF_OTHERS[name]
    output = command(trace_command.main, build_tree({name: text}) / name, f"--lit-path={LLVM_BIN}")[1]
    assert f"\nThe pass {guilty} removed the wanted text, in the function @f.\n" in output
    assert "\n  confirmed: " in output


def test_a_crash_of_another_compiler(command):
    text = OF_OTHERS["a.ll"][0].replace("instcombine", "instcombine,trigger-crash-function")
    words = [build_tree({"a.ll": text}) / "a.ll", f"--lit-path={LLVM_BIN}"]
    output = command(trace_command.main, *words)[1]
    assert listed(output) == ["instcombine on @f"]
    assert "opt crashes in the pass trigger-crash-function, on the function @f." in output
    assert output.endswith(f"dxil-reduce -o a.small.ll --lit-path={LLVM_BIN} build/a.ll\n")
    assert "Did you mean instcombine" in command(trace_command.main, *words, "--diff", "instcombin")[1]
    assert "no run 2 of the pass" in command(trace_command.main, *words, "--diff", "dce", "-n", "2")[1]


def test_what_is_no_test_of_a_compiler(command):
    build = build_tree({"a.ll": "; RUN: false"})
    assert "it does not run a compiler like" in command(trace_command.main, build / "a.ll")[1]
    build_tree({"c.ll": "; RUN: opt %s\ndefine oops"})
    assert (
        "shows no pass when it is asked to\nexpected type"
        in command(trace_command.main, build / "c.ll", f"--lit-path={LLVM_BIN}")[1]
    )
    assert "there is no such file" in command(trace_command.main, build / "b.ll")[1]
    assert "this is a folder" in command(trace_command.main, build)[1]
