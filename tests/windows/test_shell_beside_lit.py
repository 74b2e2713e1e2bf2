"""Each row runs under the real lit and under pytest. `tool` is tool.c."""

import os
import shutil

import pytest
from references import SCRIPTS, program
from suites import BASH_CONFIG, CONFIG, lit_verdicts, run_pytest, write

pytestmark = pytest.mark.windows

# No FileCheck for Windows can be installed, so lit gets the port's command.
WITH_FILECHECK = CONFIG + f"config.substitutions.append(('%check', {str(SCRIPTS / 'dxil-filecheck.exe')!r}))\n"
CASES = {
    "pipefail": (["false | true"], "FAIL"),
    "or-recovers": (["false || true"], "PASS"),
    "missing-tool": (["no-such-tool || true"], "FAIL"),
    "name-in-any-case": (["TOOL true"], "PASS"),
    "name-with-its-ending": (["tool.exe true"], "FAIL"),
    "backslash-is-no-escape": ([r"tool args a\b > %t", r"echo '<a\b>' > %t.2", "diff %t %t.2"], "PASS"),
    "arguments-arrive-whole": (
        [
            r"""tool args 'a b' '' 'c"d' 'e\' 'f \' | %check %s""",
            "\n".join(["END.", *(f"CHECK: <{word}>" for word in ("a b", "", 'c"d', "e\\", "f \\"))]),
        ],
        "PASS",
    ),
    "brackets-are-quoted": (["tool line 'a[' 'b;' c | %check %s", 'END.\nCHECK: line "a{{.}}" "b;" c'], "PASS"),
    "dev-null-as-an-argument": (["tool write /dev/null", "tool write -o=/dev/null", "tool exists /dev/null"], "PASS"),
    "dev-null-is-empty-each-time": (["tool write /dev/null", "echo -n > %t", "diff /dev/null %t"], "PASS"),
    "dev-null-as-a-stream": (["tool both > /dev/null 2> /dev/null", "tool copy < /dev/null"], "PASS"),
    "echo-writes-lf": (["echo a > %t", "tool echo a | diff - %t"], "PASS"),
    "bytes-pass-unchanged": (["tool copy < %S/bytes | tool copy > %t", "diff %t %S/bytes"], "PASS"),
    "bytes-pass-through-cat": (["cat %S/bytes | tool copy | cat | diff - %S/bytes"], "PASS"),
    "append": (["tool echo 1 > %t", "tool echo 2 >> %t", "echo 3 >> %t", "tool seq 3 | diff - %t"], "PASS"),
    "both-streams-to-a-file": (["tool both &> %t", "tool both 2>&1 | diff - %t"], "PASS"),
    "large-output": (["tool seq 100000 > %t", "tool seq 100000 | tool copy | cat | tool copy | diff - %t"], "PASS"),
    "large-stderr": (["tool seq 100000 stderr | tool copy"], "PASS"),
    "reader-stops-early": (["tool seq 100000 | tool head"], "PASS"),
    "reader-ignores-cat": (["tool seq 100000 > %t", "cat %t | true"], "PASS"),
    "not-inverts": (["not false", "not not true", "! false"], "PASS"),
    "not-refuses-success": (["not true"], "FAIL"),
    "not-accepts-a-crash": (["not tool crash"], "PASS"),
    "crash": (["tool crash"], "FAIL"),
    "exit-code-256": (["tool exit 256"], "FAIL"),
    "env": (["env A=1 tool printenv A", "not tool printenv A", "export b=2", "tool printenv B"], "PASS"),
    "cd-and-remove": (
        ["mkdir -p %t/a", "cd %t/a", "tool write f", "cd ../..", "rm -r %t", "not tool exists %t"],
        "PASS",
    ),
    "redirected-file-can-be-removed": (["tool both > %t", "rm %t", "not tool exists %t"], "PASS"),
    "glob": (["mkdir -p %t", "echo 2 > %t/b", "echo 1 > %t/a", "tool seq 2 > %t.2", "cat %t/* | diff - %t.2"], "PASS"),
    "forward-slashes": (["tool args %/s | %check %s", "END.\nCHECK: :/{{.*}}/forward-slashes.test>"], "PASS"),
    "batch-file": (["echo '@exit /b 0' > %t.bat", "%t.bat"], "PASS"),
    "not-a-program": (["echo a > %t.exe", "%t.exe || true"], "FAIL"),
    "unopenable-redirection": (["true > %t.absent/file"], "UNRESOLVED"),
    "mismatch": (["tool echo b | %check %s", "END.\nCHECK: a"], "FAIL"),
}
# lit would start LLVM's `not` for these. The verdicts are from its source.
NOT_CRASH = {
    "access-violation": ("tool crash", "PASS"),
    "abort": ("tool exit 3", "PASS"),
    "fail-fast": ("tool exit 0xC0000409", "PASS"),
    "failure": ("false", "FAIL"),
    "minus-one": ("tool exit 0xFFFFFFFF", "FAIL"),
    "success": ("true", "FAIL"),
}
# PyPI's filecheck does not know this option, and LLVM's does.
ONLY_LLVM = "RUN: tool echo A | {} --ignore-case %s\nCHECK: a\n"


