"""The port and LLVM's FileCheck must give the same exit code and the same bytes on standard error."""

import random

import pytest
from filecheck_cases import MAKERS

CASES_PER_MAKER = 100
CASES = {
    "next-accepts-crlf": (b"CHECK: a\nCHECK-NEXT: b", b"a\r\nb\r\n", 0),
    "next-rejects-a-gap": (b"CHECK: a\nCHECK-NEXT: b", b"a\n\nb\n", 1),
    "next-cannot-come-first": (b"CHECK-NEXT: a", b"a\n", 2),
    "same-stays-on-its-line": (b"CHECK: a\nCHECK-SAME: b", b"a\nb\n", 1),
    "empty-wants-an-empty-line": (b"CHECK: a\nCHECK-EMPTY:\nCHECK-NEXT: b", b"a\n\nb\n", 0),
    "count-wants-that-many": (b"CHECK-COUNT-3: a", b"a a\n", 1),
    "count-shows-each-empty-match": (b"CHECK-COUNT-3: {{^}}", b"a\n", 0, "-v"),
    "not-looks-only-between": (b"CHECK: a\nCHECK-NOT: x\nCHECK: b", b"x a b x\n", 0),
    "dag-takes-any-order": (b"CHECK-DAG: b\nCHECK-DAG: a", b"a b\n", 0),
    "dag-does-not-overlap": (b"CHECK-DAG: a\nCHECK-DAG: a", b"a\n", 1),
    "dag-overlaps-on-request": (b"CHECK-DAG: a\nCHECK-DAG: a", b"a\n", 0, "--allow-deprecated-dag-overlap"),
    "label-bounds-a-block": (b"CHECK-LABEL: f\nCHECK: x\nCHECK-LABEL: g", b"f\ng\nx\n", 1),
    "literal-has-no-regex": (b"CHECK{LITERAL}: {{a}}", b"a\n", 1),
    "comment-hides-a-directive": (b"COM: CHECK: x\nCHECK: a", b"a\n", 0),
    "underscore-is-a-misspelling": (b"CHECK: a\nCHECK_NEXT: b", b"a\nb\n", 2),
    "unused-prefix-is-refused": (b"A: a", b"a\n", 2, "--check-prefixes=A,B"),
    "empty-input-is-refused": (b"CHECK-NOT: a", b"", 2),
    "backslash-d-is-no-digit": (rb"CHECK: {{\d}}", b"7\n", 1),
    "open-group-is-bad-input": (b"CHECK: {{(}}", b"a\n", 2),
    "longest-alternative-wins": (b"CHECK: [[V:a|ab]]\nCHECK: <[[V]]>", b"ab <ab>\n", 0),
    "space-class-crosses-lines": (b"CHECK: a{{[[:space:]]}}b", b"a\nb\n", 0),
    "negated-set-stays-on-its-line": (b"CHECK: a{{[^x]}}b", b"a\nb\n", 1),
    "variable-on-its-own-line": (b"CHECK: [[V:[a-z]+]]=[[V]];", b"ab=cd;\n", 1),
    "reference-to-the-open-group": (rb"CHECK: [[V:(a)\1]]", b"aa\n", 1),
    "reference-to-an-added-group": (rb"CHECK-NOT: x{{(a)\1|b}}", b"xaa xb\n", 0),
    "undefined-variable-fails-a-not": (b"CHECK-NOT: [[V]]", b"a\n", 1),
    "scope-forgets-at-a-label": (b"CHECK: [[V:a]]\nCHECK-LABEL: f\nCHECK: [[V]]", b"a f a\n", 1, "--enable-var-scope"),
    "numbers-are-computed": (b"CHECK: [[#%x,N:]] [[#%d,mul(2,3)]]\nCHECK: [[#N+1]]", b"ff 6 100\n", 0),
    "equal-patterns-define-anew": (b"CHECK: <[[V:.]]>\nCHECK: <[[V:.]]>\nCHECK: [[V]]", b"<a> <b> a\n", 1),
    "equal-pattern-after-a-number": (b"CHECK: [[V:a]]\nCHECK: [[#V]]\nCHECK: [[V:a]]", b"a 1 a\n", 2),
    "equal-patterns-of-two-lines": (b"CHECK: <[[@LINE]]>\nCHECK: <[[@LINE]]>", b"<1> <2>\n", 0),
    "division-by-zero-fails": (b"CHECK: [[#div(1,0)]]", b"0\n", 1),
    "line-is-the-check-line": (b"\nCHECK: [[@LINE+1]]", b"3\n", 0),
    "define-is-text": (b"CHECK: [[V]]", b"ab\n", 1, "-DV=a."),
    "implicit-not-covers-the-end": (b"CHECK: a", b"a x\n", 1, "--implicit-check-not=x"),
    "full-lines-need-the-line": (b"CHECK: a", b"a b\n", 1, "--match-full-lines"),
    "strict-tells-a-tab": (b"CHECK: a b", b"a\tb\n", 1, "--strict-whitespace"),
    "invalid-utf-8-is-bytes": (b"CHECK: \xff{{.}}\xfe", b"\xff\x80\xfe\n", 0),
    "nul-is-a-byte": (b"CHECK: a{{.}}b", b"a\0b\n", 0),
    "byte-order-mark": (b"\xef\xbb\xbfCHECK: x", b"a\n", 1),
    "unknown-option": (b"CHECK: a", b"a\n", 1, "--check-prefx=A"),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_rule(port, reference, case):
    checks, output, code, *options = case
    expected = reference(checks, output, *options)
    assert expected[0] == code
    assert port(checks, output, *options) == expected


def test_options_from_the_environment(port, reference):
    env = {"FILECHECK_OPTS": "--dump-input=always '-DV=a b' -vv"}
    assert port(b"CHECK: [[V]]", b"a b\n", env=env) == reference(b"CHECK: [[V]]", b"a b\n", env=env)


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_seeded_cases(port, reference, make):
    codes = set()
    for seed in range(CASES_PER_MAKER):
        checks, output, options = make(random.Random(seed))
        case = (checks.encode(), output.encode(), *options)
        expected = reference(*case)
        if expected[0] >= 0:  # LLVM's crashes on some.
            assert port(*case) == expected, f"seed {seed}: {case}"
            codes.add(expected[0])
    assert len(codes) > 1, "the cases never differ in their outcome"
