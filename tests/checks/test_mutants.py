"""The mutants themselves, and that no check which we write lets one through."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from mutant_support import BRANCHES, survivors

from pytest_dxil.checks.mutants import mutants_of
from pytest_dxil.checks.selection import distinguishing_checks, thorough_checks

MUTANTS = {
    "  %c = sub nsw i32 %a, %b": {"opcode": "  %c = add nsw i32 %a, %b", "operands": "  %c = sub nsw i32 %b, %a"},
    "  %c = add i32 %a, %b": {"opcode": "  %c = sub i32 %a, %b"},
    "  br i1 %c, label %x, label %y ; 7": {
        "opcode": "  wrong i1 %c, label %x, label %y ; 7",
        "targets": "  br i1 %c, label %y, label %x ; 7",
    },
    "  store i32 %v, ptr %p, align 4, !tbaa !3": {"opcode": "  wrong i32 %v, ptr %p, align 4, !tbaa !3"},
    "  tail call void @f(<2 x i8> %v, i8 19) #0": {
        "opcode": "  tail wrong void @f(<2 x i8> %v, i8 19) #0",
        "callee": "  tail call void @wrong(<2 x i8> %v, i8 19) #0",
        "constant": "  tail call void @f(<2 x i8> %v, i8 10) #0",
    },
    "    %2 = arith.subi %0, %1#1 : i32": {
        "opcode": "    %2 = arith.addi %0, %1#1 : i32",
        "operands": "    %2 = arith.subi %1#1, %0 : i32",
    },
    "\tmovl\t%edi, %eax # 4": {"opcode": "\twrong\t%edi, %eax # 4", "operands": "\tmovl\t%eax, %edi # 4"},
    "\tlsl w0, w1, #2": {
        "opcode": "\twrong w0, w1, #2",
        "operands": "\tlsl w1, w0, #2",
        "constant": "\tlsl w0, w1, #3",
    },
    "\tcallq\tfree": {"opcode": "\twrong\tfree", "callee": "\tcallq\twrong"},
    "define i32 @f(i32 %a, i32 %b) {": {},
    "  note: 3 errors": {},
    "  Found 3 loops": {},
}


@pytest.mark.parametrize("line", MUTANTS)
def test_the_mutants_of_a_line(line):
    assert dict(mutants_of(line)) == {"line": None, **MUTANTS[line]}


EDITS = {
    "an-operation": ("fsub float %b, %a", "fsub float %a, %b"),
    "a-select": ("select i1 %c, float %a, float %a", "select i1 %c, float %2, float %20"),
    "a-phi": ("[ %a, %end ], [ %a, %loop.end ]", "[ %3, %end ], [ %4, %loop.end ]"),
    "a-branch": ("br i1 %c, label %end, label %end", "br i1 %c, label %end, label %loop.end"),
    "a-call": ("@g(float %a, i32 1)", "@g(float %5, i32 1)"),
}


@pytest.mark.parametrize(("old", "new"), EDITS.values(), ids=EDITS)
def test_checks_of_a_change_let_no_mutant_through(old, new):
    assert new in BRANCHES
    before = BRANCHES.replace(new, old)
    assert survivors("\n".join(distinguishing_checks(before, BRANCHES, "changed")), BRANCHES) == []
    for directives in distinguishing_checks(before, BRANCHES, "functions"), thorough_checks(before, BRANCHES):
        assert survivors("\n".join(directives), BRANCHES) == []


def test_unnamed_arguments_are_told_apart():
    after = "define float @f(float, float) {\n  %3 = fsub float %0, %1\n  ret float %3\n}\n"
    directives = distinguishing_checks(after.replace("fsub", "fadd"), after, "changed")
    assert "CHECK-NEXT: [[FSUB:%[^ ,)]+]] = fsub float %0, %1{{$}}" in directives


def function_of(steps):
    lines = [
        f"  %{n + 8} = {opcode} i32 %{min(a, n) + 7}, %{min(b, n) + 7}\n" for n, (opcode, a, b) in enumerate(steps)
    ]
    return f"define void @main(i32 %7) {{\n{''.join(lines)}  ret void\n}}\n"


STEPS = st.lists(st.tuples(st.sampled_from(["sub", "shl"]), st.integers(0, 4), st.integers(0, 4)), max_size=8)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(STEPS, STEPS, STEPS)
def test_no_swap_passes_in_a_repetitive_function(start, old, new):
    before, after = function_of(start + old), function_of(start + new)
    assume(before != after)
    missed = survivors("\n".join(distinguishing_checks(before, after, "changed")), after, needed_only=True)
    assert missed == []
