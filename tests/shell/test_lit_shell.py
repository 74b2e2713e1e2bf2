"""Each row runs under the real lit with LLVM's tools, and under pytest with and without them."""

import re

import pytest
from suites import CONFIG, lit_verdicts, run_pytest, with_llvm_tools, write

CRASH = "sh -c 'kill -SEGV $$'"
CASES = {
    "lines-stop-at-a-failure": (["false", "true"], "FAIL"),
    "pipefail": (["false | true"], "FAIL"),
    "or-recovers": (["false || true"], "PASS"),
    "operators-bind-from-the-left": (["true || true && false"], "FAIL"),
    "semicolon-drops-a-failure": (["false; true"], "PASS"),
    "first-stage-reads-nothing": (["count 0"], "PASS"),
    "producer-gets-no-sigpipe": (["seq 200000 | head -1"], "PASS"),
    "large-output-does-not-deadlock": (["seq 300000 | cat | tr 1 2 | sort | count 300000"], "PASS"),
    "large-input-for-a-process": (["seq 300000 > %t", "cat %t | wc -l | grep 300000"], "PASS"),
    "large-stderr": (["sh -c 'seq 100000 >&2; echo a' | count 1"], "PASS"),
    "not-inverts": (["not false"], "PASS"),
    "not-refuses-success": (["not true"], "FAIL"),
    "not-refuses-a-crash": ([f"not {CRASH}"], "FAIL"),
    "bang-accepts-a-crash": ([f"! {CRASH}"], "PASS"),
    "not-not": (["not not true", "not not not false"], "PASS"),
    "not-crash": ([f"not --crash {CRASH}"], "PASS"),
    "not-crash-refuses-a-failure": (["not --crash false"], "FAIL"),
    "not-crash-refuses-139": (["not --crash sh -c 'exit 139'"], "FAIL"),
    "not-crash-message": ([f"not --crash {CRASH} 2>&1 | grep 'error: Segmentation fault'"], "PASS"),
    "not-needs-a-command": (["not"], "FAIL"),
    "not-of-a-missing-tool": (["not no-such-tool"], "FAIL"),
    "or-after-a-missing-tool": (["no-such-tool || true"], "FAIL"),
    "not-of-a-built-in": (["not rm %t.absent"], "PASS"),
    "env-sets-for-one-stage": (["env A=1 printenv A", "not printenv A"], "PASS"),
    "env-unsets": (["export A=1", "not env -u A printenv A", "printenv A"], "PASS"),
    "env-ignores": (["export A=1", "env -i B=2 printenv | not grep A=1"], "PASS"),
    "env-cannot-call-cd": (["env A=1 cd ."], "FAIL"),
    "environment-is-the-configs": (["not printenv PYTEST_CURRENT_TEST", "printenv LIT_CURRENT_TESTCASE"], "PASS"),
    "redirections-from-the-left": (["sh -c 'echo o; echo e >&2' 2>&1 >/dev/null | grep -x e | count 1"], "PASS"),
    "append": (["echo a > %t", "echo b >> %t", "count 2 < %t"], "PASS"),
    "both-streams-to-a-file": (["sh -c 'echo o; echo e >&2' &> %t", "count 2 < %t"], "PASS"),
    "in-process-stderr-to-a-file": (["not count 1 2> %t", "grep 'Expected 1 lines, got 0' %t"], "PASS"),
    "one-greater-is-refused": (["true 1> %t"], "FAIL"),
    "unopenable-redirection": (["true > %t.absent/file"], "UNRESOLVED"),
    "missing-input": (["count 0 < %t.absent"], "UNRESOLVED"),
    "cd-lasts": (["mkdir -p %t/a", "cd %t/a", "touch here", "ls %t/a/here"], "PASS"),
    "cd-reaches-in-process-tools": (
        ["mkdir -p %t && cd %t", "echo 'X: a' > c", "echo a | FileCheck -check-prefix=X c"],
        "PASS",
    ),
    "cd-to-nowhere": (["cd %t.absent", "count 0"], "FAIL"),
    "pushd-and-popd": (["mkdir -p %t", "pushd %t", "touch f", "popd", "not ls f"], "PASS"),
    "built-in-in-a-pipeline": (["true | mkdir %t"], "FAIL"),
    "echo-options": (["echo -n a > %t", "count 0 < %t", r"echo -e 'a\nb' > %t", "count 2 < %t"], "PASS"),
    "glob-is-sorted": (["mkdir -p %t", "echo 2 > %t/b", "echo 1 > %t/a", "cat %t/* | head -1 | grep 1"], "PASS"),
    "quoted-glob-stays": (["echo '*' | grep -x '[*]'"], "PASS"),
    "glob-for-echo": (["echo *"], "UNRESOLVED"),
    "no-variables": (["export A=1", "echo $A | grep -F '$A'"], "PASS"),
    "diff-equal": (["echo a > %t", "echo a | diff - %t"], "PASS"),
    "diff-differs": (["echo a > %t", "echo b | diff - %t"], "FAIL"),
    "diff-missing-file": (["diff %t.1 %t.2"], "FAIL"),
    "readfile": (["echo -n abc > %t", "echo %{readfile:%t} | grep -x abc"], "PASS"),
    "umask": (["umask 077", "touch %t", "ls -l %t | grep -e '-rw-------'"], "PASS"),
    "ulimit": (["ulimit -n 50", "sh -c 'ulimit -n' | grep -x 50"], "PASS"),
    "open-quote": (["echo 'a"], "UNRESOLVED"),
    "later-syntax-error-comes-first": (["false", "true |"], "UNRESOLVED"),
    "background": (["true & true"], "UNRESOLVED"),
    "count-wrong": (["echo a | count 2"], "FAIL"),
    "count-refuses-text-after-a-number": (["count 0x"], "FAIL"),
    "count-takes-text-for-zero": (["count x"], "PASS"),
    "filecheck-mismatch": (["echo 'X: a' > %t", "echo b | FileCheck -check-prefix=X %t"], "FAIL"),
    "failed-producer": (["echo 'X: a' > %t", "sh -c 'echo a; exit 1' | FileCheck -check-prefix=X %t"], "FAIL"),
    "split-file": (["split-file %s %t", "count 2 < %t/d/a", "count 0 < %t/b\n#--- d/a\n1\n2\n//--- b"], "PASS"),
    "split-file-leading-lines": (["split-file --leading-lines %s %t", "count 4 < %t/a\n#--- a\n1"], "PASS"),
    "split-file-without-parts": (["split-file %s %t"], "FAIL"),
    "split-file-twice-named": (["split-file %s %t\n#--- a\n#--- a"], "FAIL"),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    tests = {f"{name}.test": "".join(f"RUN: {line}\n" for line in lines) for name, (lines, _) in CASES.items()}
    real, ours, bare = (
        write(tmp_path_factory.mktemp("suite"), {"lit.cfg.py": config, **tests})
        for config in (with_llvm_tools(), with_llvm_tools(), CONFIG)
    )
    return {
        "lit": lit_verdicts(real),
        "pytest": run_pytest(ours).verdicts,
        "spawned": run_pytest(ours, "--lit-spawn").verdicts,
        "without LLVM": run_pytest(bare).verdicts,
    }


def test_every_verdict_is_lits(verdicts):
    expected = {f"{name}.test": verdict for name, (_, verdict) in CASES.items()}
    for runner, got in verdicts.items():
        assert got == expected, runner


def test_syntax_of_bash_gets_a_hint(tmp_path):
    lines = {"|&": "echo a |& cat", "$(": "cd $(dirname %t)", "(": "(true; true)", "A=": "true && A=1 true"}
    tests = {f"{index}.test": f"RUN: {line}" for index, line in enumerate([*lines.values(), "false '$(' -DA=1 f(x)"])}
    output = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, **tests})).output
    assert re.findall(r"note: '(.*)' is bash's syntax, and this suite runs in lit's shell", output) == list(lines)


def test_the_listing_of_env_reaches_a_pipe_and_a_file(tmp_path):
    """lit 23 passes the first two without running FileCheck, and writes no file for the third."""
    tests = {
        "right.test": "RUN: env SIZE=big | FileCheck %s\nCHECK: SIZE=big",
        "wrong.test": "RUN: env SIZE=big | FileCheck %s\nCHECK: SIZE=small",
        "file.test": "RUN: env -i A=1 > %t\nRUN: count 1 < %t\nRUN: env",
    }
    verdicts = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, **tests})).verdicts
    assert verdicts == {"right.test": "PASS", "wrong.test": "FAIL", "file.test": "PASS"}