def script(lines):
    return "".join(f"{line}\n" if line.startswith("END.") else f"RUN: {line}\n" for line in lines)


def test_every_verdict_is_lits(tmp_path):
    files = {f"{name}.test": script(lines) for name, (lines, _) in CASES.items()}
    files |= {"lit.cfg.py": WITH_FILECHECK, "bytes": b"a\r\nb\n\x1a\xff\0c"}
    expected = {f"{name}.test": verdict for name, (_, verdict) in CASES.items()}
    assert lit_verdicts(write(tmp_path / "lit", files)) == expected
    run = run_pytest(write(tmp_path / "ours", files))
    assert run.verdicts == expected, run


def test_a_suite_for_an_external_shell_gets_bash_or_is_refused(tmp_path):
    root = write(tmp_path / "suite", {"lit.cfg.py": BASH_CONFIG, "a.test": "RUN: true\n"})
    run = run_pytest(root)
    assert run.verdicts == {"a.test": "UNRESOLVED"}
    assert "there is no bash on PATH" in run.output
    shutil.copy(program("tool"), tmp_path / "bash.exe")
    run = run_pytest(root, f"--lit-path={tmp_path}")
    assert run.verdicts == {"a.test": "FAIL"}
    assert "bash was given the script" in run.output


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    """Tests that lit cannot judge here."""
    root = tmp_path_factory.mktemp("suite")
    (root / "bin").mkdir()
    shutil.copy(program("tool"), root / "bin" / "FileCheck.exe")
    later_on_path = f"config.environment['PATH'] += {os.pathsep + str(root / 'bin')!r}"
    files = {
        "lit.cfg.py": CONFIG + "import lit.util, shutil\n"
        "config.substitutions.append(('%lits', lit.util.which('FileCheck') or 'FileCheck'))\n"
        "config.substitutions.append(('%pythons', shutil.which('FileCheck')))\n",
        "bare.test": ONLY_LLVM.format("FileCheck"),
        "found-by-lit.test": ONLY_LLVM.format("%lits"),
        "found-by-python.test": ONLY_LLVM.format("%pythons"),
        "pypi.test": ONLY_LLVM.format("filecheck"),
        "later/lit.local.cfg": later_on_path,
        "later/a.test": "RUN: not FileCheck 2> %t\nRUN: echo 'there is no tool filecheck' > %t.2\nRUN: diff %t %t.2",
        "crash.test": "RUN: tool crash\n",
        **{f"not-{name}.test": f"RUN: not --crash {command}\n" for name, (command, _) in NOT_CRASH.items()},
    }
    return run_pytest(write(root, files))


def test_not_crash_knows_windows_crashes(own_run):
    assert {name: own_run.verdicts[f"not-{name}.test"] for name in NOT_CRASH} == {
        name: verdict for name, (_, verdict) in NOT_CRASH.items()
    }
    assert "tool crashed with exception 0xC0000005" in own_run.output


@pytest.mark.parametrize("name", ["bare", "found-by-lit", "found-by-python", "later/a"])
def test_pypis_filecheck_is_not_taken_for_llvms(own_run, name):
    assert own_run.verdicts[f"{name}.test"] == "PASS", own_run


def test_pypis_filecheck_still_answers_to_its_own_name(own_run):
    assert own_run.verdicts["pypi.test"] == "FAIL"
