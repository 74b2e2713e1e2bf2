"""Runs tests in the dialect of DXC's C++ harness on the real library."""

import signal
import time

import pytest
from served_dxc import build_dxc, place_library
from suites import run_pytest, write

from pytest_dxil.dxc.locate import choose
from pytest_dxil.dxc.session import Session
from pytest_dxil.run.suite.harness.runner import run_file
from pytest_dxil.transcript import Verdict

PASS, FAIL, SKIP = Verdict.PASS, Verdict.FAIL, Verdict.UNSUPPORTED
PS = "%dxc -T ps_6_0 -E main %s"
BROKEN = f"{PS} -DBROKEN"
NEWER = "%dxc -T ps_6_9 -E main %s"
SHADER = """
// CHECK: @dx.op.storeOutput.f32
// ERROR: use of undeclared identifier 'nothing'
// WARN: implicit truncation
// ABSENT: no such text
// CLEAN-NOT: error
// DEFINED: @dx.op.[[OP]].f32
// UNKNOWN: Unknown argument: '-bogus'
// OPTION: Cannot specify /Zpr and /Zpc together
// NAMES: !"scale"
// AST: FunctionDecl {{.*}} main
// PARTS: Part count:
// PARTS: - DXIL ({{[0-9]+}} bytes)
// REFLECT: D3D12_SHADER_VARIABLE_DESC: Name: scale
// RDAT: UnmangledName: "main"
// RDAT: ID3D12LibraryReflection:
// REWRITTEN-NOT: spare
// REWRITTEN: float main(
float scale;
float spare;
[shader("pixel")] float main(float2 a : A) : SV_Target {
#ifdef BROKEN
  return nothing;
#endif
  return a * scale;
}
"""


def check(prefix):
    return f"FileCheck %s -check-prefix={prefix}"


CASES = {
    "match": ([f"{PS} | FileCheck %s"], PASS),
    "mismatch": ([f"{PS} | {check('ABSENT')}"], FAIL),
    "no-run-line": ([], PASS),
    "names-ignore-case": (["%DXC -T ps_6_0 -E main %s | %filecheck %s"], PASS),
    "failed-compile-alone": ([BROKEN], FAIL),
    "filecheck-reads-the-errors-of-a-failure": ([f"{BROKEN} | {check('ERROR')}"], PASS),
    "filecheck-reads-no-warning-of-a-success": ([f"{PS} | {check('WARN')}"], FAIL),
    "stderr-on-request": ([f"{PS} | {check('WARN')} -input-file=stderr"], PASS),
    "stderr-may-be-empty": ([f"{PS} -Vd -no-warnings | {check('CLEAN')} -input-file=stderr"], PASS),
    "redirection-does-nothing": ([f"{PS} 2>&1 | {check('WARN')}"], FAIL),
    "failure-stops-at-another-stage": ([f"{BROKEN} | tee | {check('ERROR')}"], FAIL),
    "tee": ([f"{PS} | tee | FileCheck %s"], PASS),
    "xfail-of-a-failure": ([f"{PS} | {check('ABSENT')} | XFail"], PASS),
    "xfail-of-a-success": ([f"{PS} | FileCheck %s | XFail"], FAIL),
    "empty-and-unused-prefixes": ([f"{PS} | FileCheck %s -check-prefixes=CHECK,,SPARE"], PASS),
    "every-prefix-counts": ([f"{PS} | FileCheck %s -check-prefixes=CHECK,ABSENT"], FAIL),
    "variable": ([f"{PS} | {check('DEFINED')} -DOP=storeOutput"], PASS),
    "other-variable": ([f"{PS} | {check('DEFINED')} -DOP=sample"], FAIL),
    "unknown-option-is-output": ([f"{PS} -bogus | {check('UNKNOWN')}"], PASS),
    "driver-option-is-dropped": ([f"{PS} -nologo -Fc x | FileCheck %s"], PASS),
    "reflection-stays-in-the-module": ([f"{PS} | {check('NAMES')}"], PASS),
    "unless-it-is-stripped": ([f"{PS} -Qstrip_reflect | {check('NAMES')}"], FAIL),
    "ast": ([f"{PS} -ast-dump | {check('AST')}"], PASS),
    "optimizer": ([f"{PS} | %opt -S -dce | FileCheck %s"], PASS),
    "parts": ([f"{PS} | %listparts | {check('PARTS')}"], PASS),
    "reflection": ([f"{PS} | %D3DReflect %s | {check('REFLECT')}"], PASS),
    "runtime-data": ([f"%dxc -T lib_6_3 %s | %D3DReflect %s | {check('RDAT')}"], PASS),
    "rewriter": ([f"%dxr -E main -remove-unused-globals %s | {check('REWRITTEN')}"], PASS),
    "link-from-memory": (["%dxc -T lib_6_3 -Fo lib %s", "%dxl -T ps_6_3 -E main lib %s | FileCheck %s"], PASS),
    "version-that-we-have": ([f"%dxilver 1.8 | {PS} | {check('ABSENT')}"], FAIL),
    "newer-version": ([f"%dxilver 1.9 | {PS} | {check('ABSENT')}"], SKIP),
    "newer-profile": ([f"{NEWER} -ast-dump | {check('ABSENT')}"], SKIP),
    "newer-profile-to-link": (["%dxl -T ps_6_9 -E main lib %s"], SKIP),
    "offline-profile-is-not-newer": (["%dxc -T lib_6_x %s"], PASS),
    "some-lines-are-newer": ([NEWER, PS], PASS),
    "a-newer-line-hides-no-failure": ([NEWER, BROKEN], FAIL),
    "options-are-checked-before-versions": ([f"{NEWER} -Zpr -Zpc | {check('OPTION')}"], PASS),
    "validator-version-past-the-compiler": ([f"{PS} -validator-version 1.99"], FAIL),
    "same-files": (["fc %t.hlsl %b.hlsl"], PASS),
    "missing-file": (["fc %t.hlsl %t.txt"], FAIL),
}


