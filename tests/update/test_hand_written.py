import contextlib
import re

import pytest
from update_support import edit_of, real_filecheck_passes, rewritten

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


SAFE = {
    "a-new-flag": ("CHECK: = add i32 %a, %b", "  %r = add nuw i32 %a, %b", "CHECK: = add nuw i32 %a, %b"),
    "a-flag-of-the-future": ("CHECK: = add i32 %a", "  %r = add nowrap i32 %a, %b", "CHECK: = add nowrap i32 %a"),
    "an-alignment": ("CHECK: ptr %p, align 4", "  store i8 0, ptr %p, align 8", "CHECK: ptr %p, align 8"),
    "a-constant-with-no-rival": ("CHECK: ret i32 1", "  ret i32 2", "CHECK: ret i32 2"),
    "values-numbered-anew": ("CHECK: %3 = add i8 %1, %2", "  %4 = add i8 %2, %3", "CHECK: %4 = add i8 %2, %3"),
    "a-register": ("CHECK: movl %edi, %eax", "\tmovl\t%edi, %r8d", "CHECK: movl %edi, %r8d"),
    "a-rename": ("CHECK: call @makeHandle(", "  call @makeHandel2x(", "CHECK: call @makeHandel2x("),
    "the-most-alike-word": ("CHECK: fetchOld.f32", "%T.Ret.f32\n@fetchNew.f32", "CHECK: fetchNew.f32"),
    "the-alike-word-whose-line-fits": (
        "CHECK: Var %ptr_Frame_int 1",
        "Var %ptr_Heap_int 2\nVar %ptr_Pile_int 1",
        "CHECK: Var %ptr_Pile_int 1",
    ),
    "a-not-gets-a-twin": (
        "CHECK: call @barrierOld(\nCHECK-NOT: @barrierOld",
        "  call @barrierNew(",
        "CHECK: call @barrierNew(\nCHECK-NOT: @barrierOld\nCHECK-NOT: @barrierNew",
    ),
}


@pytest.mark.parametrize(("checks", "output", "expected"), SAFE.values(), ids=SAFE)
def test_safe(checks, output, expected):
    edit = edit_of(checks + "\n", output + "\n")
    assert (edit.text.decode(), edit.doubts) == (expected + "\n", [])


def test_numbers_follow_in_the_chain_of_a_script_that_is_not_at_hand():
    header = "; NOTE: Assertions have been autogenerated by utils/update_analyze_test_checks.py\n"
    checks, output = "CHECK: f\nCHECK-NEXT: cost 1 of a\nCHECK-NEXT: cost 1 of b\n", "f\ncost 2 of a\ncost 3 of b\n"
    assert edit_of(checks, output).doubts
    assert not edit_of(header + checks, output).doubts


JUDGEMENTS = {
    "another-callee": ("CHECK: call void @f1()", "  call void @f2()", "`f1` became `f2`"),
    "a-callee-of-the-input": ("CHECK: call @checkOne(\ndeclare @checkTwo(", "  call @checkTwo(", "another operation"),
    "a-mangled-callee": ("CHECK: call @_ZN5Stack3topEv(", "  call @_ZN5Stack4sizeEv(", "another operation"),
    "another-opcode": ("CHECK: = fadd float %a, %b", "  %r = fsub float %a, %b", "`fadd` became `fsub`"),
    "a-qualified-opcode": ("CHECK: = OpAccessChain %p", "%1 = OpPtrAccessChain %p", "another operation"),
    "an-opposite": ("CHECK: call @object_retain(", "  call @object_release(", "another operation"),
    "a-dxil-opcode": ("CHECK: @dx.op.unary.f32(i32 13,", "  %1 = call @dx.op.unary.f32(i32 12, %0)", "`13` became"),
    "no-mere-flag": ("CHECK: = load i32, ptr %p", "  %r = load volatile i32, ptr %p", "`volatile` is new"),
    "a-lost-flag": ("CHECK: = add nsw i32 %a", "  %r = add i32 %a, 1", "`nsw` is gone"),
    "swapped-operands": ("CHECK: = sub i32 %1, %2", "  %3 = sub i32 %2, %1", "other operands"),
    "another-value": ("CHECK: ret i32 %2", "  ret i32 %3", "other operands"),
    "another-argument": ("CHECK: = call i8 @get(i32 0)", "  %1 = call i8 @get(i32 1)", "may be another call"),
    "a-constant-of-the-input": ("CHECK: %x, 2.0e+00\nreturn x * 2;", "  %1 = fmul %x, 3.0e+00", "input has the old"),
    "a-line-is-gone": ("CHECK: a\nCHECK-NEXT: x 1\nCHECK-NEXT: x 2", "a\nx 2\nend", "its line is gone"),
    "a-line-is-new": ("CHECK: one\nCHECK-NEXT: three", "one\ntwo\nthree", "a new line before it: `two`"),
    "two-lines-fit": ("CHECK: value 1", "value 2\nvalue 3", "either of the output's lines 1 and 2"),
    "one-of-a-kind-is-gone": (
        "CHECK: = shl i32 %a, 2",
        "  %5 = shl i32 %a, 3\n  %6 = shl i8 %b, %c",
        "its own may be gone",
    ),
}


