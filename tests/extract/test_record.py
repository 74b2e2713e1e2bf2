from pathlib import Path

import extraction_shaders as shaders
import pytest

from pytest_dxil.extract import record

FORMAT_1 = Path(__file__).with_name("format-1.ll.txt").read_bytes()
"""Frozen. Every later release must know it as unedited, and extract it again."""


def test_format_1_is_extracted_again(extract, verdicts):
    Path("a.ll").write_bytes(FORMAT_1)
    assert verdicts("a.ll", "dxilgen") == (0, 1)
    Path("a.hlsl").write_text(shaders.PLAIN.replace("saturate", "cos"))
    assert extract("--refresh", "a.ll")[0] == 0
    assert "unary.f32(i32 12," in Path("a.ll").read_text()


@pytest.mark.parametrize("words", [["--refresh", "a.ll"], ["-p", "dxilgen", "-o", "a.ll", "a.hlsl"]])
def test_a_later_format_is_refused_by_name(extract, words):
    Path("a.ll").write_bytes(FORMAT_1.replace(b"format 1,", b"format 2,"))
    exit_code, output = extract(*words)
    assert (exit_code, "a.ll:4: this test has format 2" in output) == (1, True)


EDITS = {
    "crlf": (FORMAT_1.replace(b"\n", b"\r\n"), True),
    "bom": (b"\xef\xbb\xbf" + FORMAT_1, True),
    "blanks": (FORMAT_1.replace(b"\n  ", b" \n\t").rstrip(), True),
    "check": (FORMAT_1.replace(b"CHECK-NEXT", b"CHECK"), False),
    "run-line": (FORMAT_1.replace(b"-dxilgen", b"-dxilgen -dce"), False),
    "ir": (FORMAT_1.replace(b"ret void", b"unreachable"), False),
    "comment": (FORMAT_1 + b"; Why this matters.\n", False),
    "not-text": (b"\xff\xfe\0", False),
}


@pytest.mark.parametrize(("data", "is_unedited"), EDITS.values(), ids=EDITS)
def test_what_counts_as_an_edit(data, is_unedited):
    assert record.is_unedited(data) == is_unedited
