"""When the port takes an executable's place, and the reason that it gives when it does not."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from references import llvm_tool, other_filecheck, program
from suites import run_pytest, with_llvm_tools, write

from pytest_dxil.command import Command
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.run.tools import filecheck
from pytest_dxil.run.tools.identity import Declined

LAUNCHER = """
#include <string.h>
#include <unistd.h>
const char *texts = %s;
int main(int argc, char **argv) {
  char *words[64] = {"FileCheck", %s};
  memcpy(words + 2, argv + 1, argc * sizeof *argv);
  return execv("%s", words);
}
"""
MARKS = '''"FileCheck error: ' Prefix to use from check file File to check (defaults to stdin)"'''
LIMITS = {
    "regex-work": (b"CHECK: a{{(.|[[:space:]])*}}z", b"a\n" + b"some line of text\n" * 20_000 + b"z\n"),
    "regex-nesting": (b"CHECK: {{" + b"(" * 100 + b"a" + b")" * 100 + b"}}", b"a\n"),
    "regex-length": (b"CHECK: {{((a{200}){200}){200}|b}}", b"b\n"),
    "expression-nesting": (b"CHECK: [[#" + b"(" * 100 + b"1" + b")" * 100 + b"]]", b"1\n"),
    "digits": (b"CHECK: [[#N:]]", b"1" * 5000 + b"\n"),
}


@pytest.fixture
def serve(tmp_path):
    def run(executable, checks=b"CHECK: a", output=b"a\n", *options, dialect=None):
        (tmp_path / "checks").write_bytes(checks)
        config = SimpleNamespace(filecheck_dialect=dialect)
        argv, executable = ("FileCheck", "checks", *options), executable and str(executable)
        command = Command(argv=argv, env={}, cwd=str(tmp_path), executable=executable, config=config)
        return filecheck.find(command)(command, output)

    return run


def build(path, source):
    subprocess.run([program("gcc"), "-xc", "-", "-o", path], input=source.encode(), check=True)
    return path


def launcher(path, option, texts='""'):
    return build(path, LAUNCHER % (texts, f'"{option}"', llvm_tool("FileCheck")))


def test_the_real_one_is_served_by_any_path(serve, tmp_path):
    (tmp_path / "link").symlink_to(llvm_tool("FileCheck"))
    assert serve(tmp_path / "link").check.options.version == 22
    assert serve(other_filecheck(14)).check.options.version == 14


@pytest.mark.parametrize("dialect", [None, "llvm", "dxc"])
def test_a_script_or_launcher_is_never_replaced_nor_asked(serve, tmp_path, dialect):
    real = Path(llvm_tool("FileCheck"))
    script = b'#!/bin/sh\ntouch "$0.asked"; exec %b --match-full-lines "$@"\n' % os.fsencode(real)
    write(tmp_path, {"script": script, "archive": script + real.read_bytes()})
    others = [tmp_path / "script", tmp_path / "archive", launcher(tmp_path / "launcher", "-v"), llvm_tool("count")]
    for other in others:
        with pytest.raises(Declined, match="wrapper or another program"):
            serve(other, dialect=dialect)
    assert not list(tmp_path.glob("*.asked"))


@pytest.mark.parametrize(
    "default",
    [
        "--match-full-lines",
        "--strict-whitespace",
        "--ignore-case",
        "--enable-var-scope",
        "--allow-deprecated-dag-overlap",
        "--allow-unused-prefixes",
    ],
)
def test_a_build_with_other_defaults_is_not_replaced(serve, tmp_path, default):
    with pytest.raises(Declined, match="defaults of its own"):
        serve(launcher(tmp_path / "FileCheck", default, MARKS))


def test_a_program_that_is_replaced_is_asked_again(serve, tmp_path):
    path = shutil.copy(llvm_tool("FileCheck"), tmp_path / "FileCheck")
    assert serve(path).exit_code == 0
    os.replace(launcher(tmp_path / "new", "-v"), path)
    with pytest.raises(Declined):
        serve(path)


def test_an_unchecked_version_runs_unless_the_other_dialect_is_named(serve, tmp_path):
    source = f"#include <stdio.h>\nconst char *texts = {MARKS};\n" + 'int main() { puts("LLVM version 99.1.0"); }'
    later = build(tmp_path / "FileCheck", source)
    with pytest.raises(Declined, match="it is LLVM 99's FileCheck, and the port was compared with versions 13 to 23"):
        serve(later)
    with pytest.raises(Declined, match="it is LLVM 99's"):
        serve(later, dialect="llvm")
    assert serve(later, dialect="dxc").exit_code == 0


@pytest.mark.parametrize(
    "case",
    [
        (b"CHECK: [[V:(c?)*]] [[V]]b", b" b\n"),
        (b"CHECK: [[V:a+]] [[V]]", b"a" * 5000 + b" " + b"a" * 5000 + b"\n"),
        (b"CHECK: a", b"a\n", "-D#N="),
    ],
    ids=["repeated-group", "long-match", "no-value"],
)
def test_what_may_crash_llvms_is_left_to_it(serve, case):
    with pytest.raises(Declined):
        serve(llvm_tool("FileCheck"), *case)
    assert serve(None, *case).exit_code in (0, 2)


@pytest.mark.parametrize(("exit_code", "is_served"), [(0, True), (1, False)])
def test_a_dxc_that_has_learnt_later_directives_is_not_replaced(serve, tmp_path, exit_code, is_served):
    source = f"""#include <stdio.h>\n#include <string.h>
        const char *texts = {MARKS} "Supplied check-prefix is invalid! Alias for -check-prefix";
        int main(int count, char **words) {{
          fprintf(stderr, "'%s'", words[1]);
          return count == 2 || (strstr(words[2], "OLD") && {exit_code});
        }}"""
    with contextlib.nullcontext() if is_served else pytest.raises(Declined, match="defaults of its own"):
        assert serve(build(tmp_path / "FileCheck", source)).check.dialect == "dxc"


def test_a_named_dialect_wins_over_the_real_one_of_another(serve):
    assert (
        serve(llvm_tool("FileCheck"), b"CHECK: [[V]]\nCHECK-COUNT-2: x", b"a\n", "-DV=a", dialect="dxc").exit_code == 0
    )


def test_a_dxc_from_before_defines_gives_its_own_answer(serve, monkeypatch):
    monkeypatch.setattr(filecheck, "identify", lambda _: filecheck.Identity(is_dxc=True, has_defines=False))
    assert serve("FileCheck", dialect="dxc").check.dialect == "dxc"
    with pytest.raises(Declined, match="has no -D"):
        serve("FileCheck", b"CHECK: [[V]]", b"a\n", "-DV=a", dialect="dxc")


@pytest.mark.parametrize("case", LIMITS.values(), ids=LIMITS)
def test_a_limit_goes_to_the_executable(serve, case):
    with pytest.raises(Declined, match="the port reached a limit: checks:1"):
        serve(llvm_tool("FileCheck"), *case)


def test_a_limit_with_no_executable_is_an_error(serve):
    with pytest.raises(LimitExceeded):
        serve(None, *LIMITS["digits"])


def test_what_only_the_executable_can_show_or_read(serve, tmp_path):
    with pytest.raises(Declined, match="more than 1,000 times"):
        serve(llvm_tool("FileCheck"), b"CHECK-COUNT-1001: {{^}}", b"a\n", "-v")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(Declined, match="pipe is no regular file"):
        serve(llvm_tool("FileCheck"), b"CHECK: a", b"", "--input-file=pipe")


def test_llvm_23_is_served_unless_a_run_line_reads_its_messages(tmp_path):
    config = with_llvm_tools() + f"\nconfig.substitutions.insert(0, ('%newer', {other_filecheck(23)!r}))\n"
    tests = {
        "pass.test": "RUN: echo a | %newer %s 2>&1\nCHECK: a\n",
        "fail.test": "RUN: echo b | %newer %s\nCHECK: a\n",
        "read.test": "RUN: echo b | not %newer %s 2> %t\nCHECK: a\n",
    }
    run = run_pytest(write(tmp_path, {"lit.cfg.py": config, **tests}), "-v")
    assert run.verdicts == {"pass.test": "PASS", "fail.test": "FAIL", "read.test": "PASS"}, run
    assert "search began here" in run.output
    assert "LLVM 23's FileCheck differs from the port in the words of its messages" in run.output


def test_the_executable_gets_the_input_and_the_reason_is_shown(tmp_path):
    checks = LIMITS["regex-nesting"][0].decode()
    tests = {f"{word}.test": f"RUN: echo {word} | FileCheck %s\n{checks}\n" for word in "ab"}
    run = run_pytest(write(tmp_path, {"lit.cfg.py": with_llvm_tools(), **tests}), "-v")
    assert run.verdicts == {"a.test": "PASS", "b.test": "FAIL"}, run
    assert "the port reached a limit" in run.output
