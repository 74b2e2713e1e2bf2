import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import program
from update_support import real_filecheck_passes, rewritten

from pytest_dxil.errors import InputError

MODULE = """\
%pair = type { i32, i32 }
@limit = global i32 4

; Function Attrs: nounwind
define i32 @f(ptr %p) #0 {
entry:
  %0 = load i32, ptr %p, align 4, !range !0
  %q = alloca %pair, align 8
  br label %next

next:                                             ; preds = %entry
  ret i32 %0
}

attributes #0 = { nounwind }

!0 = !{i32 0, i32 2}
"""

# A frozen sample of format version 1: every later release must leave these lines as they are.
VERSION_1 = """\
; pytest-dxil-checks: llvm-ir version=1
; CHECK: @limit = global i32 4
;
; CHECK-LABEL: define i32 @f(
; CHECK-SAME: ptr [[P:%[^ ,)]+]]) #[[ATTR0:[0-9]+]] {
; CHECK-NEXT:  [[ENTRY:[^ ,:]+]]:
; CHECK-NEXT:    [[TMP0:%[^ ,)]+]] = load i32, ptr [[P]], align 4, !range [[META0:![0-9]+]]
; CHECK-NEXT:    [[Q:%[^ ,)]+]] = alloca %pair, align 8
; CHECK-NEXT:    br label %[[NEXT:[^ ,:]+]]
; CHECK:       [[NEXT]]:
; CHECK-NEXT:    ret i32 [[TMP0]]
; CHECK-NEXT:  }
;
define i32 @f(ptr %p) {
}
; CHECK: attributes #[[ATTR0]] = { nounwind }
;
; CHECK: [[META0]] = !{i32 0, i32 2}
;
"""


def test_llvm_ir(tmp_path):
    today = VERSION_1.replace("TMP0", "LOAD").replace("i32 4\n", "i32 4{{$}}\n")
    assert rewritten("; pytest-dxil-checks: llvm-ir\ndefine i32 @f(ptr %p) {\n}\n", MODULE) == today
    assert rewritten(VERSION_1, MODULE) == VERSION_1
    renumbered = MODULE.replace("%0", "%7").replace("!0", "!3").replace("#0", "#2").replace("next", "exit")
    assert real_filecheck_passes(tmp_path, VERSION_1, renumbered)
    assert not real_filecheck_passes(tmp_path, VERSION_1, MODULE.replace("ret i32 %0", "ret i32 %p"))


def test_names_stay_when_values_are_renumbered():
    named = VERSION_1.replace("TMP0", "LOADED").replace("META0", "BOUNDS")
    output = MODULE.replace("%0", "%1").replace("!0", "!5").replace("entry:\n", "entry:\n  %0 = freeze ptr %p\n")
    added = "; CHECK-NEXT:    [[FREEZE:%[^ ,)]+]] = freeze ptr [[P]]\n"
    assert rewritten(named, output) == named.replace("]]:\n", "]]:\n" + added, 1)


def test_a_persons_wildcard_stays_between_a_new_line_and_a_lost_one():
    edited = VERSION_1.replace("align 4,", "align {{[0-9]+}},")
    output = MODULE.replace("entry:\n", "entry:\n  fence acquire\n").replace("  %q = alloca %pair, align 8\n", "")
    new = rewritten(edited, output)
    assert ("fence acquire" in new, "align {{[0-9]+}}," in new, "alloca" in new) == (True, True, False)


def test_a_persons_comments_and_wildcards_stay():
    edited = VERSION_1.replace("align 8\n", "align {{[0-9]+}}\n; The branch matters.\n; CHECK-NOT: call\n")
    assert rewritten(edited, MODULE.replace("align 4", "align 2")) == edited.replace("align 4", "align 2")


