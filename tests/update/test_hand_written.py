import pytest
from update_support import real_filecheck_passes, rewritten

from pytest_dxil.errors import InputError

EDITS = {
    "a-constant": ("; CHECK: ret i32 1\n", "  ret i32 2\n", "; CHECK: ret i32 2\n"),
    "only-the-checked-stretch": ("CHECK: add i32 %a\n", "%r = add nsw i32 %a, 7\n", "CHECK: add nsw i32 %a\n"),
    "regexes-and-variables-stay": (
        "CHECK: [[R:%[0-9]+]] = add i32 {{%[a-z]+}}, 1\nCHECK: ret i32 [[R]]\n",
        "%5 = add i64 %x, 2\nret i64 %5\n",
        "CHECK: [[R:%[0-9]+]] = add i64 {{%[a-z]+}}, 2\nCHECK: ret i64 [[R]]\n",
    ),
    "a-variable-picks-the-line": (
        "CHECK: def [[R:r[0-9]]]\nCHECK: use [[R]], 4\n",
        "def r2\nuse r1, 8\nuse r2, 16\n",
        "CHECK: def [[R:r[0-9]]]\nCHECK: use [[R]], 16\n",
    ),
    "a-regex-inside-a-word": ("CHECK: mov xmm{{[0-9]}}, 4\n", "mov xmm3, 8\n", "CHECK: mov xmm{{[0-9]}}, 8\n"),
    "a-numeric-variable": ("CHECK: size [[#N:]] of 3\n", "size 12 of 4\n", "CHECK: size [[#N:]] of 4\n"),
    "spacing-stays": ("#  CHECK:\tmov   a,  1  \n", "mov a, 2\n", "#  CHECK:\tmov   a,  2  \n"),
    "after-code": ("x = 1 // CHECK: x is 1\n", "x is 2\n", "x = 1 // CHECK: x is 2\n"),
    "a-lost-end-is-anchored": ("CHECK: load i32, align 4\n", "load i32\n", "CHECK: load i32{{$}}\n"),
    "a-lost-start-is-anchored": ("CHECK: tail call @f()\n", "  call @f()\n", "CHECK: {{^ *}}call @f()\n"),
    "next-between-two-matches": (
        "CHECK: a\nCHECK-NEXT: nop\nCHECK-NEXT: c\n",
        "a\nret\nc\n",
        "CHECK: a\nCHECK-NEXT: ret\nCHECK-NEXT: c\n",
    ),
    "new-lines-join-a-chain": (
        "; CHECK: one\n; CHECK-NEXT: three\n",
        "one\n  two {{x}}\n\nthree\n",
        "; CHECK: one\n; CHECK-NEXT: two {{\\{\\{}}x}}\n; CHECK-EMPTY:\n; CHECK-NEXT: three\n",
    ),
    "same": ("CHECK: f(\nCHECK-SAME: i32 %a\n", "f(i64 %a)\n", "CHECK: f(\nCHECK-SAME: i64 %a\n"),
    "dag-takes-the-free-line": (
        "CHECK-DAG: slot 1\nCHECK-DAG: slot 2\n",
        "slot 2\nslot 3\n",
        "CHECK-DAG: slot 3\nCHECK-DAG: slot 2\n",
    ),
    "count": ("CHECK-COUNT-2: push r1\n", "push r2\npush r2\n", "CHECK-COUNT-2: push r2\n"),
    "like-lines-in-order": ("CHECK: v = 1\nCHECK: v = 2\n", "v = 7\nv = 8\n", "CHECK: v = 7\nCHECK: v = 8\n"),
    "a-label-keeps-its-function": (
        "CHECK-LABEL: define i32 @f(\n",
        "define i32 @g(\ndefine noundef i32 @f(\n",
        "CHECK-LABEL: define noundef i32 @f(\n",
    ),
    "within-its-function": (
        "CHECK-LABEL: f:\nCHECK: ret 1\nCHECK-LABEL: g:\n",
        "f:\nret 2\ng:\nret 3\n",
        "CHECK-LABEL: f:\nCHECK: ret 2\nCHECK-LABEL: g:\n",
    ),
    "literal": ("CHECK{LITERAL}: [[1, 2]]\n", "[[1, 3]]\n", "CHECK{LITERAL}: [[1, 3]]\n"),
    "a-path-is-no-expectation": (
        "CHECK: we read the first ten lines of a from the disk, and kept all but the last\n",
        "we read the first ten lines of /home/someone/suite/a from the disk, and kept all but the last\n",
        "CHECK: we read the first ten lines of {{.*}}/a from the disk, and kept all but the last\n",
    ),
    "crlf-bom-and-no-last-newline": (
        "\ufeff; CHECK: a 1\r\n; CHECK-NEXT: c",
        "a 2\nb\nc\n",
        "\ufeff; CHECK: a 2\r\n; CHECK-NEXT: b\r\n; CHECK-NEXT: c",
    ),
}


