"""Whatever the port answers for another LLVM is that FileCheck's own answer: for an earlier one, to the byte."""

import random
import subprocess

import pytest
from filecheck_cases import MAKERS
from references import other_filecheck

from pytest_dxil.filecheck.versions import OnlyTheExecutable

VERSIONS = [13, 14, 15, 16, 19]
SEEDS_PER_MAKER = 15
SERVED = {
    "note-of-a-value": (b"CHECK: [[V:a.]]\nCHECK: [[V]]x", b"a+ b\n"),
    "prefix-of-a-not": (b"A-NOT: x\nB: b", b"x b\n", "--check-prefixes=A,B", "--implicit-check-not=x"),
    "prefix-of-a-dag": (b"A-DAG: x\nB: b", b"b\n", "--check-prefixes=A,B"),
    "count-begun-in-a-regex": (b"CHECK: {{a{}}2}", b"aa\n"),
    "line-number": (b"CHECK: [[@LINE+1]]", b"2\n"),
    "small-numbers": (b"CHECK: [[#]] [[#%x,N:]]\nCHECK: [[#N+M-1]]", b"7 ff\n100\n", "-D#%x,M=2"),
    "sum-below-zero": (b"CHECK: [[#N:]]\nCHECK: [[#N-2]];", b"1\n-1\n"),
}
DIFFERENCES = {  # With the nearest version that differs.
    "bracket-before-a-variable": (13, b"CHECK: [[[V:a]]]", b"[a]\n"),
    "option-given-twice": (14, b"CHECK: a", b"a\n", "--allow-empty", "--allow-empty"),
    "misspelled-directive": (14, b"CHECK: a\nCHECK_NEXT: b", b"a\n"),
    "number-past-64-bits": (16, b"CHECK: [[#18446744073709551616]]", b"18446744073709551616\n"),
    "captured-number-past-64-bits": (16, b"CHECK: [[#N:]]", b"18446744073709551616\n"),
    "product-past-64-bits": (16, b"CHECK: [[#mul(4294967296,4294967296)]]", b"18446744073709551616\n"),
    "defined-number-past-64-bits": (16, b"CHECK: a", b"a\n", "-D#N=18446744073709551616"),
    "reference-with-g": (23, rb"CHECK: {{(a)\g{1}b}}", b"aab\n"),
    "list-as-one-prefix": (23, b"A: a\nB: b", b"a b\n", "--check-prefix=A,B"),
    "tenth-group": (23, b"CHECK: " + b"{{(a)}}" * 9 + b"[[V:b]][[V]]", b"aaaaaaaaabb\n"),
}


@pytest.fixture
def real(tmp_path):
    def run(version, checks, output, *options):
        (tmp_path / "checks").write_bytes(checks)
        argv, executable = ["FileCheck", *options, "checks"], other_filecheck(version)
        done = subprocess.run(argv, executable=executable, input=output, cwd=tmp_path, env={}, capture_output=True)
        return done.returncode, done.stderr

    return run


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("case", SERVED.values(), ids=SERVED)
def test_the_port_has_the_versions_ways(port, real, version, case):
    assert port(*case, version=version) == real(version, *case)


@pytest.mark.parametrize("row", DIFFERENCES.values(), ids=DIFFERENCES)
def test_a_difference_of_meaning_is_left_to_the_executable(port, real, row):
    version, *case = row
    assert port(*case)[0] != real(version, *case)[0]
    with pytest.raises(OnlyTheExecutable, match=f"LLVM {version}'s FileCheck differs"):
        port(*case, version=version)


@pytest.mark.parametrize("version", [*VERSIONS, 23])
def test_seeded_cases(port, real, version):
    codes = []
    for make in MAKERS:
        for seed in range(version * 1000, version * 1000 + SEEDS_PER_MAKER):
            checks, output, options = make(random.Random(seed))
            case = (checks.encode(), output.encode(), *options)
            try:
                answer = port(*case, version=version)
            except OnlyTheExecutable:
                continue
            expected = real(version, *case)
            if version == 23:  # Only its silence is promised, and not its words.
                answer, expected = ((code, bool(text)) for code, text in (answer, expected))
            assert answer == expected or expected[0] < 0, f"{make.__name__}, seed {seed}"  # LLVM's crashes on some.
            codes.append(answer[0])
    assert min(codes.count(0), codes.count(1)) >= 3