def test_a_new_check_cannot_disarm_a_not():
    guarded = VERSION_1.replace("; CHECK-NEXT:    br", "; CHECK-NOT: call\n; CHECK-NEXT:    br")
    with pytest.raises(InputError, match="forbids 'call'"):
        rewritten(guarded, MODULE.replace("  %q", "  call void @g()\n  %q"))


def function(name, value):
    return f"define i32 @{name}() {{\n  ret i32 {value}\n}}\n"


def labels(text):
    return [line.split()[1][:-7] + " " + line.split("@")[1][0] for line in text.splitlines() if "-LABEL" in line]


def two_runs(first, second):
    return (first, "--check-prefixes=CHECK,A"), (second, "--check-prefixes=CHECK,B")


def test_run_lines_share_what_they_agree_on(tmp_path):
    runs = two_runs(function("f", 1) + function("g", 2), function("f", 1) + function("g", 3))
    text = rewritten("; pytest-dxil-checks: llvm-ir\n", *runs)
    assert labels(text) == ["CHECK f", "A g", "B g"]
    assert all(real_filecheck_passes(tmp_path, text, *run) for run in runs)


def test_shared_checks_are_split_and_no_prefix_is_left_without_a_line(tmp_path):
    text = rewritten("; pytest-dxil-checks: llvm-ir\n", *two_runs(function("f", 1), function("f", 1)))
    assert labels(text) == ["CHECK f"]
    assert real_filecheck_passes(tmp_path, text, function("f", 1), "--check-prefixes=CHECK,A")
    runs = two_runs(function("f", 1), function("f", 2))
    text = rewritten(text, *runs)
    assert labels(text) == ["A f", "B f"]
    assert [line for line in text.splitlines() if "{{.*}}" in line] == ["; CHECK: {{.*}}"]
    assert all(real_filecheck_passes(tmp_path, text, *run) for run in runs)
    assert labels(rewritten(text, *two_runs(function("f", 5), function("f", 5)))) == ["A f", "B f"]


def test_a_conflict_drops_no_checks():
    text = rewritten("; pytest-dxil-checks: llvm-ir\n", function("f", 1) + function("g", 1))
    with pytest.raises(InputError, match="RUN lines at 1 and 2 share CHECK but differ in @g"):
        rewritten(text, function("f", 1) + function("g", 1), function("f", 1) + function("g", 2))


def test_checks_follow_functions_that_move_come_and_go(tmp_path):
    text = rewritten("; pytest-dxil-checks: llvm-ir\n", "".join(function(name, 1) for name in "abcd"))
    output = "".join(function(name, 1) for name in "daeb")
    text = rewritten(text, output)
    assert labels(text) == [f"CHECK {name}" for name in "daeb"]
    assert real_filecheck_passes(tmp_path, text, output)


MLIR = """\
#map = affine_map<(d0) -> (d0)>
module {
  func.func @sum(%arg0: i32) -> i32 {
    %0:2 = "test.pair"(%arg0) {map = #map, note = "100%1", grid = [[1], [2]]} : (i32) -> (i32, i32)
    cf.br ^bb1(%0#1 : i32)
  ^bb1(%1: i32):
    return %1 : i32
  }
}
"""


def test_mlir(tmp_path):
    text = rewritten("// pytest-dxil-checks: mlir\nfunc.func @sum(%a: i32) -> i32 {\n}\n", MLIR)
    assert text.index("// CHECK-LABEL: func.func @sum(\n") < text.index("\nfunc.func @sum")
    renamed = MLIR.replace("%0", "%pair").replace("%1:", "%9:").replace("%1 ", "%9 ").replace("#map", "#map3")
    assert real_filecheck_passes(tmp_path, text, renamed.replace("bb1", "bb4"))
    assert not real_filecheck_passes(tmp_path, text, MLIR.replace("return %1", "return %arg0"))
    assert not real_filecheck_passes(tmp_path, text, MLIR.replace("100%1", "100%2"))
    assert rewritten(text, MLIR.replace("%0#1", "%0#0")) == text.replace("]]#1", "]]#0")


