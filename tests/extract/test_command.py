import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import extraction_shaders as shaders
import pytest
from references import program


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def lines_of(path, start):
    return [line for line in Path(path).read_text().splitlines() if line.startswith(start)]


def test_the_installed_command_writes_a_test_and_leaves_nothing_else(tmp_path, verdicts):
    write(tmp_path / "a.hlsl", shaders.PLAIN)
    command = [program("dxil-extract"), "-p", "dxilgen", "-o", "a.ll", "a.hlsl", "--", "-T", "ps_6_0"]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "TMPDIR": str(tmp_path)}, check=True)
    assert sorted(os.listdir(tmp_path)) == ["a.hlsl", "a.ll"]
    assert lines_of(tmp_path / "a.ll", "; RUN") == [
        "; RUN: %dxopt %s -hlsl-passes-resume -dxilgen -hlsl-passes-pause -S | FileCheck %s"
    ]
    assert "call float @dx.op.unary.f32(i32 7, float [[" in (tmp_path / "a.ll").read_text()
    assert verdicts(tmp_path / "a.ll", "dxilgen") == (0, 1)


def test_every_pass_that_the_list_marks_gives_a_test_that_needs_it(extract, verdicts):
    _, listing = extract("--list", write("a.hlsl", shaders.BRANCH))
    prepasses, _, module_passes = listing.partition("module pass")
    marked = [
        (name, number, flags)
        for text, flags in ((prepasses, ["--prepass"]), (module_passes, []))
        for number, name in re.findall(r"^\* +(\d+) +([-\w]+)", text, re.MULTILINE)
    ]
    names = {name for name, _, _ in marked}
    assert {"always-inline", "dxil-loop-unroll", "functionattrs", "viewid-state", "hlsl-passes-nopause"} <= names
    assert "tbaa" not in names
    for name, number, flags in marked:
        exit_code, output = extract("-p", name, "-n", number, *flags, "-o", "a.ll", "a.hlsl")
        assert (exit_code, "the resume is exact" in output) == (0, True), output
        assert verdicts("a.ll", name) == (0, 1), name
        kinds = {line.split()[1] for line in lines_of("a.ll", "; CHECK")}
        assert kinds <= {"CHECK:", "CHECK-NEXT:", "CHECK-SAME:", "CHECK-NOT:", "CHECK-LABEL:"}


def test_a_prepass_is_numbered_apart_from_the_module_pass(extract, verdicts):
    write("a.hlsl", "float main(float x : X) : SV_Target { do { x *= 2; break; } while (x < 9); return x; }")
    exit_code, output = extract("-p", "simplifycfg", "--prepass", "-o", "a.ll", "a.hlsl", "--", "-T", "ps_6_0")
    assert (exit_code, "the resume is exact" in output) == (0, True), output
    assert verdicts("a.ll", "simplifycfg") == (0, 1)
    assert "define float @main(float %x)" in Path("a.ll").read_text()


def test_options_of_a_pass_stay_in_the_run_line(extract):
    extract("-p", "dxil-cond-mem2reg", "-o", "a.ll", write("a.hlsl", shaders.BRANCH))
    assert "-hlsl-passes-resume -dxil-cond-mem2reg,NoOpt=0 -hlsl-passes-pause" in lines_of("a.ll", "; RUN")[0]
    _, output = extract("-p", "loop-unroll,StructurizeLoopExits=0", "--checks", "none", "-o", "a.ll", "a.hlsl")
    assert lines_of("a.ll", "; Made by")[0].startswith("; Made by: dxil-extract -p loop-unroll -n 2 "), output


def test_alias_analyses_stay_for_the_pass_that_needs_them(extract, verdicts):
    extract("-p", "gvn", "-o", "a.ll", write("a.hlsl", shaders.ALIASING))
    assert "-targetlibinfo -tbaa -scoped-noalias -basicaa -gvn " in lines_of("a.ll", "; RUN")[0]
    assert verdicts("a.ll", "gvn") == verdicts("a.ll", "basicaa") == (0, 1)
    extract("-p", "hlsl-dxilfinalize", "-o", "a.ll", "a.hlsl")
    assert "basicaa" not in lines_of("a.ll", "; RUN")[0]


