import pytest

from pytest_dxil.checks.ir_diff import Code, Diff, diff
from pytest_dxil.checks.read import read

OLD = """\
%pair = type { i32, i32 }
define i32 @f(i32, i32 %b) #0 {
  %2 = add i32 %0, 1
  %3 = mul i32 %0, %b, !range !0
  %4 = sub i32 %3, %b
  br label %5

; <label>:5                                       ; preds = %1
  %6 = phi i32 [ %4, %1 ]
  ret i32 %6
}
declare void @g(%pair)
declare void @h()
attributes #0 = { nounwind }
!0 = !{i32 0, i32 9}
!1 = !{!0}
"""
RENUMBERED = [("%3", "%2"), ("%4", "%3"), ("%5", "%4"), (":5", ":4"), ("%6", "%5")]
CASES = {
    "a-deletion-renumbers-the-rest": ([("  %2 = add i32 %0, 1\n", ""), *RENUMBERED], ["-%2 = add i32 %0, 1"]),
    "a-new-name": ([("%4", "%difference")], []),
    "a-quoted-name": ([("%4", '%"a - b"')], []),
    "renumbered-tables": ([("!0", "!7"), ("#0", "#3")], []),
    "reordered-declarations": (
        [("declare void @h()\n", ""), ("declare void @g", "declare void @h()\ndeclare void @g")],
        [],
    ),
    "swapped-operands": ([("sub i32 %3, %b", "sub i32 %b, %3")], ["-%4 = sub i32 %3, %b", "+%4 = sub i32 %b, %3"]),
    "another-operand": ([("sub i32 %3", "sub i32 %2")], ["-%4 = sub i32 %3, %b", "+%4 = sub i32 %2, %b"]),
    "a-flag-spares-the-users": ([("sub i32", "sub nsw i32")], ["-%4 = sub i32 %3, %b", "+%4 = sub nsw i32 %3, %b"]),
    "a-type-is-no-value": ([("@g(%pair)", "@g(%other)")], ["-declare void @g(%pair)", "+declare void @g(%other)"]),
}


@pytest.mark.parametrize(("edits", "expected"), CASES.values(), ids=CASES)
def test_what_counts_as_a_change(edits, expected):
    new = OLD
    for old_text, new_text in edits:
        new = new.replace(old_text, new_text)
    found = Diff(read(OLD), read(new))
    assert [line[0] + line[1:].strip() for line in found.unified() if line[0] in "+-"] == expected
    assert sorted(row.old for row in found.rows if row.old is not None) == list(range(len(found.old.lines)))
    assert sorted(row.new for row in found.rows if row.new is not None) == list(range(len(found.new.lines)))


def test_an_instruction_changes_with_the_content_of_its_metadata():
    found = Diff(read(OLD), read(OLD.replace("i32 9", "i32 8")))
    assert "mul" in found.new.lines[found.added[0]]


ALONE = """\
define i32 @f(%pair, i32, i32) {
entry:
  %p = alloca %pair, !dbg !7
  br label %next
next:                          ; preds = %entry
  %v = phi i32 [ %1, %entry ]
  %w = sub i32 %v, %2, !range !3
  ret i32 %w
}
"""
UNNAMED = [("entry:\n", ""), ("%entry", "%3"), ("%p ", "%4 "), ("%next", "%5"), ("next:", "; <label>:5"), ("%v", "%6")]
CODES = {
    "no-names": (UNNAMED, True),
    "other-metadata": ([(", !dbg !7", ""), ("!3", "!9")], True),
    "swapped-parameters": ([("[ %1", "[ %2"), ("%v, %2", "%v, %1")], False),
    "another-parameter": ([("%v, %2", "%v, %0")], False),
    "another-type": ([("%pair", "%triple")], False),
}


@pytest.mark.parametrize(("edits", "is_equal"), CODES.values(), ids=CODES)
def test_code_is_equal_but_for_names(edits, is_equal):
    new = ALONE
    for old_text, new_text in edits:
        new = new.replace(old_text, new_text)
    assert (Code(ALONE) == Code(new), len({Code(ALONE), Code(new)}) == 1) == (is_equal, is_equal)


def test_a_type_is_no_value_in_a_function_that_is_printed_alone():
    assert diff(ALONE, ALONE.replace("%pair", "%triple"))


def test_the_number_of_an_unnamed_parameter_says_which_it_is():
    first, second = (f"define i32 @f(i32, i32) {{\n  ret i32 %{number}\n}}" for number in (0, 1))
    assert diff(first, second)
