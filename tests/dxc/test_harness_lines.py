import pytest

from pytest_dxil.errors import InputError
from pytest_dxil.run.suite.harness.lines import read_run_lines

FOUND = {
    "comment-marks": (b"// RUN: a\n; RUN: b\n/;/RUN: c\nRUN: d", [(1, " a"), (2, " b"), (3, " c"), (4, " d")]),
    "only-as-the-first-word": (b"// xRUN: a\nint x; // RUN: b\n# RUN: c\n\n// RUN: RUN: d\n", [(5, " RUN: d")]),
    "no-tab-and-no-joined-word": (b"//\tRUN: a\n// RUN:b\n", []),
    "no-continuation": (b"// RUN: a \\\n// RUN: b\n", [(1, " a \\"), (2, " b")]),
    "bom-and-crlf": (b"\xef\xbb\xbf// RUN: a\r\n// RUN: b\r\n", [(1, " a"), (2, " b")]),
    "cut-at-300-bytes": (b"// RUN: " + b"x" * 400, [(1, " " + "x" * 292)]),
}


@pytest.mark.parametrize(("data", "lines"), FOUND.values(), ids=FOUND)
def test_which_lines_are_run_lines(data, lines):
    assert [(found.line, found.text) for found in read_run_lines(data)] == lines


SPLIT = {
    "pipeline": ("%dxc  -T x %s | FileCheck %s | XFail", [("%dxc", "-T x %s"), ("FileCheck", "%s"), ("XFail", "")]),
    "quotes-do-not-protect-a-pipe": ('a "b | c"', [("a", '"b'), ('c"', "")]),
    "pipe-joined-to-an-argument": ("a b| c", [("a", "b"), ("c", "")]),
    "last-pipe-with-its-space": ("a b | ", [("a", "b")]),
}


@pytest.mark.parametrize(("text", "stages"), SPLIT.values(), ids=SPLIT)
def test_stages(text, stages):
    assert read_run_lines(f"// RUN: {text}".encode())[0].stages() == stages


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no command after `RUN:`"),
        ("  a", "one space after `RUN:`"),
        (" a b |c", r"one space after `\|`"),
        (" a b |  c", r"one space after `\|`"),
        (" a b || c", r"no command after `\|`"),
        (" a| c", "a space between `a` and"),
    ],
)
def test_a_line_that_does_not_parse(text, cause):
    with pytest.raises(InputError, match=cause):
        read_run_lines(f"// RUN:{text}".encode())[0].stages()
