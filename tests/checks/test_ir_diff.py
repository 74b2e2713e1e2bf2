import pytest

from pytest_dxil.checks.ir_diff import Diff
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
    diff = Diff(read(OLD), read(new))
    assert [line[0] + line[1:].strip() for line in diff.unified() if line[0] in "+-"] == expected
    assert sorted(row.old for row in diff.rows if row.old is not None) == list(range(len(diff.old.lines)))
    assert sorted(row.new for row in diff.rows if row.new is not None) == list(range(len(diff.new.lines)))


def test_an_instruction_changes_with_the_content_of_its_metadata():
    diff = Diff(read(OLD), read(OLD.replace("i32 9", "i32 8")))
    assert "mul" in diff.new.lines[diff.added[0]]