EXACT = {
    "no-resources": (shaders.PLAIN, "dxilgen", "-T ps_6_0"),
    "no-optimization": (shaders.BRANCH, "scalarizer", "-T ps_6_0 -Od"),
    "16-bit-types": (shaders.HALVES, "scalarizer", "-T cs_6_2 -enable-16bit-types"),
    "all-resources-bound": (shaders.BRANCH, "scalarizer", "-T ps_6_0 -all-resources-bound"),
    "alias-flag-beside-others": (shaders.HALVES, "scalarizer", "-T cs_6_7 -Od"),
    "resources-may-alias": (shaders.HALVES, "scalarizer", "-T cs_6_7 -Od -res-may-alias"),
    "subobjects": (shaders.SUBOBJECTS, "hlsl-dxilfinalize", "-T lib_6_3"),
    "debug-information": (shaders.BRANCH, "dxilgen", "-T ps_6_0 -Zi"),
    "root-signature": ('[RootSignature("CBV(b0)")] float main() : SV_Target { return 1; }', "dxilgen", "-T ps_6_0"),
}


@pytest.mark.parametrize(("source", "pass_name", "options"), EXACT.values(), ids=EXACT)
def test_the_resume_is_exact(extract, verdicts, source, pass_name, options):
    _, output = extract("-p", pass_name, "-o", "a.ll", write("a.hlsl", source), "--", *options.split())
    assert "the resume is exact" in output
    assert verdicts("a.ll", pass_name) == (0, 1)


@pytest.mark.parametrize(
    ("source", "loser"),
    [(shaders.WAVE_SIZE, "dxc -fcgl"), (shaders.SUBOBJECTS, "the pause")],
    ids=["wave-size", "subobjects"],
)
def test_an_inexact_resume_is_reported_and_recorded(extract, verdicts, source, loser):
    exit_code, output = extract("-p", "dxilgen", "-o", "a.ll", write("a.hlsl", source))
    assert exit_code == 0
    assert "warning: a.hlsl: resuming does not give the DXIL of a straight compile" in output
    assert "is exact" not in output
    assert f"{loser} loses" in lines_of("a.ll", "; Note: ")[0]
    assert verdicts("a.ll", "dxilgen") == (0, 1)


def test_whole_functions_are_checked_on_request(extract, verdicts):
    extract("-p", "dce", "-o", "few.ll", write("a.hlsl", shaders.BRANCH))
    extract("-p", "dce", "--checks", "functions", "-o", "all.ll", "a.hlsl")
    assert not any("dx.hl.op" in line for line in lines_of("few.ll", "; CHECK"))
    assert any("dx.hl.op" in line for line in lines_of("all.ll", "; CHECK"))
    assert verdicts("all.ll", "dce") == (0, 1)


def test_a_pass_that_changes_nothing_names_the_invocations_that_do(extract):
    exit_code, output = extract("-p", "simplifycfg", "-n", "7", "-o", "a.ll", write("a.hlsl", shaders.BRANCH))
    assert (exit_code, os.path.exists("a.ll")) == (1, False)
    assert "simplifycfg changes nothing here" in output
    named = re.findall(r"^  (-p simplifycfg.*)", output, re.MULTILINE)
    assert named
    assert all(extract(*each.split(), "-o", "a.ll", "a.hlsl")[0] == 0 for each in named)
    assert "  -p dxilgen\n" in extract("-p", "loop-deletion", "-o", "a.ll", "a.hlsl")[1]


def test_a_failing_pass_shows_the_diagnostic_and_can_still_be_extracted(extract):
    exit_code, output = extract("-p", "dxil-loop-unroll", "-o", "a.ll", write("a.hlsl", shaders.ENDLESS_UNROLL))
    assert (exit_code, "Could not unroll loop" in output, os.path.exists("a.ll")) == (1, True, False)
    exit_code, output = extract("-p", "dxil-loop-unroll", "--checks", "none", "-o", "a.ll", "a.hlsl")
    assert (exit_code, "a straight compile fails" in output, lines_of("a.ll", "; CHECK")) == (0, True, [])


