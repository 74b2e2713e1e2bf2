import gc
import os
import shutil
import subprocess
import sys
import time
from unittest import mock

import pytest
from references import CACHE, program

from pytest_dxil.limits import LimitExceeded
from pytest_dxil.run.tools import pypi_filecheck

CASES = {
    "passes": ("CHECK: a  b\nCHECK-NEXT: {{.*}}c", b"a b\n  xc\n", [], 0),
    "fails": ("CHECK: alpha beta\nCHECK-NEXT: gamma", "alpha beta\ngammé\n".encode(), [], 1),
    "backslash-d-is-a-digit": (r"CHECK: {{\d+}}", b"12\n", [], 0),
    "variables": ("CHECK: [[A:[a-z]+]]\nCHECK: [[A]] [[B]]", b"x\nx y\n", ["-DB=y"], 0),
    "excluded": ("CHECK-NOT: b\nCHECK: c", b"b\nc\n", [], 1),
    "crlf": ("CHECK: a\r\nCHECK-NEXT: b\r\n", b"a\r\nb\r\n", ["--match-full-lines"], 0),
    "no-checks": ("", b"a\n", [], 2),
    "empty-input": ("CHECK: a", b"", [], 1),
    "malformed": ("CHECK: {{a**}}", b"a\n", [], 1),
    "input-file": ("CHECK: CHECK", b"", ["--input-file", "check"], 0),
    "warns": ("CHECK: [[A:b*]]a", b"a\n", [], 0),
    "version": ("", b"", ["--version"], 0),
}
LEFT_TO_THE_EXECUTABLE = {
    "traceback": ("CHECK: a", b"a\n", ["--implicit-check-not=b"]),
    "invalid-utf-8": ("CHECK: a", b"\xff", []),
    "python-warns": ("CHECK: {{[a--b]|[c&&d]}}", b"c\n", []),
    "device": ("CHECK: a", b"a\n", ["--input-file", "/dev/stdin"]),
}


def filecheck(bench, checks, *options, **fields):
    (bench.folder / "check").write_bytes(checks.encode())
    return bench.command("filecheck", "check", *options, **{"executable": program("filecheck"), **fields})


@pytest.mark.parametrize(("checks", "text", "options", "code"), CASES.values(), ids=CASES)
def test_it_does_what_the_executable_does(bench, checks, text, options, code):
    command = filecheck(bench, checks, *options)
    outcome = pypi_filecheck.find(command)(command, text)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == bench.run_as_lit(command, text)
    assert outcome.exit_code == code


def test_it_reads_the_commands_environment(bench, monkeypatch):
    monkeypatch.setenv("FILECHECK_FEATURE_ENABLE", "ours")
    command = filecheck(bench, "CHECK: a", env={"FILECHECK_FEATURE_ENABLE": "theirs"})
    assert b"extension: theirs" in pypi_filecheck.find(command)(command, b"a\n").stdout


@pytest.mark.parametrize(("checks", "text", "options"), LEFT_TO_THE_EXECUTABLE.values(), ids=LEFT_TO_THE_EXECUTABLE)
def test_the_rest_is_left_to_the_executable(bench, checks, text, options):
    command = filecheck(bench, checks, *options)
    streams = sys.stdin, sys.stdout, sys.stderr
    assert [pypi_filecheck.find(command)(command, text) for _ in range(2)] == [None, None]
    assert (sys.stdin, sys.stdout, sys.stderr) == streams


@pytest.mark.parametrize(("seconds", "error"), [(None, LimitExceeded), (600, LimitExceeded), (0, TimeoutError)])
def test_endless_backtracking_is_stopped(bench, monkeypatch, seconds, error):
    monkeypatch.setattr(pypi_filecheck, "MAX_SEARCH_SECONDS", 0.1)
    command = filecheck(bench, "CHECK: {{(a+)+b}}", deadline=None if seconds is None else time.monotonic() + seconds)
    with pytest.raises(error):
        pypi_filecheck.find(command)(command, b"a" * 60)


def test_many_quick_searches_do_not_reach_the_limit(bench, monkeypatch):
    monkeypatch.setattr(pypi_filecheck, "MAX_SEARCH_SECONDS", 0.1)
    command = filecheck(bench, "CHECK: {{(a+)+b|c}}\n" * 300)
    assert pypi_filecheck.find(command)(command, (b"a" * 14 + b" c\n") * 300).exit_code == 0


def test_a_file_that_the_package_leaves_open_raises_no_warning(bench, recwarn):
    command = filecheck(bench, "CHECK: a", "--dump-input=never")
    assert pypi_filecheck.find(command)(command, b"a\n").exit_code == 0
    gc.collect()
    assert not recwarn.list


def test_another_filecheck_is_not_served(bench, tmp_path):
    copy = shutil.copy(program("filecheck"), tmp_path / "copy")
    (tmp_path / "filecheck").mkdir()
    assert pypi_filecheck.find(filecheck(bench, "", executable=str(copy))) is None
    assert pypi_filecheck.find(filecheck(bench, "", executable="/bin/true")) is None
    assert pypi_filecheck.find(filecheck(bench, "", executable=None)) is None
    assert pypi_filecheck.find(filecheck(bench, "", env={"PYTHONPATH": str(tmp_path)})) is None


OLD_CASES = {
    **{
        name: CASES[name][:3] for name in ("passes", "fails", "excluded", "crlf", "no-checks", "empty-input", "version")
    },
    "empty-next": ("CHECK: a\nCHECK-NEXT:\nCHECK-NEXT: b", b"a\n\nb\n", []),
    "dump": ("P2: b", b"a\n", ["--check-prefix=P2", "--dump-input=fail"]),
    "implicit-not": ("CHECK: a", b"b\na\n", ["--implicit-check-not=b"]),
}


@pytest.fixture
def old_release(monkeypatch):
    """Makes 0.0.22 the installed package, and gives what a command's environment needs for the same."""
    folder = CACHE / "filecheck0"
    assert (folder / "filecheck").is_dir(), f"{folder} is missing: .ci/setup-and-test installs it"
    installed = sys.path.index(os.path.dirname(os.__file__)) + 1
    monkeypatch.setattr(sys, "path", [*sys.path[:installed], str(folder), *sys.path[installed:]])
    monkeypatch.setattr(pypi_filecheck, "_package", pypi_filecheck._package.__wrapped__)
    with mock.patch.dict(sys.modules):
        for name in [name for name in sys.modules if name.partition(".")[0] == "filecheck"]:
            del sys.modules[name]
        yield {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize(("checks", "text", "options"), OLD_CASES.values(), ids=OLD_CASES)
def test_an_old_release_does_what_its_executable_does(bench, old_release, checks, text, options):
    command = filecheck(bench, checks, *options)
    outcome = pypi_filecheck.find(command)(command, text)
    argv = [sys.executable, "-c", "from filecheck.filecheck import main; main()", *command.argv[1:]]
    real = subprocess.run(argv, input=text, capture_output=True, cwd=command.cwd, env=old_release)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (real.returncode, real.stdout, real.stderr)


@pytest.mark.parametrize(("text", "option"), [(b"a\n", "--no-such-option"), (b"\xff", "--match-full-lines")])
def test_an_old_release_leaves_usage_and_tracebacks_to_its_executable(bench, old_release, text, option):
    command = filecheck(bench, "CHECK: a", option)
    assert pypi_filecheck.find(command)(command, text) is None
