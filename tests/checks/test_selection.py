"""CHECK lines for changes of every kind. LLVM's FileCheck is the judge."""

import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from references import llvm_tool

from pytest_dxil.checks.selection import distinguishing_checks
from pytest_dxil.extract.scan import program_diff

MODULE = """\
%pair = type { i32, i32 }

@count = global i32 0
@spare = global i32 0

define i32 @helper(i32 %a) #0 {
  ret i32 %a
}

define i32 @main(i32 %a, i32 %b) #0 {
  %slot = alloca i32, align 4, !dx.temp !1
  %1 = add i32 %a, 1
  %2 = add i32 %b, 1
  %dead = mul i32 %1, %1
  call void @note(i32 5)
  call void @note(i32 5)
  br label %3

; <label>:3                                       ; preds = %0
  %4 = sub i32 %1, %2
  ret i32 %4
}

declare void @note(i32)

declare void @unused(i32)

attributes #0 = { nounwind }

!top = !{!0}

!0 = !{i32 1, !1, !2}
!1 = !{}
!2 = !{i32 7}
"""

# What is replaced, by what, and text that the directives must then hold.
CHANGES = {
    "new-instruction": ("  ret i32 %4", "  %5 = shl i32 %4, 1\n  ret i32 %5", "shl i32"),
    "deleted-instruction": ("  %dead = mul i32 %1, %1\n", "", "CHECK-NOT: mul"),
    "one-of-two-alike-deleted": ("  call void @note(i32 5)\n  br", "  br", "CHECK-NEXT: br label"),
    "operands-swapped": ("sub i32 %1, %2", "sub i32 %2, %1", "sub i32 [[ADD2]], [[ADD]]"),
    "parameter-replaced": ("add i32 %b, 1", "add i32 %a, 1", "CHECK-SAME: i32 [[A:"),
    "parameters-swapped": ("%a, 1\n  %2 = add i32 %b", "%b, 1\n  %2 = add i32 %a", "add i32 [[B]], 1"),
    "end-of-line-dropped": (", !dx.temp !1", "", "align 4{{$}}"),
    "function-deleted": ("define i32 @helper(i32 %a) #0 {\n  ret i32 %a\n}\n", "", "CHECK-NOT: define i32 @helper("),
    "global-deleted": ("@spare = global i32 0\n", "", "CHECK-NOT: @spare ="),
    "declaration-deleted": ("declare void @unused(i32)\n", "", "CHECK-NOT: declare void @unused("),
    "attribute-added": ("{ nounwind }", "{ nounwind readnone }", "nounwind readnone"),
    "type-altered": ("type { i32, i32 }", "type { i32 }", "%pair = type { i32 }"),
    "node-altered": ("!{i32 7}", "!{i32 8}", "!{i32 8}"),
    "nodes-swapped": ("!{i32 1, !1, !2}", "!{i32 1, !2, !1}", "!{i32 1, "),
    "value-renamed": ("%slot", "%cell", "%cell = alloca"),
    "pattern-syntax-in-a-name": ("@spare", '@"{{[[x]]}}"', "CHECK: @"),
    "late-back-reference": (
        "@note(i32 5)\n  br",
        f"@note({'i32 %p{}, ' * 11}i32 %p10)\n  br".format(*range(11)),
        "@note(",
    ),
}


def exit_codes(tmp_path, directives, *outputs):
    (tmp_path / "checks").write_text("\n".join(directives))
    command = [llvm_tool("FileCheck"), tmp_path / "checks"]
    return [subprocess.run(command, input=each.encode(), capture_output=True).returncode for each in outputs]


@pytest.mark.parametrize("checks", ["changed", "functions"])
@pytest.mark.parametrize(("old", "new", "expected"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_told(tmp_path, checks, old, new, expected):
    after = MODULE.replace(old, new)
    directives = distinguishing_checks(MODULE, after, checks)
    assert exit_codes(tmp_path, directives, after, MODULE) == [0, 1]
    if checks == "changed":
        assert expected in "\n".join(directives)
        assert len(directives) <= 10


def test_checks_outlive_a_renumbering(tmp_path):
    after = MODULE.replace("sub i32 %1, %2", "sub i32 %2, %1")
    renumbered = after.replace("%1", "%11").replace("%2", "%named").replace("!1", "!9")
    assert exit_codes(tmp_path, distinguishing_checks(MODULE, after, "functions"), renumbered) == [0]


def test_checks_refuse_an_error_message(tmp_path):
    directives = distinguishing_checks(MODULE, MODULE.replace("@spare = global i32 0\n", ""), "changed")
    assert exit_codes(tmp_path, directives, "Operation failed - error code 0x80004005.\n") == [1]


def test_no_change_gives_no_checks():
    assert distinguishing_checks(MODULE, MODULE, "changed") is None
    assert distinguishing_checks(MODULE, MODULE, "functions") is None


def function_of(steps):
    lines = [f"  %v{n + 1} = {opcode} i32 %v{min(a, n)}, %v{min(b, n)}\n" for n, (opcode, a, b) in enumerate(steps)]
    return f"define void @main(i32 %v0) {{\n{''.join(lines)}  ret void\n}}\n"


STEPS = st.lists(st.tuples(st.sampled_from(["add", "mul"]), st.integers(0, 3), st.integers(0, 3)), max_size=6)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(STEPS, STEPS)
def test_any_two_repetitive_functions_are_told_apart(tmp_path_factory, old, new):
    before, after = function_of(old), function_of(new)
    assume(before != after)
    directives = distinguishing_checks(before, after, "changed")
    assert exit_codes(tmp_path_factory.getbasetemp(), directives, after, before) == [0, 1]


SAME_PROGRAM = {
    "local-names": [("%slot", "%cell"), ("%a", "%first"), ("%3\n\n; <label>:3 ", "%next\n\nnext: ")],
    "node-numbers": [("!2", "!5")],
    "attribute-numbers": [("#0", "#4")],
    "order-of-declarations": [("declare void @note(i32)\n", ""), ("attributes", "declare void @note(i32)\nattributes")],
    "comments": [("; preds = %0", "; other")],
}


@pytest.mark.parametrize("edits", SAME_PROGRAM.values(), ids=SAME_PROGRAM)
def test_the_comparison_of_dxil_ignores(edits):
    text = MODULE
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    assert not program_diff(text, MODULE)


@pytest.mark.parametrize("name", [name for name in CHANGES if name != "value-renamed"])
def test_the_comparison_of_dxil_sees(name):
    old, new, _ = CHANGES[name]
    assert program_diff(MODULE.replace(old, new), MODULE)
