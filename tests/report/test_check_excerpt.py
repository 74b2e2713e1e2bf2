"""Which input line the report of a failed check points at."""

import pytest

from pytest_dxil.filecheck.driver import run
from pytest_dxil.report.check_excerpt import describe

INPUT = b"start\nb = add nsw a, 1\nc = add a, 11\nd = mul c\nend\n"
CASES = {
    "next-is-not-the-likeliest-line": ("CHECK-NEXT: c = add a, 12", ["> 2 expected on this line"]),
    "next-matches-later": ("CHECK-NEXT: mul", ["> 2 expected on this line", "  4 matched here"]),
    "next-past-the-end": ("CHECK: end\nCHECK-NEXT: end", []),
    "same-matches-later": ("CHECK-SAME: mul", ["> 1 expected on this line", "  4 matched here"]),
    "plain": ("CHECK: c = add a, 12", ["> 3 nearest match"]),
    "not": ("CHECK-NOT: mul", ["> 4 matched here"]),
}


@pytest.mark.parametrize("dialect", ["llvm", "dxc"])
@pytest.mark.parametrize(("checks", "expected"), CASES.values(), ids=CASES)
def test_marked_lines(tmp_path, dialect, checks, expected):
    (tmp_path / "checks").write_text(f"CHECK: start\n{checks}\n")
    lines = describe(run(["checks"], INPUT, cwd=str(tmp_path), env={}, dialect=dialect))
    marked = [f"{line[:3]} {line.partition('<- ')[2]}" for line in lines if "<- " in line]
    assert [mark for mark in marked if "search began" not in mark] == expected
