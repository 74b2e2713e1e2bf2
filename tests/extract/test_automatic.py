import shutil
from pathlib import Path

import extraction_shaders as shaders
import pytest

from pytest_dxil.extract import automatic, record

FORMAT_1 = Path(__file__).with_name("stored")
"""Frozen: a shader, and the test that the first release extracted from it."""
TWO_PASSES = shaders.PLAIN + "// EXTRACT: dxilgen\n// EXTRACT: hlsl-passes-nopause\n"


@pytest.fixture
def project(pytester):
    pytester.makeini("[pytest]\ndxc_extract_paths = auto\naddopts = -p no:randomly")
    (pytester.mkdir("auto") / "a.hlsl").write_text(TWO_PASSES)
    return pytester


def restamp(path, old, new):
    """Make a test look as if another compiler had written it."""
    data = path.read_bytes()
    assert old in data
    path.write_bytes(record.TestFile.parse(data.replace(old, new), path).to_bytes())
    return path.read_bytes()


def test_each_directive_in_the_named_folders_is_one_more_item(project):
    (project.mkdir("other") / "b.hlsl").write_text(TWO_PASSES)
    (project.path / "auto" / "c.hlsl").write_bytes(
        b"\xef\xbb\xbf// EXTRACT: dce -n 2 \r\n\t//EXTRACT:\tsimplifycfg --prepass -- -T ps_6_0"
    )
    assert [line for line in project.runpytest_subprocess("--collect-only", "-q").outlines if ".hlsl" in line] == [
        "auto/a.hlsl",
        "auto/a.hlsl::extract[dxilgen]",
        "auto/a.hlsl::extract[hlsl-passes-nopause]",
        "auto/c.hlsl::extract[dce.2]",
        "auto/c.hlsl::extract[simplifycfg.prepass]",
        "other/b.hlsl",
    ]


def test_a_test_is_missing_then_written_then_stale_then_refreshed(project):
    test = project.path / "auto" / "a.dxilgen.ll"
    result = project.runpytest_subprocess("auto/a.hlsl::extract[dxilgen]")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*a.dxilgen.ll: the extracted test is missing*", "+; RUN: %dxopt*-dxilgen*"])
    project.runpytest_subprocess("--lit-update-diff").assert_outcomes(passed=1, failed=2)
    assert not test.exists()

    project.runpytest_subprocess("--lit-update").assert_outcomes(passed=3)
    project.runpytest_subprocess().assert_outcomes(passed=5)

    (project.path / "auto" / "a.hlsl").write_text(TWO_PASSES.replace("saturate", "cos"))
    result = project.runpytest_subprocess("-k", "dxilgen")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*the extracted test is stale*", "-; CHECK*(i32 7,*", "+; CHECK*(i32 12,*"])
    project.runpytest_subprocess("--lit-update").assert_outcomes(passed=5)
    assert "(i32 12," in test.read_text()


def test_another_build_of_the_compiler_is_not_stale(project):
    project.runpytest_subprocess("--lit-update")
    test = project.path / "auto" / "a.dxilgen.ll"
    stored = restamp(test, b"dxc(private) 1.8", b"dxc(private) 1.9")
    project.runpytest_subprocess("--lit-update").assert_outcomes(passed=5)
    assert test.read_bytes() == stored


def test_a_test_from_another_release_of_the_compiler_is_not_compared(project):
    project.runpytest_subprocess("--lit-update")
    test = project.path / "auto" / "a.dxilgen.ll"
    restamp(test, b"dxc(private) 1.8", b"dxc(private) 1.7")
    restamp(test, b"\ndefine ", b"\n@older = external global i32\ndefine ")
    result = project.runpytest_subprocess("-rs", "auto/a.hlsl::extract[dxilgen]")
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(["*a.dxilgen.ll was extracted with DXC 1.7.0, and this is 1.8.0: --lit-update*"])


def test_stored_checks_stay_though_we_now_write_better_ones(compiler, tmp_path):
    [directive] = automatic.directives_of(shutil.copy(FORMAT_1 / "shared.hlsl.txt", tmp_path / "shared.hlsl"))
    stored = (FORMAT_1 / "shared.gvn.ll.txt").read_bytes()
    assert record.is_same_test(stored, directive.extract(compiler, stored, for_harness=False))
    assert not record.is_same_test(stored, directive.extract(compiler, for_harness=False))


def test_an_edited_test_is_not_overwritten(project):
    project.runpytest_subprocess("--lit-update")
    test = project.path / "auto" / "a.dxilgen.ll"
    test.write_bytes(edited := test.read_bytes() + b"; Mine.\n")
    result = project.runpytest_subprocess("--lit-update")
    result.assert_outcomes(passed=4, failed=1)
    result.stdout.fnmatch_lines(["*a.dxilgen.ll: this file was edited by hand*"])
    assert test.read_bytes() == edited


@pytest.mark.parametrize("words", [["-n2"], ["-o", "dxc_extract_paths=", "auto/a.dxilgen.ll"]], ids=["both", "alone"])
def test_update_mends_a_failing_extracted_test(project, words):
    project.runpytest_subprocess("--lit-update")
    test = project.path / "auto" / "a.dxilgen.ll"
    right = test.read_bytes()
    restamp(test, b"unary.f32(i32 7,", b"unary.f32(i32 8,")
    assert project.runpytest_subprocess("--lit-update", *words).ret == 0
    assert test.read_bytes() == right


def test_update_never_drops_a_check_not_while_the_ir_is_the_same(project):
    project.runpytest_subprocess("--lit-update")
    test = project.path / "auto" / "a.dxilgen.ll"
    stored = restamp(test, b"; CHECK: {{^}}}", b"; CHECK-NOT: ret\n; CHECK: {{^}}}")
    result = project.runpytest_subprocess("--lit-update")
    result.assert_outcomes(passed=3, failed=2)
    result.stdout.fnmatch_lines(["*an update would drop `CHECK-NOT: ret`*"])
    assert test.read_bytes() == stored


def test_a_bad_directive_fails_its_own_item_with_its_line(project):
    lines = ["", "dxilgne", "gvn", "dce dse", "dce -n two", "dce '", "dxilgen", "dxilgen"]
    (project.path / "auto" / "a.hlsl").write_text(shaders.PLAIN + "".join(f"// EXTRACT: {each}\n" for each in lines))
    result = project.runpytest_subprocess("--lit-update")
    result.assert_outcomes(passed=2, failed=7)
    result.stdout.fnmatch_lines(
        [
            "*a.hlsl:4: EXTRACT: must be followed by the name of a pass*",
            "*a.hlsl:5: *Did you mean dxilgen*",
            "*a.hlsl:6: gvn changes nothing here*",
            "*a.hlsl:7: 'dse' is not a DXC option*",
            "*a.hlsl:8: *invalid int value: 'two'",
            "*a.hlsl:9: the directive does not parse*",
            "*a.hlsl:11: line 10 extracts this pass already",
        ]
    )
    assert "Traceback" not in result.stdout.str()


def test_an_inexact_resume_is_warned_about_when_its_test_is_written(project):
    (project.path / "auto" / "a.hlsl").write_text(shaders.WAVE_SIZE + "// EXTRACT: dxilgen\n")
    result = project.runpytest_subprocess("--lit-update")
    result.assert_outcomes(passed=2, warnings=1)
    result.stdout.fnmatch_lines(["*InexactResume: a.dxilgen.ll: resuming does not give the DXIL of a straight*"])