@pytest.fixture(scope="module")
def session():
    session = Session(choose(None))
    yield session
    session.close()


@pytest.fixture
def run(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*lines, body=SHADER, deadline=None, encode=str.encode, name="case.hlsl", using=session):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encode("".join(f"// RUN: {line}\n" for line in lines) + body))
        return run_file(str(path), using, deadline)

    return run


@pytest.mark.parametrize(("lines", "verdict"), CASES.values(), ids=CASES)
def test_verdict(run, lines, verdict):
    transcript = run(*lines)
    assert (transcript.verdict, transcript.error) == (verdict, None)


FAULTS = {
    "unknown-command": (f"%dxcc %s | {check('CLEAN')}", "did you mean `%dxc`"),
    "no-test-file": ("%dxc -T ps_6_0", "%dxc: it needs %s"),
    "no-profile": (f"%dxc %s | {check('CLEAN')}", "no -T"),
    "filecheck-first": ("FileCheck %s", "must follow another command"),
    "filecheck-option": (f"{PS} | FileCheck %s --check-prefix=CHECK", "not `--check-prefix=CHECK`"),
    "version": ("%dxilver 1", "such as 1.6"),
    "unknown-pass-is-beyond-xfail": (f"{PS} | %opt -no-such-pass | XFail", "there is no pass 'no-such-pass'"),
    "missing-library-to-link": ("%dxl -T ps_6_0 -E main gone %s", "`gone` is neither"),
    "spacing": (f"{PS} |FileCheck %s", "one space"),
    "long-line": (f"{PS} -D{'X' * 251} | FileCheck %s", "first 300 bytes"),
}


