"""Each row is a place where DXC's FileCheck and LLVM's part ways, so the real LLVM one must give the other code."""

import pytest

DIFFERENCES = {
    "count-is-ignored": (b"CHECK: a\nCHECK-COUNT-2: x", b"a\n", 0),
    "empty-is-ignored": (b"CHECK: a\nCHECK-EMPTY:", b"a\nb\n", 0),
    "literal-is-ignored": (b"CHECK: a\nCHECK{LITERAL}: x", b"a\n", 0),
    "comment-hides-nothing": (b"CHECK: a\nCOM: CHECK: x", b"a\n", 1),
    "unused-prefix-is-fine": (b"A: a", b"a\n", 0, "-check-prefixes=A,B"),
    "undefined-variable-passes-a-not": (b"CHECK-NOT: [[V]]", b"a\n", 0),
    "dag-overlaps": (b"CHECK-DAG: a\nCHECK-DAG: a", b"a\n", 0),
    "dag-after-not-searches-from-the-start": (b"CHECK-DAG: b\nCHECK-NOT: x\nCHECK-DAG: a", b"a b a\n", 1),
    "no-numeric-variables": (b"CHECK: [[#N:]]", b"1\n", 2),
    "no-global-variables": (b"CHECK: [[$V:a]]", b"a\n", 2),
    "no-full-lines": (b"CHECK: a", b"a\n", 1, "--match-full-lines"),
}


@pytest.mark.parametrize("dialect", ["dxc", "dxc-harness"])
@pytest.mark.parametrize("case", DIFFERENCES.values(), ids=DIFFERENCES)
def test_difference(port, reference, case, dialect):
    checks, output, code, *options = case
    assert port(checks, output, *options, dialect=dialect)[0] == code
    assert reference(checks, output, *options)[0] != code


DEFINES = {
    "is-text": (["-DV=a.=b"], 0, b""),
    "is-no-regex": (["-DV=a..b"], 1, b'with variable "V" equal to "a..b"'),
    "first-value-holds": (["-DV=a.", "-DV=x"], 0, b""),
    "any-name-will-do": (["-D#1 =x", "-DV=a."], 0, b""),
    "needs-a-sign": (["-DV"], 2, b"Missing equal sign in command-line definition '-DV'\n"),
    "needs-a-name": (["-D=a"], 2, b"Missing pattern variable name in command-line definition '-D=a'\n"),
    "takes-no-next-word": (["-D", "V=a."], 1, b"requires a value!"),
}


@pytest.mark.parametrize(("options", "code", "message"), DEFINES.values(), ids=DEFINES)
def test_define(port, options, code, message):
    exit_code, stderr = port(b"CHECK: [[V]]", b"a.=b\n", *options, dialect="dxc")
    assert exit_code == code
    assert message in stderr


def test_in_the_harness_the_last_value_holds(port):
    assert port(b"CHECK: [[V]]", b"a\n", "-DV=x", "-DV=a", dialect="dxc-harness")[0] == 0


def test_messages_are_the_old_ones_with_no_dump(port):
    assert port(b"CHECK-NOT: x\n", b"a x\n", dialect="dxc")[1].decode().splitlines() == [
        "<stdin>:1:3: error: CHECK-NOT: string occurred!",
        "a x",
        "  ^",
        "checks:1:12: note: CHECK-NOT: pattern specified here",
        "CHECK-NOT: x",
        "           ^",
    ]
