import pytest

from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.options import prefixes_named_in, read_options
from pytest_dxil.limits import LimitExceeded


def test_the_environment_and_response_files_count(tmp_path):
    (tmp_path / "more").write_text("-check-prefix C -DV=1 -DV=2 -D#N=3")
    env = {"FILECHECK_OPTS": "--enable-var-scope '--check-prefixes=A,B'"}
    options = read_options(["checks", "@more", "--strict-whitespace=0"], env=env, cwd=str(tmp_path))
    assert (options.check_file, options.prefixes, options.variables) == ("checks", ["A", "B", "C"], {"V": "1"})
    assert (options.enable_var_scope, options.strict_whitespace) == (True, False)


def test_dxc_does_not_read_the_environment():
    options = read_options(["checks"], env={"FILECHECK_OPTS": "--check-prefix=A"}, dialect="dxc")
    assert (options.prefixes, options.comments) == (["CHECK"], [])


def test_an_unknown_option_hides_no_other():
    options = read_options(["--new", "checks", "--match-full-lines"])
    assert (options.check_file, options.match_full_lines) == ("checks", True)
    assert b"Unknown command line argument '--new'" in options.refusal.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_response_file_as_people_save_it(port, reference, tmp_path, encoding):
    (tmp_path / "more").write_text("--check-prefix=A\r\n", encoding=encoding)
    assert port(b"A: a", b"a\n", "@more") == reference(b"A: a", b"a\n", "@more") == (0, b"")


def test_response_files_without_end(port, tmp_path):
    (tmp_path / "more").write_text("@more")
    with pytest.raises(LimitExceeded, match="more: response files name each other more than 20 deep"):
        port(b"CHECK: a", b"a\n", "@more")


def test_recheck_keeps_the_options_and_reads_no_file():
    options = read_options(["absent", "--input-file=absent", "-vv"], env={"FILECHECK_OPTS": "--match-full-lines"})
    assert driver.recheck(options, b"CHECK: a b", b"a b\n").stderr == b""
    assert [failure.line for failure in driver.recheck(options, b"\nCHECK: a", b"a b\n").failures] == [2]


def test_prefixes_in_a_run_line_as_written():
    assert prefixes_named_in("%if x %{ --check-prefixes=A,B-%os%} | FileCheck -check-prefix 'C'") == ["A", "B-%os", "C"]