@pytest.mark.parametrize(("line", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_line_is_named(run, line, cause):
    transcript = run("%dxilver 1.0", line)
    assert transcript.verdict is FAIL
    assert (transcript.error.path, transcript.error.line) == (transcript.path, 2)
    assert cause in transcript.error.cause


def test_the_transcript_ends_at_the_failing_line(run):
    transcript = run(PS, f"{PS} | {check('ABSENT')}", PS)
    assert [(line.line, line.exit_code) for line in transcript.lines] == [(1, 0), (2, 1)]
    compiler, checker = transcript.lines[-1].steps
    assert compiler.argv == ("dxc", "-T", "ps_6_0", "-E", "main", transcript.path)
    assert b"define void @main" in compiler.stdout
    assert checker.check.input == compiler.stdout
    assert checker.check.failures[0].directive == "ABSENT"


def test_a_skip_says_what_is_lacking(run):
    assert run(NEWER, NEWER).reason == "needs DXIL 1.9, but the compiler is 1.8"


def test_outputs_reach_neither_the_disk_nor_the_next_test(run, tmp_path):
    assert run("%dxc -T lib_6_3 -Fo lib %s").verdict is PASS
    assert [path.name for path in tmp_path.iterdir()] == ["case.hlsl"]
    assert run("%dxl -T ps_6_3 -E main lib %s").verdict is FAIL


def test_includes_are_beside_the_test_and_search_paths_start_at_the_working_folder(run, tmp_path):
    (tmp_path / "sub" / "inc").mkdir(parents=True)
    (tmp_path / "sub" / "near.h").write_text('#include "far.h"\n')
    (tmp_path / "sub" / "inc" / "far.h").write_text(SHADER)
    arguments = {"body": '#include "near.h"\n', "name": "sub/case.hlsl"}
    assert run(f"{PS} -I sub/inc -Fo first", f"{PS} -I sub/inc", **arguments).verdict is PASS
    assert run(f"{PS} -I inc", **arguments).verdict is FAIL


def test_validation_errors_are_output_and_no_failure(run):
    module = (
        run(f"{PS} -Vd").steps[0].stdout.decode().replace("(i32 5, i32 0, i32 0, i8 0,", "(i32 5, i32 7, i32 0, i8 0,")
    )
    body = f"; CHECK: error: Constant values must be in-range\n{module}"
    assert (
        run("%dxv %s | FileCheck %s", body=body, encode=lambda text: text.replace("// ", "; ").encode()).verdict is PASS
    )


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "trailing-blanks": lambda text: text.replace("\n", " \t\n").encode(),
}


@pytest.mark.parametrize("encode", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(run, encode):
    name = 'it\'s a "tést".hlsl'
    assert run(f"{PS} | {check('ABSENT')} | XFail", f"{PS} | FileCheck %s", encode=encode, name=name).verdict is PASS
    assert run(f"{PS} | {check('ABSENT')}", encode=encode, name=name).verdict is FAIL


@pytest.mark.parametrize(
    ("encode", "cause"),
    [(lambda text: text.encode("utf-16"), "UTF-16"), (lambda text: text.replace("// ", "//\t").encode(), "no tab")],
)
def test_a_file_whose_run_lines_are_all_hidden_does_not_pass(run, encode, cause):
    transcript = run(PS, encode=encode)
    assert transcript.verdict is FAIL
    assert cause in transcript.error.cause


def test_a_crash_fails_one_test_even_before_xfail(run):
    transcript = run(f"{PS} | %opt -opt-fn-passes -globaldce | XFail")
    assert (transcript.verdict, transcript.steps[-1].exit_code) == (FAIL, -signal.SIGSEGV)
    assert run(PS).verdict is PASS


def test_a_timeout_fails_one_test(run):
    doubling = "".join(f"#define M{n + 1} M{n} M{n}\n" for n in range(40))
    transcript = run(PS, body=f"#define M0\n{doubling}M40", deadline=time.monotonic() + 0.3)
    assert transcript.verdict is Verdict.TIMEOUT
    assert run(PS).verdict is PASS


def test_a_missing_library_is_named(run, tmp_path):
    transcript = run(PS, using=Session(choose(str(tmp_path / "gone.so"))))
    assert transcript.verdict is FAIL
    assert "gone.so" in str(transcript.error)


def test_reflection_is_printed_by_the_builds_own_dxa(tmp_path):
    build_dxc(tmp_path / "bin/dxc")
    place_library(tmp_path / "lib")
    shader = "// RUN: %dxc -T ps_6_0 -E main %s | %D3DReflect %s | FileCheck %s\n// CHECK: {}\nvoid main() {{}}\n"
    files = {
        "pytest.ini": "[pytest]\nhlsl_filecheck_paths = tests\n",
        "tests/lit.cfg.py": f"config.substitutions.append(('%dxc', '{tmp_path}/bin/dxc'))\n",
        "tests/before.hlsl": shader.format("ID3D12ShaderReflection"),
        "tests/after.hlsl": shader.format("a new printer read DXBC"),
        "bin/dxa": '#!/bin/sh\necho a new printer read $(head -c4 "$2")\n',
    }
    (write(tmp_path, files) / "bin/dxa").chmod(0o755)
    assert run_pytest(tmp_path, "tests").verdicts == {"tests/before.hlsl": "FAIL", "tests/after.hlsl": "PASS"}