@pytest.mark.parametrize(("checks", "output", "expected"), EDITS.values(), ids=EDITS)
def test_smallest_edit(tmp_path, checks, output, expected):
    assert not real_filecheck_passes(tmp_path, checks, output)
    assert rewritten(checks, output) == expected
    assert real_filecheck_passes(tmp_path, expected, output)


REFUSALS = {
    "nothing-like-it": ("CHECK: fadd fast float\n", "ret void\n", 1, "enough like it"),
    "a-regex-would-change": ("CHECK: id {{[0-9]+}}\n", "id none\n", 1, "enough like it"),
    "a-variable-would-change": ("CHECK: def [[R:r.]]\nCHECK: use [[R]]\n", "def r1\nuse r2\n", 2, "enough like it"),
    "a-line-is-gone": ("CHECK: a\nCHECK-NEXT: x 1\nCHECK-NEXT: x 2\n", "a\nx 2\nend\n", 2, "no directive is ever"),
    "two-lines-fit": ("CHECK: value 1\n", "value 2\nvalue 3\n", 1, "either of the output's lines 1 and 2"),
    "another-function": ("CHECK-LABEL: define i32 @f(\n", "define i32 @g(\n", 1, "enough like it"),
    "another-quoted-function": ("CHECK-LABEL: costs of function 'f'\n", "costs of function 'g'\n", 1, "enough like"),
    "a-wildcard-would-take-over": ("CHECK: call {{.*}} nounwind\n", "call\t@f()\n", 1, "enough like it"),
    "check-not": ("CHECK: a 1\nCHECK-NOT: bad\n", "a 2\nbad\n", 2, "CHECK-NOT forbids"),
    "an-edit-would-disarm-a-not": ("CHECK-NOT: undef\nCHECK: ret i32 0\n", "ret i32 undef\n", 1, "forbids 'undef'"),
    "a-new-line-would-disarm-a-not": ("CHECK: a\nCHECK-NOT: mul\nCHECK-NEXT: c\n", "a\nmul\nc\n", 2, "forbids 'mul'"),
    "a-bad-regex": ("CHECK: a {{(}}\n", "a b\n", 1, "FileCheck reports|enough like it"),
    "lines-are-those-of-the-file": ("CHECK: a\nCHECK-NEXT: c\nCHECK: zzz\n", "a\nb\nc\n", 3, "enough like it"),
    "no-output": ("CHECK: a\n", "", None, "RUN line at 1, the output is empty"),
}


@pytest.mark.parametrize(("checks", "output", "line", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_no_safe_edit(checks, output, line, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        rewritten(checks, output)
    assert refusal.value.line == line


def test_implicit_check_not_is_not_disarmed():
    with pytest.raises(InputError, match="--implicit-check-not forbids 'warning'"):
        rewritten("CHECK: step one done\n", ("step one warning done\n", "--implicit-check-not=warning"))


def test_full_lines_are_matched_to_both_ends():
    assert rewritten("CHECK: b 1\n", ("a b 2 c\n", "--match-full-lines")) == "CHECK: a b 2 c\n"


def test_run_lines_that_now_differ_are_not_served_in_turn():
    with pytest.raises(InputError, match="RUN lines at 1 and 2 share checks"):
        rewritten("CHECK: size 1\n", "size 1\n", "size 2\n")


def test_each_prefix_follows_its_own_run_line():
    runs = ("size 3\n", "--check-prefix=A"), ("size 4\n", "--check-prefix", "B")
    assert rewritten("A: size 1\nB: size 2\n", *runs) == "A: size 3\nB: size 4\n"


def test_a_pattern_that_backtracks_without_end_is_refused():
    with pytest.raises(InputError):
        rewritten("CHECK: x {{(a+)+b}} y\n", "x " + "a" * 200 + " y\n")
