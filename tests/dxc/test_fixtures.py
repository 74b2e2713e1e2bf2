"""The `dxc` and `llvm` fixtures under threads, in shared fixtures, and in the report of a failure."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from suites import write

PIXEL = "float main(float x : X) : SV_Target { return x * FACTOR; }"
PARALLEL = f"""
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

def product(factor):
    return f"{{factor}}.000000e+00" in DXC.compile_source({PIXEL!r}, "-T", "ps_6_0", f"-DFACTOR={{factor}}").text

def test_threads(dxc, llvm):
    global DXC
    DXC, shared = dxc, llvm.parse("define void @shared() {{ ret void }}")

    def own(number):
        folded = llvm.run(f"define i32 @f() {{{{ %a = add i32 {{number}}, 1\\n ret i32 %a }}}}", "instcombine")
        return f"ret i32 {{number + 1}}\\n" in str(folded) and "@shared" in str(llvm.run(shared, "dce"))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(product, [3, 5, 6, 7, 9] * 6))
        assert all(pool.map(own, range(30)))

def test_forks(dxc):
    global DXC
    DXC = dxc
    assert product(3)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(pool.map(product, [3, 5, 6, 7, 9] * 4, 1))
    assert product(5)
"""
SHARED = """
import pytest

@pytest.fixture(scope="session")
def top(dxc):
    return dxc.compile("a.hlsl", "-T", "ps_6_0")

@pytest.fixture(scope="module")
def module(llvm, filecheck, spirv):
    filecheck("a", "CHECK: a")
    return llvm.parse("define void @kept() { ret void }")
"""
USERS = """
import pytest
seen = []

def test_first(top, module, dxc, llvm):
    assert "3.000000e+00" in top.text
    assert "{factor}.000000e+00" in dxc.compile("a.hlsl", "-T", "ps_6_0").text
    seen.extend([top, llvm.parse("")])

def test_second(top, module):
    assert top is seen[0]
    assert module.function("kept")
    with pytest.raises(ReferenceError):
        str(seen[1])
"""
FAULTS = """
import pytest

@pytest.fixture(scope="module")
def broken(dxc):
    return dxc.compile_source("float main() { return nothing; }", "-T", "ps_6_0")

def test_setup(broken):
    pass

def test_crash(dxc):
    dxc.compile_source("void main() {}", "-T", "cs_6_9", "-ast-dump")

def test_pass(dxc):
    dxc.run_passes("define wrong", "dce")

def test_name(dxc):
    dxc.compile_source("void main() {}", "-T", "ps_6_0").reflection.bindings["gone"]

def test_ir(llvm):
    llvm.parse("define wrong")

def test_spirv(spirv):
    spirv.assemble("OpWrong")
"""


def test_each_thread_and_fork_gets_its_own_result(pytester):
    pytester.makepyfile(PARALLEL)
    pytester.runpytest_subprocess(timeout=120).assert_outcomes(passed=2)


def test_a_shared_fixture_keeps_its_results_and_its_folder(pytester):
    files = {"conftest.py": SHARED, "a.hlsl": PIXEL.replace("FACTOR", "3")}
    for factor in "57":
        files[f"in{factor}/a.hlsl"] = PIXEL.replace("FACTOR", factor)
        files[f"in{factor}/test_{factor}.py"] = USERS.format(factor=factor)
    write(pytester.path, files)
    pytester.runpytest_subprocess("-p", "no:randomly").assert_outcomes(passed=4)


def test_a_fault_shows_the_tests_line_and_the_cause_and_none_of_our_source(pytester):
    pytester.makepyfile(test_faults=FAULTS)
    result = pytester.runpytest_subprocess("-p", "no:randomly")
    result.assert_outcomes(failed=5, errors=1)
    result.stdout.no_re_match_line(r".*pytest_dxil[/\\].*\.py:\d+")
    result.stdout.fnmatch_lines(
        [
            ">*return dxc.compile_source(*",
            "E*use of undeclared identifier 'nothing'",
            "E*killed by SIGABRT, and the crash repeats alone*",
            "E*running -dce fails: *expected type",
            "E*gone is not there*",
            '>*llvm.parse("define wrong")',
            '>*spirv.assemble("OpWrong")',
        ]
    )
    pytester.runpytest_subprocess("--full-trace", "-k", "test_ir").stdout.re_match_lines([r".*llvm.fixture\.py:\d+"])


@pytest.fixture(scope="module")
def tripled(dxc):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(lambda by: dxc.compile_source(PIXEL, "-T", "ps_6_0", f"-DFACTOR={by}"), [3, 6, 9]))


@pytest.mark.windows
@pytest.mark.parametrize("index", range(3))
def test_a_fixture_of_a_module_compiles_in_threads(tripled, index):
    assert f"{3 * index + 3}.000000e+00" in tripled[index].text