REFUSED = {
    "syntax-error": (
        "float main() : SV_Target { return nope; }",
        "-p dxilgen -- -T ps_6_0",
        "a.hlsl:1:35: error: use of",
    ),
    "misspelt-pass": (shaders.PLAIN, "-p dxilgne", "Did you mean dxilgen"),
    "pass-absent-at-Od": (shaders.PLAIN, "-p gvn -- -T ps_6_0 -Od", "It has: always-inline, barrier"),
    "past-the-last": (shaders.PLAIN, "-p globaldce -n 4", "\n  -p globaldce -n 3 "),
    "before-the-first": (shaders.PLAIN, "-p dxilgen -n 0", "there is no invocation 0"),
    "not-a-prepass": (shaders.PLAIN, "-p dxilgen --prepass", "no invocation 1 of the prepass"),
    "no-run-line": ("float main() : SV_Target { return 1; }", "-p dxilgen", "no RUN line compiles it"),
    "no-profile": (shaders.PLAIN, "-p dxilgen -- -Od", "name no profile"),
    "unknown-option": (shaders.PLAIN, "-p dxilgen -- -T ps_6_0 -nonsense", "dxc does not know '-nonsense'"),
    "spirv": (shaders.PLAIN, "-p dxilgen -- -T ps_6_0 -spirv", "nothing to pause"),
    "open-quote": ('\n// RUN: %dxc -T ps_6_0 "-DA', "-p dxilgen", "a.hlsl:2: the RUN line does not parse"),
    "substitution": ("// RUN: %dxc -T ps_6_0 %{flags} %s", "-p dxilgen", "a.hlsl:1: only lit can expand '%{flags}'"),
    "precise": (
        "float main(float x : X) : SV_Target { precise float y = x * x; return y; }",
        "-p dxilgen -- -T ps_6_0",
        "`precise`",
    ),
    "no-tool-folder": (shaders.PLAIN, "-p dxilgen -t missing", "missing: the tool folder is not a directory"),
    "no-tools": (shaders.PLAIN, "-p dxilgen -t .", "has no executable 'dxc'"),
    "no-output-folder": (shaders.PLAIN, "-p dxilgen -o missing/a.ll", "a.ll: cannot be written: No such file"),
    "output-is-a-folder": (shaders.PLAIN, "-p dxilgen --force -o .", "not a regular file"),
    "output-is-the-shader": (shaders.PLAIN, "-p dxilgen --force -o a.hlsl", "the shader itself"),
}


@pytest.mark.parametrize(("source", "words", "cause"), REFUSED.values(), ids=REFUSED)
def test_bad_input_names_its_cause_and_writes_nothing(extract, source, words, cause):
    exit_code, output = extract("-o", "a.ll", write("a.hlsl", source), *words.split())
    assert cause in output
    assert (exit_code, os.listdir(), Path("a.hlsl").read_text()) == (1, ["a.hlsl"], source)


def test_a_shader_in_utf16_is_told_so(extract):
    exit_code, output = extract("--list", write("a.hlsl", shaders.PLAIN.encode("utf-16")))
    assert (exit_code, "saved as UTF-16" in output) == (1, True)


def test_a_missing_shader_is_named(extract):
    assert extract("--list", "a.hlsl") == (
        1,
        "dxil-extract: error: a.hlsl: cannot be read: No such file or directory\n",
    )


RUN_LINES = {
    "joined-and-slashed": ("// RUN: %dxc /Tps_6_0 -DA=1 /Od %s 2>&1 | FileCheck -DB=2 %s", "-T ps_6_0 -D A=1 -Od"),
    "continued": ("// RUN: %dxc -T ps_6_0 \\\n// RUN:   -O1 %s", "-T ps_6_0 -O1"),
    "first-for-dxil": ("// RUN: rm -f %t\n// RUN: %dxc -spirv -T ps_6_1 %s\n// RUN: %dxc -T ps_6_2 %s", "-T ps_6_2"),
    "outputs-dropped": ("// RUN: %dxc -T ps_6_0 -fcgl -Zi -Qembed_debug -Fo %t.dxo -Fc %t %s > %t.txt", "-T ps_6_0"),
    "own-folder": ("// RUN: %dxc -T ps_6_0 -I %S/inc %s && echo", "-T ps_6_0 -I inc"),
    "quoted": ("// RUN: %dxc -T ps_6_0 '-DA=1 | 2' %s", "-T ps_6_0 -D 'A=1 | 2'"),
    "harness-escapes": (r"// RUN: %dxc -T ps_6_0 -DA=\01?a;b %s | FileCheck %s", r"-T ps_6_0 -D 'A=\01?a;b'"),
    "old-profile": ("// RUN: %dxc -T ps_5_1 %s", "-T ps_6_0"),
}


