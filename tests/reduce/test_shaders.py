"""`dxil-reduce` on DXC's library."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import extraction_shaders as shaders
import failing_shaders as failing
import pytest
from references import program
from suites import environment, write

from pytest_dxil.cli import extract, reduce
from pytest_dxil.cli import trace as trace_command
from pytest_dxil.reduce import hlsl
from pytest_dxil.system.quoting import to_paste

SAMPLING = failing.long_shader(2)


def test_a_crash_comes_down_to_its_statement(reduced, command):
    assert failing.long_crash().count("\n") >= 80
    text = reduced(failing.long_crash())
    assert text.count("\n") <= 12
    assert "pair[lane]" in text
    assert f"DXC crashes in the pass {failing.CRASHING_PASS}" in command(trace_command.main, "out.hlsl")[1]


def test_a_crash_in_another_pass_is_another_crash(command, monkeypatch):
    answers = []

    def offer_both(search, preprocessed):
        answers.extend(search.offer(text, may_grow=True) for text in (failing.FRONT_END_CRASH, failing.CRASH + "\n"))

    monkeypatch.setattr(hlsl, "shrink", offer_both)
    command(reduce.main, "-o", "out.hlsl", write(".", {"a.hlsl": failing.CRASH}) / "a.hlsl")
    assert answers == [False, True]


@pytest.mark.windows
def test_an_error_stays_the_same_error(reduced, command):
    text = reduced(SAMPLING.replace("  return c;", "  c += missing;\n  return c;"))
    assert text.count("\n") <= 4
    assert "use of undeclared identifier 'missing'" in command(trace_command.main, "out.hlsl")[1]


def test_a_fault_that_the_validator_finds(reduced, command):
    text = reduced(failing.UNDEFINED_STORE + "float unused(float x) { return x; }\n")
    assert "unused" not in text
    assert "fails validation" in command(trace_command.main, "out.hlsl")[1]


@pytest.mark.parametrize(("options", "regex"), [([], r"call .*dx\.op\.sample"), (["-spirv"], "OpImageSample")])
def test_keep(reduced, options, regex):
    text = reduced(SAMPLING, "--keep", regex, "--", "-T", "ps_6_0", *options)
    assert text.count(".Sample(") == 1
    assert text.count("\n") <= 12
    assert text.startswith(" ".join(["// RUN: %dxc -T ps_6_0", *options, "%s\n"]))


def test_the_result_stands_alone_however_the_input_was_saved(reduced, command):
    write(".", {"a folder/inc/wave.hlsli": "#define WAVE(x) FUNCTION(x)\nfloat spare() { return 1; }\n"})
    source = '\ufeff// RUN: %dxc -T ps_6_0 -I %S/inc -DFUNCTION=sin %s\r\n#include "wave.hlsli"\r\n// caf\xe9\r\n'
    text = reduced(
        source + "float main(float x : X) : SV_Target { return WAVE(x); }", "--keep", "Sin", name="a folder/a.hlsl"
    )
    assert not re.search("include|spare|-I|\r", text)
    assert "appears in dxilgen" in command(trace_command.main, "out.hlsl", "--find", r"dx\.op\.unary")[1]


def test_a_paused_module_that_crashes(reduced, command):
    write(".", {"a.hlsl": failing.long_crash()})
    command(extract.main, "-p", failing.CRASHING_PASS, "--checks", "none", "-o", "whole.ll", "a.hlsl")
    text = reduced(Path("whole.ll").read_text(), name="a.ll")
    assert re.match(f"; RUN: %dxopt %s .*-{failing.CRASHING_PASS} .*-S\n", text)
    assert re.search(r"define .*\n  store .*i32 -1.*\n  ret void\n}", text)
    assert text.count("\n") < 60 < Path("whole.ll").read_text().count("\n") / 5


UNFIT = """\
// RUN: %dxc -T cs_6_0 -O2 -Zpr %s
RWBuffer<float> roots : register(u5);
float halved(float x) { return x / 2; }
[numthreads(8, 1, 1)] void main(uint i : SV_GroupIndex) {
  float x;
  x = roots[i];
  float y = halved(x);
  roots[i] = sqrt(y);
}
"""


def test_the_result_is_fit_for_a_report(reduced):
    text = reduced(UNFIT, "--keep", "Sqrt")
    assert "u5" not in text
    assert not re.search(r"halved\(float x\) \{\s*\}", text)
    assert "float x;" not in text or "x = " in text


def test_options_that_do_not_matter_go(reduced):
    text = reduced(failing.CRASH.replace("%s", "-Zpr -D UNUSED=1 -HV 2021 %s"))
    assert text.startswith("// RUN: %dxc -T cs_6_0 %s\n")


def test_the_failing_run_line_is_the_one_that_counts(reduced):
    source = failing.CRASH.replace("-1", "LANE").replace("%s\n", "-DLANE=0 %s\n// RUN: %dxc -T cs_6_0 -DLANE=-1 %s\n")
    assert "-1" in reduced(source).partition("\n")[2]


def test_a_failed_check_keeps_what_its_pass_does(command):
    source = SAMPLING.replace("%s", "%s | FileCheck %s\n// CHECK: fdiv").replace("return c;", "return c / 4;")
    output = command(reduce.main, "-o", "out.hlsl", write(".", {"a.hlsl": source}) / "a.hlsl")[1]
    assert "Keeping this: the pass instcombine removed the wanted text" in output
    assert re.search("Sample|/ 4", Path("out.hlsl").read_text())[0] == "/ 4"


@pytest.mark.windows
def test_a_command_of_the_users_says_what_to_keep(reduced):
    write(".", {"has it.py": "import sys\nsys.exit('lerp' not in open(sys.argv[1]).read())"})
    text = reduced(failing.long_shader(1), "--test", to_paste([sys.executable, "-S", "has it.py"]))
    assert (text.count("lerp"), "Sample(" in text, "main(" in text) == (1, False, True), text


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send Ctrl-C to one other")
def test_ctrl_c_keeps_the_best_so_far(tmp_path):
    write(tmp_path, {"a.hlsl": failing.long_crash()})
    words = [program("dxil-reduce"), "-o", "out.hlsl", "a.hlsl"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    hear = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(words, cwd=tmp_path, env=environment(), preexec_fn=hear, **options) as process:
        assert "lines, from" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert (process.returncode, "out.hlsl: " in output, "Traceback" in errors) == (130, True, False)
    assert "pair[lane]" in (tmp_path / "out.hlsl").read_text()


REFUSALS = {
    "no-failure": ("a.hlsl", shaders.PLAIN, [], "say what to keep with --keep"),
    "no-match": ("a.hlsl", shaders.PLAIN, ["--keep", "fdiv"], "nothing in the compiler's output matches"),
    "regex": ("a.hlsl", shaders.PLAIN, ["--keep", "("], "is not a regular expression"),
    "over-the-input": ("a.hlsl", failing.CRASH, ["-o", "a.hlsl"], "this is the input itself"),
    "no-folder": ("a.hlsl", failing.CRASH, ["-o", "no/out"], "cannot be written"),
    "option": ("a.hlsl", failing.CRASH, ["--", "-T", "cs_6_0", "-nosuch"], "dxc does not know '-nosuch'"),
    "bad-module": ("a.ll", "; RUN: %dxopt %s -gvn\noops\n", [], "DXC cannot read this module"),
    "no-tool": ("a.ll", failing.UNSELECTABLE, ["--", "llc-1"], "there is no llc-1 on PATH"),
    "no-command": ("a.ll", failing.UNSELECTABLE, ["--", "-O2"], "the compiler's whole command"),
    "no-compiler": ("a.ll", failing.UNSELECTABLE, ["--", sys.executable], "as --test COMMAND"),
    "test-fails": ("a.hlsl", shaders.PLAIN, ["--test", "false"], "does not exit with 0 on the input itself"),
    "test-ignores-it": ("a.hlsl", shaders.PLAIN, ["--test", "true"], "on an empty file too"),
    "never-there": ("a.hlsl", shaders.PLAIN.replace("@main", "fdiv"), [], "no pass ever had the wanted text"),
}


@pytest.mark.parametrize(("name", "source", "words", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(command, name, source, words, cause):
    write(".", {name: source})
    exit_code, output = command(reduce.main, "-o", "out", name, *words)
    assert (exit_code, cause in output) == (1, True), output
    assert (Path(name).read_text(), Path("out").exists()) == (source, False)
