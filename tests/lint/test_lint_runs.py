"""The lint as part of a run: its output, exit code, settings and the kinds of suite that it reads."""

import pytest
from ci_suites import CONFIG

GOOD = "; RUN: echo good | FileCheck %s\n; CHECK: good\n"
QUOTED = GOOD.replace("%s", "'%s'")
SUITE = {"lit.cfg.py": CONFIG, "a.test": GOOD + "; CHECK-NXT: foo\n", "sub dir/b.test": QUOTED + "; CHECK foo\n"}
SHADER = "float4 main() : SV_Target { return 1; }\n"


def test_a_finding_fails_the_run_but_not_the_test(lint):
    result = lint(SUITE)
    result.assert_outcomes(passed=2)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(
        [
            "a.test:3: misspelt-directive: FileCheck does not see CHECK-NXT:; did you mean CHECK-NEXT:?",
            "sub dir/b.test:3: missing-colon: CHECK has no colon, so FileCheck does not see it",
            "2 findings in 2 files read: 1 misspelt-directive, 1 missing-colon",
        ]
    )


def test_a_clean_suite_passes_and_each_test_runs_once(lint, pytester):
    result = lint({"lit.cfg.py": CONFIG, "a.test": "; RUN: echo ran >> %S/log\n" + GOOD})
    assert result.ret == 0
    result.stdout.fnmatch_lines(["no findings in 1 file read"])
    assert (pytester.path / "log").read_text() == "ran\n"


def test_workers_report_the_same(lint):
    result = lint({**SUITE, "c.c": "// RUN: false\n", "d.test": "; REQUIRES: nothing\n" + GOOD}, "-n2")
    rules = [finding.rpartition(" ")[2] for finding in result.findings]
    assert rules == ["misspelt-directive", "uncollected-file", "unknown-feature", "missing-colon"]
    assert result.ret == pytest.ExitCode.TESTS_FAILED


def test_the_ini_silences_rules_everywhere_or_in_places(lint):
    ini = (
        "[pytest]\nlit_lint_features = gpu-*\nlit_lint_ignore =\n  misspelt-directive\n  missing-colon sub?dir other\n"
    )
    more = {"c.test": GOOD + "; CHECK foo\n; XFAIL: gpu-old\n", "other/d.test": GOOD + "; CHECK foo\n"}
    assert lint({**SUITE, **more, "pytest.ini": ini}).findings == ["c.test:3: missing-colon"]


def test_an_unknown_rule_is_bad_usage(lint):
    result = lint(SUITE, "-olit_lint_ignore=missing-colons")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*lit_lint_ignore: the lint has no rule*did you mean missing-colon?"])


def test_collect_only_applies_the_text_rules_and_runs_nothing(lint, pytester):
    files = {**SUITE, "c.c": "// RUN: false\n", "d.test": "; RUN: echo ran > %S/log\n"}
    result = lint(files, "--collect-only")
    assert result.findings == [
        "a.test:3: misspelt-directive",
        "c.c:1: uncollected-file",
        "sub dir/b.test:3: missing-colon",
    ]
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert not (pytester.path / "log").exists()


def test_files_without_a_config(lint):
    files = {"a.ll": GOOD + "; check: foo\n", "b.c": "// RUN: false\n", "Inputs/c.c": "// RUN: false\n"}
    assert lint(files).findings == ["a.ll:3: wrong-case", "b.c:1: uncollected-file"]


def test_harness_tests_and_the_source_that_zi_embeds(lint):
    run = "// RUN: %dxc -T ps_6_0 -Zi %s | FileCheck %s\n"
    checks = "// CHECK: define void @main\n// CHECK: absent\n// CHECK: absent too\n// CHECK-COUNT-2: a\n"
    files = {
        "pytest.ini": "[pytest]\nhlsl_filecheck_paths = .\n",
        "a.hlsl": run + checks + "//RUN:%dxc\n" + SHADER,
        "b.hlsl": run + "// CHECK: float4 {{main}}()\n" + SHADER,
        "c.hlsl": "// CHECK: main\n" + SHADER,
    }
    result = lint(files)
    result.assert_outcomes(passed=3)
    assert result.findings == [
        "a.hlsl:3: self-match",
        "a.hlsl:4: self-match",
        "a.hlsl:5: ignored-directive",
        "a.hlsl:6: mistyped-run",
        "c.hlsl:1: no-filecheck",
    ]


def test_odd_files_give_no_traceback_and_no_control_characters(lint):
    files = {
        "lit.cfg.py": CONFIG,
        "binary.test": GOOD.encode() + bytes(range(256)) * 50,
        "escape.test": GOOD + "; CHECK \x1b[2J: a\n; REQUIRES: \x1b[2J\n",
        "long.test": GOOD + "; " + "A-" * 500_000 + "\n" + ";" * 500_000 + "\n" + " " * 500_000 + "\n",
        "long-run.test": "; RUN: true " + "%if " * 3 + "check " * 30_000 + "'\n",
        "unparsable.test": "; RUN: true \\\n",
        "utf16.test": GOOD.encode("utf-16"),
    }
    result = lint(files)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert "Traceback" not in result.stdout.str()
    assert "pytest_dxil/features/lint" not in result.stdout.str()
    assert "\x1b" not in result.stdout.str()