@pytest.mark.parametrize(("run_lines", "options"), RUN_LINES.values(), ids=RUN_LINES)
def test_options_come_from_the_run_line(extract, run_lines, options):
    write("a.hlsl", run_lines + "\nfloat main() : SV_Target { return 1; }")
    _, output = extract("-p", "dxilgen", "-o", "a.ll", "a.hlsl")
    assert lines_of("a.ll", "; Made by") == [f"; Made by: dxil-extract -p dxilgen a.hlsl -- {options}"], output
    assert "!dbg" not in Path("a.ll").read_text()


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "trailing-spaces": lambda text: text.replace("\n", "  \n"),
    "no-final-newline": str.rstrip,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_shader_as_people_save_it_gives_the_same_test(extract, save):
    extract("-p", "dxilgen", "-o", "clean.ll", write("a.hlsl", shaders.PLAIN))
    extract("-p", "dxilgen", "-o", "saved.ll", write("a.hlsl", save(shaders.PLAIN)))
    assert Path("saved.ll").read_bytes() == Path("clean.ll").read_bytes()


@pytest.mark.parametrize("name", ['it\'s "é" RUN: END.hlsl', "./-dash.hlsl"])
def test_an_odd_file_name_is_recorded_so_that_it_can_be_read_back(extract, verdicts, name):
    assert extract("-p", "dxilgen", "-o", "a.ll", write(name, shaders.PLAIN))[0] == 0
    first = Path("a.ll").read_text()
    assert first.count("RUN:") == 1
    assert (extract("--refresh", "a.ll")[0], Path("a.ll").read_text()) == (0, first)
    assert verdicts("a.ll", "dxilgen") == (0, 1)


@pytest.mark.parametrize("debug_info", [[], ["--debug-info"]])
@pytest.mark.windows
def test_no_path_of_the_machine_is_written(extract, tmp_path, monkeypatch, debug_info):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # Nothing below it is taken for one project.
    write("private/headers/gain.h", "float twice(float x) { return x * 2; }")
    shader = write(
        tmp_path / "secret/a.hlsl", '#include "gain.h"\nfloat main(float x : X) : SV_Target { return twice(x); }'
    )
    os.mkdir("out")
    options = ["-T", "ps_6_0", "-I", tmp_path / "private/headers"]
    _, output = extract("-p", "dxilgen", *debug_info, "-o", "out/a.ll", shader, "--", *options)
    text = Path("out/a.ll").read_text()
    assert not re.search("private[^)]|secret|" + re.escape(tmp_path.name), text)
    assert ("!dbg" in text) == bool(debug_info)
    assert "the resume is exact" in output
    assert "give the shader's path" in extract("--refresh", "out/a.ll")[1]
    assert (extract("--refresh", "out/a.ll", *debug_info, shader, "--", *options)[0], Path("out/a.ll").read_text()) == (
        0,
        text,
    )


def test_text_of_the_shader_is_never_a_directive(extract, verdicts):
    source = """// RUN: false
        // REQUIRES: nothing XFAIL: * COM: CHECK-NEXT: {{ [[ CHECK_NOT: END.
        namespace CHECK { struct RUN { float2 a; }; }
        namespace RUN { struct S { float2 a; }; }
        StructuredBuffer<CHECK::RUN> one;
        StructuredBuffer<RUN::S> other;
        float2 main() : SV_Target { float2 END = one[0].a; return END * other[0].a; }"""
    options = ["-T", "ps_6_0", "-Zi", "-DA=CHECK: RUN: END."]
    _, output = extract("-p", "dxilgen", "-o", "a.ll", write("a.hlsl", source), "--", *options)
    assert "the resume is exact" in output
    text = re.sub(r"^; (RUN|CHECK[-A-Z]*):", "", Path("a.ll").read_text(), flags=re.MULTILINE)
    assert re.findall(r"(?:RUN|REQUIRES|XFAIL|COM|CHECK[-_A-Z]*):|END\.", text) == []
    assert verdicts("a.ll", "dxilgen") == (0, 1)