SPIRV = """\
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main"
%file = OpString "/some/where.hlsl"
OpName %main "main"
%void = OpTypeVoid
%type = OpTypeFunction %void
%main = OpFunction %void None %type
%start = OpLabel
%call = OpFunctionCall %void %helper
OpReturn
OpFunctionEnd
%helper = OpFunction %void None %type
%begin = OpLabel
OpReturn
OpFunctionEnd
"""


def disassembly(source):
    binary = subprocess.run([program("spirv-as"), "-", "-o", "-"], input=source.encode(), capture_output=True).stdout
    return subprocess.run([program("spirv-dis"), "-"], input=binary, capture_output=True, check=True).stdout


def test_spirv(tmp_path):
    text = rewritten("// pytest-dxil-checks: spirv\n", disassembly(SPIRV))
    assert "// CHECK-LABEL: %main = OpFunction\n" in text
    assert text.count("CHECK-LABEL") == 2
    assert "where.hlsl" not in text
    assert "Generator" not in text
    assert real_filecheck_passes(tmp_path, text, disassembly(SPIRV.replace("%file", '%more = OpString "x"\n%file')))
    changed = disassembly(SPIRV.replace("%helper = OpFunction %void None", "%helper = OpFunction %void Inline"))
    assert not real_filecheck_passes(tmp_path, text, changed)
    assert rewritten(text, changed) == "Inline".join(text.rsplit("None", 1))


def test_text():
    text = rewritten("# pytest-dxil-checks: text\n", "\none\n\n  two in /home/someone/suite/a\n \nthree\n")
    assert text.splitlines()[1:] == [
        "# CHECK: one",
        "# CHECK-EMPTY:",
        "# CHECK-NEXT:   two in {{.*}}/a",
        "# CHECK: three",
        "#",
    ]


def test_text_for_exact_matching(tmp_path):
    options = "--strict-whitespace", "--match-full-lines"
    text = rewritten("# pytest-dxil-checks: text\n", (" a  b\nc\n", *options))
    assert real_filecheck_passes(tmp_path, text, " a  b\nc\n", *options)
    assert real_filecheck_passes(tmp_path, rewritten(text, ("a b\nc\n", *options)), "a b\nc\n", *options)


HOSTILE = ["{", "}", "{{", "[", "]", "[[", "RUN:", "CHECK:", "CHECK-NOT:", "B-NEXT:", "XFAIL:", "END.", "\\", " ", "x"]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from([*HOSTILE, "\x01", "é", "%1", "\n"]), max_size=12).map("".join), max_size=6))
@pytest.mark.parametrize("generator", ["text", "mlir"])
def test_output_stays_text(tmp_path_factory, generator, lines):
    output = "\n".join(["first", *lines, ""])
    runs = (output, "--check-prefix=CHECK"), ("other\n", "--check-prefix=B")
    text = rewritten(f"# pytest-dxil-checks: {generator}\n", *runs)
    assert not any(word in text for word in ("RUN:", "XFAIL:", "END.\n", "CHECK-NOT:"))
    assert all(real_filecheck_passes(tmp_path_factory.getbasetemp(), text, *run) for run in runs)
    assert rewritten(text, *runs) == text


@pytest.mark.parametrize(
    ("marker", "reason"),
    [
        ("llvm-ir version=2 more", "format version 2, and this pytest-dxil knows only 1"),
        ("lvm-ir", "no generator named 'lvm-ir'; try llvm-ir"),
        ("", "must read"),
    ],
)
def test_bad_marker(marker, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        rewritten(f"\n; pytest-dxil-checks: {marker}\n", MODULE)
    assert refusal.value.line == 2


def test_output_of_another_language_is_refused():
    with pytest.raises(InputError, match="nothing to generate checks for"):
        rewritten(VERSION_1, "usage: tool FILE\n")
