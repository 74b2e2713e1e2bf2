import os

import pytest

STALE = "// <py::lines('R')>['new']</py>\n// R:BEGIN\nold\n// R:END\n"
FRESH = STALE.replace("\nold", "\nnew")


def write(pytester, files):
    for name, text in files.items():
        (pytester.path / name).parent.mkdir(parents=True, exist_ok=True)
        (pytester.path / name).write_text(text)


def test_the_fixture_and_the_argument(pytester):
    pytester.makepyfile("""
        import pytest

        def test_all(dxil_op, dxil_db):
            assert dxil_db.operation(dxil_op.opcode) is dxil_op

        @pytest.mark.dxil_ops("sin", 12, 4, where=lambda op: op.op_class == "unary")
        def test_some(dxil_op):
            assert dxil_op.name in ("Sin", "Cos")

        @pytest.mark.parametrize("n, dxil_op", [(1, "mine")])
        def test_own(n, dxil_op):
            assert dxil_op == "mine"
    """)
    result = pytester.runpytest_subprocess("-v", "--strict-markers")
    result.assert_outcomes(passed=258 + 2 + 1)
    assert "test_some[Cos]" in result.stdout.str()


@pytest.mark.parametrize(
    ("choice", "message"), [("'Sine'", "the nearest are Sin"), ("where=lambda op: False", "chooses no operation")]
)
def test_a_bad_choice_is_an_error(pytester, choice, message):
    pytester.makepyfile(f"import pytest\n@pytest.mark.dxil_ops({choice})\ndef test(dxil_op): ...")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(errors=1)
    assert message in result.stdout.str()


def test_the_ini_key_is_relative_to_its_file_and_the_option_wins(pytester, tree, monkeypatch):
    ini = f"[pytest]\ndxc_source = {os.path.relpath(tree, pytester.path)}"
    write(pytester, {"pytest.ini": ini, "sub/test_a.py": "def test(dxil_op): assert dxil_op.description"})
    monkeypatch.chdir("sub")
    pytester.runpytest_subprocess().assert_outcomes(passed=3)
    assert "is not the top of a DXC checkout" in pytester.runpytest_subprocess("--dxc-source=.").stdout.str()


@pytest.fixture
def project(pytester):
    files = {
        "pytest.ini": "[pytest]\ntestpaths = tests\ndxil_generated_files =\n  src/**/*.h\n  my notes.rst\n",
        "tests/test_a.py": "def test(): ...",
        "src/deep/stale.h": STALE,
        "src/plain.h": "int x;\n",
        "src/unnamed.cpp": STALE.replace("['new']", "1 / 0"),
        "my notes.rst": FRESH,
    }
    write(pytester, files)
    return pytester


def test_a_stale_file_fails_with_a_diff_until_it_is_updated(project):
    stale = project.path / "src/deep/stale.h"
    result = project.runpytest_subprocess()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["-old", "+new", "to update it: pytest --lit-update src/deep/stale.h"])
    project.runpytest_subprocess("--lit-update-diff").stdout.fnmatch_lines(["+++ *src/deep/stale.h", "-old", "+new"])
    assert stale.read_text() == STALE
    result = project.runpytest_subprocess("--lit-update", "src/deep/stale.h")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*updated*", "*src/deep/stale.h*"])
    assert stale.read_text() == FRESH
    project.runpytest_subprocess().assert_outcomes(passed=3)


SELECTIONS = {
    "other-tests": (["tests"], {"passed": 1}),
    "a-folder": (["src"], {"failed": 1}),
    "the-top": (["."], {"passed": 2, "failed": 1}),
    "a-node": (["my notes.rst::regions"], {"passed": 1}),
    "a-keyword": (["-k", "notes"], {"passed": 1, "deselected": 2}),
    "ignored": (["--ignore=src"], {"passed": 2}),
}


@pytest.mark.parametrize(("words", "outcomes"), SELECTIONS.values(), ids=SELECTIONS)
def test_files_are_selected_like_tests(project, words, outcomes):
    project.runpytest_subprocess(*words).assert_outcomes(**outcomes)


def test_an_entry_that_checks_nothing_fails(pytester):
    ini = "[pytest]\ndxil_generated_files =\n  gone.h\n  *.cpp\n  plain.h\n  open.h\n"
    write(pytester, {"pytest.ini": ini, "plain.h": "", "open.h": STALE.replace("R:END", "")})
    result = pytester.runpytest_subprocess("--lit-update")
    result.assert_outcomes(failed=4)
    for message in ["gone.h: dxil_generated_files names this", "it has no <py::lines", "open.h:2: this region has no"]:
        assert message in result.stdout.str()


SHADER = (
    "// RUN: %dxc -T ps_6_0 %s{} | FileCheck %s\n// CHECK: {}\nfloat main(float x : X) : SV_Target {{ return {}; }}\n"
)


@pytest.fixture
def shaders(pytester):
    files = {
        "pytest.ini": "[pytest]\nhlsl_filecheck_paths = .",
        "sin.hlsl": SHADER.format(" -Zi -Qembed_debug", "unary\n// call float @dx.op.unary.f32(i32 14,", "sin(x)"),
        "cos.hlsl": SHADER.format(" | %opt -S -gvn", "unary", "cos(x)"),
    }
    write(pytester, files)
    return pytester


def coverage_of(result):
    lines = result.stdout.lines
    start = next(index for index, line in enumerate(lines) if "DXIL coverage" in line)
    return lines[start + 1 : lines.index(next(line for line in lines if line.startswith("passes reached"))) + 1]


def test_coverage_is_the_same_with_workers(shaders):
    alone = coverage_of(shaders.runpytest_subprocess("--dxil-coverage", "-v"))
    assert "operations reached: LoadInput, StoreOutput, Cos, Sin" in alone
    assert "passes reached: gvn" in alone
    assert coverage_of(shaders.runpytest_subprocess("--dxil-coverage-html=out/page.html", "-v", "-n2")) == alone
    assert "<td>4 of 258</td>" in (shaders.path / "out/page.html").read_text(encoding="utf-8")


def test_coverage_refuses_a_bad_checkout_first_and_tells_of_a_lost_page(shaders):
    result = shaders.runpytest_subprocess("--dxil-coverage", "--dxc-source=absent")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "absent: no such folder" in result.stderr.str()
    result = shaders.runpytest_subprocess("--dxil-coverage-html=sin.hlsl/page.html")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "page.html: cannot write it" in result.stdout.str()


def test_a_failure_names_the_operations(shaders):
    write(shaders, {"sin.hlsl": SHADER.format("", "call float @dx.op.unary.f32(i32 12, float", "sin(x)")})
    output = shaders.runpytest_subprocess("sin.hlsl").stdout.str()
    assert "the CHECK wants opcode 12 (Cos), but the output has opcode 13 (Sin)" in output
