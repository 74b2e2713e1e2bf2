import subprocess

import pytest
from references import llvm_tool, program

from pytest_dxil.filecheck import main


@pytest.mark.parametrize(("output", "code"), [(b"a\n", 0), (b"b\n", 1), (b"", 2)])
def test_command(tmp_path, output, code):
    (tmp_path / "checks").write_text("CHECK: a\n")
    done = subprocess.run([program("dxil-filecheck"), "checks"], input=output, cwd=tmp_path, capture_output=True)
    assert (done.returncode, bool(done.stderr)) == (code, bool(code))


def test_the_legend_begins_and_ends_as_llvms():
    ours, llvms = (
        subprocess.run([command, "-dump-input=help"], capture_output=True, check=True).stdout.splitlines()
        for command in (program("dxil-filecheck"), llvm_tool("FileCheck"))
    )
    assert (ours[0], ours[-1]) == (llvms[0], llvms[-1])


def test_main_returns_the_code_and_does_not_exit(tmp_path, capsys):
    (tmp_path / "checks").write_text("CHECK: a\n")
    (tmp_path / "input").write_text("b\n")
    assert main([str(tmp_path / "checks"), f"--input-file={tmp_path / 'input'}"]) == 1
    assert "checks:1:8: error: CHECK: expected string not found in input" in capsys.readouterr().err
    assert main(["--no-such-option"]) == 1


def test_fixture_takes_text_bytes_paths_and_options(filecheck, tmp_path):
    (tmp_path / "checks").write_text("A: é\n")
    filecheck("é", tmp_path / "checks", "--check-prefix=A")
    with pytest.raises(pytest.fail.Exception, match=r"checks:1:(4: error:)? A: expected string not found"):
        filecheck(b"\xff", tmp_path / "checks", "--check-prefix=A")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("one\ntwo", "CHECK: one\nCHECK-NEXT: three"), "<checks>:2:.* CHECK-NEXT: expected string"),
        (("one", "one"), "no check strings found"),
        (("one", "CHECK: two", "--version"), "nothing was checked"),
    ],
)
def test_fixture_fails(filecheck, arguments, message):
    with pytest.raises(pytest.fail.Exception, match=message):
        filecheck(*arguments)


def test_fixture_refuses_other_types(filecheck):
    with pytest.raises(TypeError, match="the output must be str or bytes, not list"):
        filecheck(["a"], "CHECK: a")
