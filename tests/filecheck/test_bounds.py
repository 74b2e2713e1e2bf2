import time

import pytest

from pytest_dxil.filecheck.bounds import Budget
from pytest_dxil.filecheck.pattern import Pattern
from pytest_dxil.limits import LimitExceeded


@pytest.mark.parametrize("pattern", [b"{{(a*)*b}}", b"{{(a|aa)+b}}", b"{{.*.*.*.*.*.*.*.*b}}"])
def test_patterns_that_stall_a_backtracking_engine_just_fail(port, pattern):
    assert port(b"CHECK: " + pattern, b"a" * 5000 + b"\n", guesses=False)[0] == 1


def test_back_references_without_end_name_their_line(port):
    checks = b"\nCHECK: [[A:a*]][[B:a*]][[C:a*]][[D:a*]]b[[A]][[B]][[C]][[D]]c"
    with pytest.raises(LimitExceeded, match=r"checks:2: the pattern needs more than 2,000,000 steps"):
        port(checks, b"a" * 200 + b"b" + b"a" * 201 + b"c\n")


@pytest.mark.parametrize(("start", "end"), [(b"{{", b"}}"), (b"[[#", b"]]")], ids=["regex", "expression"])
def test_nesting(port, start, end):
    def nested(depth):
        return b"CHECK: " + start + b"(" * depth + b"1" + b")" * depth + end

    assert port(nested(60), b"1\n")[0] == 0
    with pytest.raises(LimitExceeded, match=r"checks:1: .*64"):
        port(nested(10_000), b"1\n")


def test_a_deadline_ends_the_search(port):
    with pytest.raises(TimeoutError):
        port(b"CHECK: a", b"a\n", deadline=time.monotonic() - 1)


def test_a_large_input_alone_is_no_fault(port):
    output = b"one line of many\n" * 400_000 + b"last\nword\n"
    assert port(b"CHECK: {{last|final}}{{[[:space:]]+}}word", output)[0] == 0


@pytest.mark.parametrize("misses", [1, 2, 30, 1000, 60_000])
def test_many_lines_that_nearly_match_are_no_fault(port, reference, misses):
    words = b"|".join(b"op%d" % number for number in range(30))
    checks = b"CHECK: {{^}}[[OP:%b]] {{(i32|i64)$}}\nCHECK-NEXT: after [[OP]]\nCHECK-NOT: {{%b}} i32" % (words, words)
    output = b"nop i32\n" * misses + b"op21 i64\nafter op21\n" + b"nop i32\n" * misses
    assert port(checks, output) == reference(checks, output) == (0, b"")
    assert port(checks, output + b"op3 i32", "--dump-input=never") == reference(
        checks, output + b"op3 i32", "--dump-input=never"
    )


@pytest.mark.parametrize("dialect", ["llvm", "dxc"])
@pytest.mark.parametrize(
    "pattern_of",
    [
        lambda n: b"add nsw",
        lambda n: b"[[V%d:v[0-9]+]] = add" % n,
        lambda n: (b"add nsw", b"= add", b"{{nsw|nuw}}")[n % 3],
        lambda n: b"nsw" if n < 300 else b"add nsw",
    ],
    ids=["equal", "other-names", "in-turn", "overlapping"],
)
def test_many_like_dags_take_a_few_searches_each(port, monkeypatch, dialect, pattern_of):
    searches, search = [], Pattern.search
    monkeypatch.setattr(Pattern, "search", lambda *arguments: searches.append(1) or search(*arguments))
    checks = b"".join(b"CHECK-DAG: %b\n" % pattern_of(n) for n in range(600))
    assert port(checks, b"v1 = add nsw i32\n" * 600, dialect=dialect)[0] == 0
    assert len(searches) < 5 * 600


def test_dags_that_share_their_longest_text_try_few_lines_each(port, monkeypatch):
    tried = []
    monkeypatch.setattr(Budget, "check_time", lambda budget: tried.append(1))
    checks = b"".join(b"CHECK-DAG: {{.*}} = constant {{.*}} %d;\n" % n for n in range(300))
    assert port(checks, b"".join(b"v = constant i32 %d;\n" % n for n in range(300)))[0] == 0
    assert 0 < len(tried) < 2 * 300
