"""Files with RUN lines in a repository that has no lit config."""

import re

import pytest
from suites import run_pytest, write


def test_files_are_collected_by_suffix_and_run_lines(tmp_path):
    files = {
        "a.ll": "; RUN: echo hi | FileCheck %s\n; CHECK: hi",
        "deep/b.mlir": "// RUN: %python -c 'exit(1)'",
        "no-run-line.hlsl": "",
        "other.txt": "RUN: true",
        "Inputs/c.ll": "; RUN: false",
        "wide.test": "RUN: true\n".encode("utf-16"),
    }
    run = run_pytest(write(tmp_path, files))
    assert run.verdicts == {"a.ll": "PASS", "deep/b.mlir": "FAIL", "wide.test": "UNRESOLVED"}
    assert "wide.test:1: the file is saved as UTF-16" in run.output
    assert not (tmp_path / "Output").exists()


def test_the_ini_file_stands_in_for_a_config(tmp_path):
    ini = """
        [pytest]
        lit_suffixes = .py .txt
        lit_features = fast
        lit_substitutions =
            %say = echo
            %say_twice = echo a=b a=b
    """
    tests = {
        "test_a.py": "# REQUIRES: fast\n# RUN: %say_twice | grep 'a=b a=b'\n1/0",
        "test-b.txt": "RUN: %say\n>>> 1\n2",
    }
    run = run_pytest(write(tmp_path, {"pytest.ini": ini, **tests, "c.ll": "RUN: false"}))
    assert run.verdicts == {"test_a.py": "PASS", "test-b.txt": "PASS"}


def test_what_a_test_writes_is_not_collected(tmp_path):
    root = write(tmp_path, {"a.ll": "; RUN: cp %s %t.ll"})
    assert run_pytest(root).verdicts == run_pytest(root).verdicts == {"a.ll": "PASS"}


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_the_header_names_the_dxc_library(tmp_path, workers):
    shader = "// RUN: %dxc -T cs_6_0 %s | FileCheck %s\n// CHECK: define void @main\n[numthreads(1,1,1)] void main() {}"
    run = run_pytest(write(tmp_path, {"a.hlsl": shader}), workers)
    assert run.verdicts == {"a.hlsl": "PASS"}
    assert run.output.count("\nDXC library: ") == 1


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("-olit_substitutions=%a", "lit_substitutions: '%a' is not `%name = text`"),
        ("--lit-timeout=-1", "'-1' is not a number of seconds"),
        ("--lit-site-config=absent", "absent: there is no lit site config here"),
        ("-olit_filecheck_dialect=x", "must be 'llvm' or 'dxc'"),
    ],
)
def test_bad_settings_name_the_cause(tmp_path, argument, message):
    run = run_pytest(write(tmp_path, {"sub/a.ll": "; RUN: echo a | FileCheck %s\n; CHECK: a"}), argument)
    assert run.exit_code != 0
    assert message in run.output
    assert not re.search(r"\.py:\d", run.output)
