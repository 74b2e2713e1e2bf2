"""Expected diagnostics, with the real DXC, Clang and mlir-opt."""

from references import llvm_tool
from update_support import Suite, rewritten

DXC = "// RUN: dxc -T lib_6_3 -verify %s\n"
CLANG = "// RUN: clang -cc1 -x c -fsyntax-only -verify %s\n"
MLIR = "// RUN: mlir-opt -split-input-file -verify-diagnostics %s\n"
UNDEFINED = "func.func @f() -> i32 {{\n{}  return %x : i32\n}}\n"

# Each has the test with `@@` for the part that changes, the old text of that part, and the new.
EDITS = {
    "dxc.hlsl": (
        DXC + "int f() { return x; } /* expected-error {{@@}} fxc-error {{X3004: stays}} */\n",
        "use of unknown identifier 'x'",
        "use of undeclared identifier 'x'",
    ),
    "nowhere.hlsl": (
        DXC + "int f() { return RAY_FLAG_NON; } // expected-error {{undeclared}} expected-note@? {{@@}}\n",
        "'RAY_FLAG_NONE' defined here",
        "'RAY_FLAG_NONE' declared here",
    ),
    "brief.test": (
        CLANG + "// expected-error@+1 {{@@}}\nint y = x;\n",
        "use of unknown identifier",
        "use of undeclared identifier 'x'",
    ),
    "prefix.test": (
        CLANG.replace("-verify", "-verify=c,all") + "int y = x; // c-error {{@@}} cxx-error {{stays}}\n",
        "use of unknown identifier 'x'",
        "use of undeclared identifier 'x'",
    ),
    "regex.test": (
        CLANG + "int y = x; // expected-error-re {{@@ '{{.}}'}}\n",
        "use of unknown identifier",
        "use of undeclared identifier",
    ),
    "count.test": (
        CLANG + "int f(void) { return x + z; } // expected-error 2 {{@@}}\n",
        "use of unknown identifier",
        "use of undeclared identifier",
    ),
    "continued.test": (
        CLANG + "int f(void) { return x + z; } // expected-error {{'x'}} \\\n// expected-error {{@@ 'z'}}\n",
        "use of unknown identifier",
        "use of undeclared identifier",
    ),
    "by-name.test": (
        "// RUN: cd %S && clang -cc1 -x c -verify by-name.test\nint y = x; // expected-error {{@@}}\n",
        "use of unknown identifier 'x'",
        "use of undeclared identifier 'x'",
    ),
    "split.mlir": (
        MLIR + "func.func private @g()\n// -----\n" + UNDEFINED.format("  // expected-error@+1 {{@@}}\n"),
        "use of unknown SSA value",
        "use of undeclared SSA value",
    ),
    "not.test": (
        "// RUN: not clang -cc1 -x c %s 2>&1 | FileCheck %s\n// CHECK: :[[@LINE+1]]:9: error: @@\nint y = x;\n",
        "use of unknown identifier 'x'",
        "use of undeclared identifier 'x'",
    ),
    "ignoring.test": (
        CLANG.replace("%s", "%s -verify-ignore-unexpected") + "int y = x; // expected-error {{@@}}\nint z = w;\n",
        "use of unknown identifier 'x'",
        "use of undeclared identifier 'x'",
    ),
    "only.mlir": (
        MLIR.replace("tics", "tics=only-expected") + UNDEFINED.format("  // expected-error@+1 {{@@}}\n"),
        "use of unknown SSA value",
        "use of undeclared SSA value",
    ),
    "severity.test": (CLANG + "  int y = x; // expected-@@ {{use of undeclared identifier 'x'}}\n", "warning", "error"),
    "new.hlsl": (
        DXC + "int f() { return x; }@@\nint g() { return y; } // expected-error {{'y'}}\n",
        "",
        " // expected-error {{use of undeclared identifier 'x'}}",
    ),
    "gone.test": (CLANG + "int y = x; // expected-error {{'x'}}\nint z;@@\n", " // expected-warning {{unused}}", ""),
    "last.test": (CLANG + "\tint z; // @@\n", "expected-error {{no}}", "expected-no-diagnostics"),
    "other.test": (
        CLANG + "int y = x; // expected-error {{@@}}\n",
        "division by zero",
        "use of undeclared identifier 'x'",
    ),
    "new.mlir": (
        MLIR + UNDEFINED.format("@@"),
        "",
        "  // expected-error @below {{use of undeclared SSA value name}}\n",
    ),
}


def spelt(cases, which):
    return {name: test.replace("@@", texts[which]) for name, (test, *texts) in cases.items()}


def test_each_edit_waits_and_then_changes_only_comments(pytester):
    llvm_tool("clang"), llvm_tool("mlir-opt")
    suite = Suite(pytester, spelt(EDITS, 0))
    suite.pytest("--lit-update").assert_outcomes(failed=len(EDITS))
    assert {name: suite[name] for name in EDITS} == spelt(EDITS, 0)
    outcomes = suite.outcomes("--lit-accept=all")
    assert {name: suite[name] for name in EDITS} == spelt(EDITS, 1), outcomes


def test_directives_in_a_header(pytester):
    header = "int y = x; // expected-error {{use of unknown identifier 'x'}}\n"
    files = {"a.test": CLANG + '#include "a/a.h"\n', "b.test": CLANG.replace("%s", "%s -I%S/b") + "#include <b.h>\n"}
    suite = Suite(pytester, {**files, "a/a.h": header, "b/b.h": header})
    suite.update("--lit-accept=all", passed=2)
    assert suite["a/a.h"] == suite["b/b.h"] == header.replace("unknown", "undeclared")


def test_dxcs_harness_checks_errors_with_no_not(pytester):
    test = "// RUN: %dxc -T ps_6_0 %s | FileCheck %s\n// CHECK: {}\nfloat main() : SV_Target {{ return x; }}\n"
    files = {"h/error.hlsl": test.format("use of unknown identifier 'x'"), "h/broken.hlsl": test.format("ret void")}
    suite = Suite(pytester, {**files, "pytest.ini": "[pytest]\nhlsl_filecheck_paths = h\n"})
    assert "dxc exited with" in suite.outcomes("--lit-accept=all")["h/broken.hlsl"]
    assert suite["h/error.hlsl"] == test.format("use of undeclared identifier 'x'")


def test_a_check_that_covered_the_severity_still_does(pytester):
    test = "# RUN: not sh -c 'echo a.c: error: bad call here; exit 1' | FileCheck %s\n# CHECK: {}: bad call here\n"
    suite = Suite(pytester, {"a.test": test.format("fault")})
    suite.outcomes("--lit-accept=all")
    assert suite["a.test"] == test.format("error")


def test_one_of_several_equal_errors_is_reworded():
    checks = "CHECK: error: bad operand given\nCHECK: error: wrong operand given\n"
    assert rewritten(checks, "error: wrong operand given\n" * 2) == checks.replace("bad", "wrong")


def test_the_line_of_a_diagnostic_picks_it():
    output = "a.c:1: error: the index is out of bounds\na.c:2: error: no such file\n"
    checks = "CHECK: a.c:[[@LINE+1]]: error: the index is out of range\n"
    assert rewritten(checks, output) == "CHECK: a.c:[[@LINE+1]]: error: no such file\n"