def test_the_test_is_the_same_on_every_run(extract):
    write("a.hlsl", shaders.LIBRARY)
    tests = set()
    for _ in range(6):
        assert extract("-p", "dxilgen", "-o", "a.ll", "a.hlsl")[0] == 0
        tests.add(Path("a.ll").read_bytes())
    assert len(tests) == 1


@pytest.mark.windows
def test_refresh_follows_the_shader_from_any_folder(extract):
    write("src/inc/op.h", "#define OP saturate")
    write("src/a.hlsl", '#include "op.h"\nfloat main(float x : X) : SV_Target { return OP(x); }')
    os.mkdir("tests")
    extract("-p", "dxilgen", "--checks", "functions", "-o", "tests/a.ll", "src/a.hlsl", "--", "-Tps_6_0", "-Isrc/inc")
    made_by = ["; Made by: dxil-extract -p dxilgen --checks functions ../src/a.hlsl -- -T ps_6_0 -I ../src/inc"]
    assert lines_of("tests/a.ll", "; Made by") == made_by
    write("tests/a.ll", Path("tests/a.ll").read_bytes().replace(b"\n", b"\r\n"))
    write("src/inc/op.h", "#define OP cos")
    assert extract("--refresh", "tests/a.ll")[0] == 0
    data = Path("tests/a.ll").read_bytes()
    assert (b"unary.f32(i32 12," in data, data.count(b"\n")) == (True, data.count(b"\r\n"))
    assert lines_of("tests/a.ll", "; Made by") == made_by


def test_work_done_by_hand_is_overwritten_only_by_force(extract):
    words = ["-p", "dxilgen", "-o", "a.ll", write("a.hlsl", shaders.PLAIN)]
    extract(*words)
    extracted = Path("a.ll").read_text()
    for text, cause in [(extracted + "; CHECK: more\n", "edited by hand"), ("; mine\n", "not made by dxil-extract")]:
        write("a.ll", text)
        exit_code, output = extract(*words)
        assert (exit_code, cause in output, Path("a.ll").read_text()) == (1, True, text)
        assert (extract("--refresh", "a.ll")[0], Path("a.ll").read_text()) == (1, text)
        assert (extract("--force", *words)[0], Path("a.ll").read_text()) == (0, extracted)


TOOL = """#!{python}
import os, sys
from pytest_dxil.dxc.child import run_job
from pytest_dxil.dxc.commands.run import Invocation, serve
request = Invocation(os.path.basename(sys.argv[0]), tuple(sys.argv))
(exit_code, stdout, stderr), _ = run_job({library!r}, os.getcwd(), serve, (request,))
sys.stdout.buffer.write(stdout)
sys.stderr.buffer.write(stderr)
sys.exit(exit_code)
"""


def test_executables_give_the_same_test_as_the_library(extract, library_session, tmp_path, monkeypatch):
    for name in ("dxc", "dxopt"):
        os.chmod(
            write(f"my tools/{name}", TOOL.format(python=sys.executable, library=library_session.choice.path)), 0o755
        )
    os.mkdir("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    extract("-p", "dxilgen", "-o", "library.ll", write("a.hlsl", shaders.BRANCH))
    assert "the resume is exact" in extract("-t", "my tools", "-p", "dxilgen", "-o", "tools.ll", "a.hlsl")[1]
    assert Path("tools.ll").read_bytes() == Path("library.ll").read_bytes()
    exit_code, output = extract("-t", "my tools", "--list", write("b.hlsl", shaders.PLAIN + "oops"))
    assert (exit_code, "b.hlsl:4:1: error" in output, os.listdir("scratch")) == (1, True, [])