@pytest.mark.parametrize(("checks", "output", "why"), JUDGEMENTS.values(), ids=JUDGEMENTS)
def test_judgement(tmp_path, checks, output, why):
    edit = edit_of(checks + "\n", output + "\n")
    assert why in edit.doubts[0].why
    assert real_filecheck_passes(tmp_path, edit.text, output + "\n")


LISTING = """\
define float @main(float %x, ptr %p) {
  %1 = call float @dx.op.loadInput.f32(i32 4, i32 0)  ; LoadInput(inputSigId)
  %2 = call float @dx.op.loadInput.f32(i32 4, i32 1)  ; LoadInput(inputSigId)
  %3 = fmul fast float %1, %2
  %4 = fmul fast float %3, 2.000000e+00
  %5 = call float @dx.op.dot3.f32(i32 55, float %4)  ; Dot3(ax)
  store float %5, ptr %p, align 4
  store float %4, ptr %p, align 8
  call void @dx.op.emitStream(i32 97, i8 0)  ; EmitStream(streamId)
  call void @dx.op.cutStream(i32 98, i8 0)  ; CutStream(streamId)
  ret float %5
}
""".splitlines()


@pytest.mark.parametrize("place", range(1, len(LISTING) - 1))
def test_a_lost_instruction_is_never_a_safe_edit(place):
    line, rest = LISTING[place], "\n".join(LISTING[:place] + LISTING[place + 1 :]) + "\n"
    code = line.partition(";")[0].strip()
    for pattern in {code, code.partition("= ")[2] or code, *re.findall(r"dot3|\w+Stream", code)}:
        with contextlib.suppress(InputError):
            assert edit_of(f"CHECK: {pattern}\n", rest).doubts, pattern


REFUSALS = {
    "nothing-like-it": ("CHECK: fadd fast float\n", "ret void\n", 1, "enough like it"),
    "a-regex-would-change": ("CHECK: id {{[0-9]+}}\n", "id none\n", 1, "enough like it"),
    "a-variable-is-lost": ("CHECK: a\nCHECK: def [[R:r.]]\nCHECK: use [[R]]\n", "a\nuse r2\n", 2, "use its variable"),
    "another-function": ("CHECK-LABEL: define i32 @f(\n", "define i32 @g(\n", 1, "enough like it"),
    "another-quoted-function": ("CHECK-LABEL: costs of function 'f'\n", "costs of function 'g'\n", 1, "enough like"),
    "a-wildcard-would-take-over": ("CHECK: call {{.*}} nounwind\n", "call\t@f()\n", 1, "enough like it"),
    "check-not": ("CHECK: a 1\nCHECK-NOT: bad\n", "a 2\nbad\n", 2, "CHECK-NOT forbids"),
    "an-edit-would-disarm-a-not": ("CHECK-NOT: undef\nCHECK: ret i32 0\n", "ret i32 undef\n", 1, "forbids 'undef'"),
    "a-new-line-would-disarm-a-not": ("CHECK: a\nCHECK-NOT: mul\nCHECK-NEXT: c\n", "a\nmul\nc\n", 2, "forbids 'mul'"),
    "a-bad-regex": ("CHECK: a {{(}}\n", "a b\n", 1, "FileCheck reports"),
    "lines-are-those-of-the-file": ("CHECK: a\nCHECK-NEXT: c\nCHECK-COUNT-2: z\n", "a\nb\nc\n", 3, "enough like it"),
    "no-output": ("CHECK: a\n", "", None, "is empty"),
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
