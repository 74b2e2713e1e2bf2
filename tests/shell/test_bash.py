"""Suites that ask for bash: each row gives real bash's verdict, whether our shell or bash runs it."""

import random

import pytest
from suites import BASH_CONFIG, lit_verdicts, run_pytest, with_llvm_tools, write

from pytest_dxil.run.shell.syntax import parse_plain_bash

CRASH = "sh -c 'kill -SEGV $$'"
PLAIN = {
    "pipefail": (["false | true"], "FAIL"),
    "producer-gets-sigpipe": (["seq 2000000 | head -1"], "FAIL"),
    "in-process-producer-gets-sigpipe": ([f"echo {'a' * 200_000} | true"], "FAIL"),
    "missing-tool-can-be-recovered": (["no-such-tool || true"], "PASS"),
    "not-of-a-missing-tool": (["not no-such-tool"], "FAIL"),
    "not-refuses-a-crash": ([f"not {CRASH}"], "FAIL"),
    "not-crash": ([f"not --crash {CRASH}"], "PASS"),
    "to-stderr": (["echo a 2>%t >&2", "count 1 < %t"], "PASS"),
    "one-greater": (["echo a 1> %t", "count 1 < %t"], "PASS"),
    "unopenable-redirection": (["true > %t.absent/file"], "FAIL"),
    "cd-checks-its-target": (["cd %t.absent"], "FAIL"),
    "cd-lasts": (["mkdir -p %t", "cd %t", "touch f", "ls %t/f"], "PASS"),
    "mkdir-refuses-an-existing-folder": (["mkdir -p %t", "mkdir %t"], "FAIL"),
    "diff-is-the-systems": (["diff --version"], "PASS"),
    "quotes": ([r"""echo a\ b'c  d'"e" | grep -x 'a bc  de'"""], "PASS"),
    "echo-keeps-escapes": ([r"echo 'a\nb' | count 1"], "PASS"),
    "script-without-a-first-line": (["echo true > %t", "chmod +x %t", "%t"], "PASS"),
    "file-that-cannot-run": (["echo true > %t", "%t"], "FAIL"),
    "env": (["env A=1 not printenv B"], "PASS"),
    "hash-inside-a-word": (["echo -### a#b | grep -x -e '-### a#b'"], "PASS"),
    "braces-with-no-list": (["echo {{.}} {} a{b','c} | grep -xF '{{.}} {} a{b,c}'"], "PASS"),
    "escapes-in-double-quotes": ([r"""echo "\"a\" \\ \$ \n" | grep -xF '"a" \ $ \n'"""], "PASS"),
    "both-streams-to-a-file": (["sh -c 'echo a; echo b >&2' >& %t", "count 2 < %t"], "PASS"),
}
NOT_PLAIN = {
    "variable": (["A=1", "echo $A | grep -x 1"], "PASS"),
    "substitution": (['test "$(echo a)" = b'], "FAIL"),
    "subshell": (["(echo a; echo b) | count 2"], "PASS"),
    "glob": (["mkdir -p %t", "touch %t/a %t/b", "ls %t/* | count 2"], "PASS"),
    "braces": (["echo {a,b} | grep -x 'a b'"], "PASS"),
    "range": (["echo {1..3} | grep -x '1 2 3'"], "PASS"),
    "group": (["{ echo a; echo b; } | count 2"], "PASS"),
    "comment": (["true #a"], "FAIL"),
    "bang": (["! true", "true"], "FAIL"),
    "exit": (["exit 0", "false"], "PASS"),
    "filecheck-matches": (["echo 'X: 1' > %t", "echo $((0+1)) | FileCheck -check-prefix=X %t"], "PASS"),
    "filecheck-mismatch": (["echo 'X: 1' > %t", "echo $((1+1)) | FileCheck -check-prefix=X %t"], "FAIL"),
    "not-refuses-a-crash-in-bash": ([f"A=1 not {CRASH}"], "FAIL"),
    "an-exit-code-is-no-crash": (["A=1 not --crash sh -c 'exit 139'"], "FAIL"),
    "a-high-exit-code-is-a-failure": (["A=1 not sh -c 'exit 130'"], "PASS"),
    "a-signal-is-a-crash": ([f"A=1 not --crash {CRASH}"], "PASS"),
    "not-not": (["A=1 not not true"], "PASS"),
    "not-keeps-the-environment": (["A=1 not printenv LC_CTYPE PYTHONCOERCECLOCALE | count 0"], "PASS"),
    "syntax-error": (["echo 'a"], "FAIL"),
}


def suite(root, config, scripts):
    tests = {f"{name}.test": "".join(f"RUN: {line}\n" for line in lines) for name, lines in scripts.items()}
    return write(root, {"lit.cfg.py": config, **tests})


def test_every_verdict_is_bashs(tmp_path):
    rows = PLAIN | NOT_PLAIN
    scripts = {name: lines for name, (lines, _) in rows.items()}
    expected = {f"{name}.test": verdict for name, (_, verdict) in rows.items()}
    assert lit_verdicts(suite(tmp_path / "lit", with_llvm_tools(BASH_CONFIG), scripts)) == expected
    assert run_pytest(suite(tmp_path / "ours", with_llvm_tools(BASH_CONFIG), scripts)).verdicts == expected
    assert run_pytest(suite(tmp_path / "without-llvm", BASH_CONFIG, scripts)).verdicts == expected


@pytest.mark.parametrize(("rows", "is_plain"), [(PLAIN, True), (NOT_PLAIN, False)], ids=["plain", "not-plain"])
def test_only_plain_scripts_take_the_fast_path(rows, is_plain):
    for name, (lines, _) in rows.items():
        assert all(parse_plain_bash(line.replace("%t", "t")) is not None for line in lines) == is_plain, name


def test_random_lines_mean_what_they_mean_in_bash(tmp_path):
    pieces = r"""a|b c|'d  e'|"f g"|\ |\'|''|-n|=|%%|#|a#|~|é|,| | | |!|2|{|}|{x}|..|"\"\\"|"\q\$"|'{'""".split("|")  # noqa: SIM905
    joints = [" | cat", " 2>&1", " && echo x", " || echo y", "; echo z", " >&2", " > f", " >> f", " | not grep q"]
    joints += ["2>f", ">&f", ">f"]
    chance = random.Random(5)
    scripts = {}
    for index in range(250):
        line = "echo " + "".join(chance.choices(pieces, k=5)) + "".join(chance.choices(joints, k=chance.randrange(3)))
        scripts[str(index)] = ["mkdir -p %t", "cd %t", f"{line} > out"]
    assert sum(parse_plain_bash(lines[-1]) is not None for lines in scripts.values()) > 40
    real, ours = (suite(tmp_path / name, with_llvm_tools(BASH_CONFIG), scripts) for name in ("lit", "ours"))
    assert run_pytest(ours).verdicts == lit_verdicts(real)
    written = [
        {str(path.relative_to(root)): path.read_bytes() for path in root.glob("Output/*/*")} for root in (real, ours)
    ]
    assert written[0] == written[1]
