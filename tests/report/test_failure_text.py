"""What a person reads when a test fails."""

import re
import subprocess

import pytest
from suites import CONFIG, environment, run_pytest, write

CASES = {
    "mismatch": (
        "RUN: seq -f 'value %%g' 40 | FileCheck %s\nCHECK: value 3\nCHECK-NEXT: value 4\nCHECK: valeu 20\n",
        """\
mismatch.test:1: RUN line failed with exit code 1
  seq -f 'value %g' 40 | FileCheck mismatch.test

mismatch.test:4: CHECK: expected string not found in input
  CHECK: valeu 20

input, 40 lines:
   4 | value 4    <- search began here
   5 | value 5
     ...
  18 | value 18
  19 | value 19
> 20 | value 20    <- nearest match
  21 | value 21
  22 | value 22
""",
    ),
    "crash": (
        "RUN: true\nRUN: sh -c 'echo boom >&2; kill -SEGV $$' | FileCheck %s\nCHECK: a\n",
        """\
crash.test:2: RUN line failed with exit code 2
  sh -c 'echo boom >&2; kill -SEGV $$' | FileCheck crash.test

sh was killed by SIGSEGV:
  boom
""",
    ),
    "not": (
        "RUN: not true\n",
        "not.test:1: RUN line failed with exit code 1\n  not true\n\ntrue was expected to fail, but exited with 0\n",
    ),
    "missing": ("\nRUN: no-such-tool a\n", "missing.test:2: 'no-such-tool': command not found\n  no-such-tool a\n"),
    "xpass": ("XFAIL: *\nRUN: true\n", "xpass.test: passed, but is expected to fail (XFAIL: *)\n"),
    "syntax": (
        "RUN: true\nRUN: echo 'a\n",
        "syntax.test:2: the RUN line does not parse: it ends inside a quote, an escape or an operator\n  echo 'a\n",
    ),
    "cr": (
        "RUN: false\rCHECK: a\r",
        "cr.test:1: the failed RUN line holds a bare CR, which ends no line for lit: save the file with LF or CRLF\n"
        "  false\\rCHECK: a\n",
    ),
    "nul": (
        "RUN: sort a\0\n",
        "nul.test:1: the RUN line holds a NUL byte, which no command can be given\n  sort a\\x00\n",
    ),
    "escapes": (
        "RUN: sh -c 'printf \"\\033[2J\\377\"; false'\n",
        "escapes.test:1: RUN line failed with exit code 1\n  sh -c 'printf \"\\033[2J\\377\"; false'\n\n"
        "sh exited with 1:\n  \\x1b[2J\\xff\n",
    ),
}


def failures(output):
    return dict(re.findall(r"(?ms)^_+ suite :: (.+?)\.test _+\n(.*?)\nto reproduce: ", output))


def test_short_texts(tmp_path):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, **{f"{name}.test": script for name, (script, _) in CASES.items()}})
    assert failures(run_pytest(root).output) == {name: text for name, (_, text) in CASES.items()}


def test_a_long_output_is_cut_and_v_shows_it_all(tmp_path):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": "RUN: echo first\nRUN: sh -c 'seq 1000 >&2; false'"})
    assert len(failures(run_pytest(root).output)["a"].splitlines()) <= 25
    whole = failures(run_pytest(root, "-v").output)["a"]
    assert "| first" in whole
    assert all(f"| {number}\n" in whole for number in range(1, 1001))


def test_a_bad_regex_names_its_line(tmp_path):
    run = run_pytest(write(tmp_path, {"lit.cfg.py": CONFIG, "a.test": "RUN: echo a | FileCheck %s\nCHECK: {{(}}"}))
    assert "a.test:2: invalid regex: parentheses not balanced" in run.output


@pytest.mark.parametrize("name", ["it's $(a) é.test", "-dash.test"])
def test_the_command_reproduces_the_failure(tmp_path, name):
    config = CONFIG + "config.substitutions.append(('%tool', lit_config.params['the tool']))"
    root = write(tmp_path, {"lit.cfg.py": config, name: "RUN: %tool", "other.test": "RUN: true"})
    command = re.search("to reproduce: (.*)", run_pytest(root, "--lit-param=the tool=false").output)[1]
    again = subprocess.run(
        command, shell=True, cwd=root, env=environment(PYTEST_PLUGINS="pytest_dxil.plugin"), capture_output=True
    )
    assert b"false exited with 1" in again.stdout
    assert b" 1 failed in " in again.stdout


def test_a_golden_file_with_other_line_endings_says_so(tmp_path):
    root = write(tmp_path, {"lit.cfg.py": CONFIG, "golden": b"a\r\n", "a.test": "RUN: echo a | diff %S/golden -"})
    assert "one side has CRLF and the other LF" in run_pytest(root).output
