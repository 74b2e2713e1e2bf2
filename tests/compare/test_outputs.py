"""Which differences between two outputs count, and what they are called."""

import base64
import json
import re
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_dxil.compilers.compiler import Change
from pytest_dxil.errors import InputError
from pytest_dxil.features.compare.divergence import first_divergence
from pytest_dxil.features.compare.feature import Compare
from pytest_dxil.features.compare.noise import Noise
from pytest_dxil.features.compare.note import Comparison
from pytest_dxil.features.compare.outputs import Run, compare
from pytest_dxil.features.compare.totals import Totals
from pytest_dxil.transcript import Route, RunLine, Step, Transcript, Verdict


def note_of(old, new, *ignored):
    def run(text):
        step = Step(argv=("tool",), cwd="", route=Route.SPAWNED, stdout=text.encode())
        return Run(Transcript("a.test", Verdict.PASS, [RunLine(1, "tool", [step])]), {})

    note = Comparison("other")
    compare(
        note,
        run(old),
        run(new),
        Noise(["/suite/"], ["/old/tools", "/new/bin"], list(map(re.compile, ignored))),
        None,
        with_views=True,
    )
    return Compare.from_json(json.loads(json.dumps(Compare.to_json(note))))


def function(*body, after=""):
    return "\n".join(["define i32 @f(i32 %x, i32 %y) {", *(f"  {line}" for line in body), "}", after])


SAME = {
    "clang": (
        '.ident "Debian clang version 19.1.7 (3~deb12u1)"',
        '.ident "clang version 22.0.0git (https://a/b 1f2e)"',
    ),
    "dxc": ('!0 = !{!"clang version 3.7 (tags/RELEASE_370/final)"}', '!0 = !{!"dxc(private) 1.8.0.4662 (416fab6b5)"}'),
    "lld": ("Linker: Debian LLD 19.1.7", "Linker: LLD 22.1.0 (compatible with GNU linkers)"),
    "any-version": ("tool version 1.2", "tool version 1.3.0-rc1 (abc)"),
    "validator": (
        function(after="!dx.valver = !{!1}\n!1 = !{i32 1, i32 6}"),
        function(after="!dx.valver = !{!3}\n!3 = !{i32 1, i32 8}"),
    ),
    "shader-hash": ("; shader hash: " + "a1" * 16, "; shader hash: " + "0b" * 16),
    "debug-name": (f"; shader debug name: {'a1' * 16}.pdb", f"; shader debug name: {'0b' * 16}.pdb"),
    "build-id": ("Build ID: 0123456789abcdef", "Build ID: fedcba9876543210"),
    "tool-path": ("/old/tools/opt: error: no", "/new/bin/opt: error: no"),
    "tool-folder": ("InstalledDir: /old/tools", "InstalledDir: /new/bin"),
    "source-path": ("at /home/a/llvm/lib/X.cpp", "at /work/b/lib/X.cpp"),
    "windows-path": (r"at C:\old\lib\X.cpp", r"at D:\new\X.cpp"),
    "temporary": ('"-o" "/tmp/x/a-1b2c3d.o"', '"-o" "/tmp/x/a-9f8e7d.o"'),
    "address": ("FunctionDecl 0x55d0c8a4e2a8 <line:1>", "FunctionDecl 0x7f1b2c003f10 <line:1>"),
    "stack": (
        "Stack dump:\n #0 0x00007f1b2c003f10 f()",
        "Stack dump:\n #0 0x000055d0c8a4e2a8 g()\n #1 0x000055d0c8a4e2a9 h",
    ),
    "timers": (
        '   0.0012 ( 60.0%)  A\n   0.0008 ( 40.0%)  B\n{ "pid":1, "ph":"X", "dur":26845 },',
        '   0.0031 ( 75.0%)  B\n   0.0010 ( 25.0%)  A\n{ "pid":1, "ph":"X", "dur":25974 },',
    ),
    "line-ends": ("a\r\nb\r\n", "a\nb\n"),
    "ir-values": (
        function("%1 = add i32 %x, 1, !a !0", "ret i32 %1", after="!0 = !{i32 7}"),
        function("%sum = add i32 %x, 1, !a !4", "ret i32 %sum", after="!4 = !{i32 7}"),
    ),
    "mlir-values": (
        "func.func @f() {\n%0 = a\n%1 = b %0\n}\nfunc.func @g() {\n%0 = c\nreturn %0\n}",
        "func.func @f() {\n%3 = a\n%5 = b %3\n}\nfunc.func @g() {\n%1 = c\nreturn %1\n}",
    ),
    "spirv-ids": ("OpDecorate %9 Flat\n  %9 = OpVariable", "OpDecorate %10 Flat\n %10 = OpVariable"),
    "labels": ("jne .LBB0_2\n.LBB0_2:", "jne .LBB0_7\n.LBB0_7:"),
}
CHANGED = {
    "flag": (function("%1 = add i32 %x, 1"), function("%1 = add nuw i32 %x, 1"), ["+nuw"]),
    "opcode": (function("%1 = mul i32 %x, 8"), function("%1 = shl i32 %x, 3"), ["-mul +shl"]),
    "alignment": (function("store i8 0, align 4"), function("store i8 0, align 8"), ["-align 4 +align 8"]),
    "operands": (function("%1 = sub i32 %x, %y"), function("%1 = sub i32 %y, %x"), ["other operands"]),
    "order": (function("call @a()", "call @b()"), function("call @b()", "call @a()"), ["lines in another order"]),
    "inserted": (
        function("%1 = add i32 %x, 1", "ret i32 %1"),
        function("%1 = freeze i32 %x", "%2 = add i32 %1, 1", "ret i32 %2"),
        ["+freeze"],
    ),
    "metadata": (function(after="!a = !{!0}\n!0 = !{i1 true}"), function(after="!a = !{!0}\n!0 = !{i1 false}"), None),
    "same-numbers": (
        function("br !prof !0", "fence !a !1", after="!0 = !{i32 1}\n!1 = !{i32 2}"),
        function("br !prof !0", "fence !a !1", after="!0 = !{i32 2}\n!1 = !{i32 1}"),
        None,
    ),
    "float": (function("ret double 0x3FF0000000000001"), function("ret double 0x3FF0000000000002"), None),
    "wide-constant": (f".octa 0x{'a1' * 16}", f".octa 0x{'b2' * 16}", None),
    "section-bytes": (f"  Content: {'a1' * 16}", f"  Content: {'b2' * 16}", None),
    "escapes": (r'c"\0A\00\01"', r'c"\0B\00\01"', None),
    "register": ("movl %r8d, %eax", "movl %r9d, %eax", ["-r8d +r9d"]),
    "immediate": ("add x0, x0, #1", "add x0, x0, #2", None),
    "after-semicolon": ("int a; int b;", "int a; int c;", ["-b +c"]),
    "isa-version": (".version 6.0\n; Version: 1.0", ".version 7.0\n; Version: 1.0", None),
    "spirv-version": ("; Version: 1.0", "; Version: 1.3", None),
    "own-path": ("-L/suite/Inputs/lib64/a", "-L/suite/Inputs/lib/a", None),
    "file-name": ("/usr/lib/crt1.o", "/usr/lib/Scrt1.o", None),
    "branch-target": ("jne .LBB0_1\n.LBB0_1:\nnop\n.LBB0_2:", "jne .LBB0_2\n.LBB0_1:\nnop\n.LBB0_2:", None),
    "mlir-operands": ("%0 = a\n%1 = b\n%2 = sub %0, %1", "%0 = a\n%1 = b\n%2 = sub %1, %0", ["other operands"]),
    "values-on-one-side": ("%0 = a\nb", "c\nd", None),
    "constant-after-hash": (function("%h = mul i32 %hash, 16777619"), function("%h = mul i32 %hash, 16777618"), None),
    "constant-like-an-address": (function("ret i64 u0x 0x7f1b2c003f10"), function("ret i64 u0x 0x7f1b2c003f20"), None),
    "string-like-a-hash": (f'@a = constant c"{"a1" * 16}"', f'@a = constant c"{"b2" * 16}"', None),
    "printed-hash": ("hash: 12345678", "hash: 12345679", None),
    "far-below-a-label": (".LBB0_1:\n" + "a\n" * 30_000 + "b", ".LBB0_2:\n" + "a\n" * 30_000 + "c", ["-b +c"]),
    "far-down": ("a\n" * 30_000 + "b", "a\n" * 30_000 + "c", ["-b +c"]),
}


@pytest.mark.parametrize(("old", "new"), SAME.values(), ids=SAME)
def test_what_is_ignored(old, new):
    note = note_of(old, new)
    assert note == Comparison("other", ignored=note.ignored)


def test_the_report_says_what_it_ignored():
    notes = {name: note_of(*SAME[name]) for name in ("shader-hash", "build-id", "source-path", "ir-values")}
    assert Totals(notes).lines(verbose=False) == [
        "0 of 4 tests differ",
        "2 more differ only in what is ignored: hashes",
        "1 more differ only in what is ignored: paths",
    ]


def test_a_kind_of_difference_can_be_set_aside_and_hides_no_other():
    old = function("%1 = add i32 %x, 1", "store i8 0, align 4")
    new = function("%1 = add nuw i32 %x, 1", "store i8 0, align 8", "call void @llvm.dbg()")
    ignored = (r"\bnuw\b", r"align \d+", r".*@llvm\.dbg.*")
    assert note_of(old, new, *ignored) == Comparison("other", ignored=sorted(f"`{each}`" for each in ignored))
    assert [edit.name for edit in note_of(old, new.replace(", 1", ", 2"), *ignored).edits] == ["-1 +2"]


def test_a_diff_shows_the_line_that_differs():
    old, new = (function("%1 = load i8, !range !0", after=f"!0 = !{{i8 0, i8 {end}}}") for end in (7, 9))
    assert "+!0 = !{i8 0, i8 9}" in note_of(old, new).edits[0].lines
    old, new = ([f"call void @f(i32 {side}{n})" for n in range(9)] for side in "12")
    (edit,) = note_of(function(*old), function(*new, "unreachable")).edits
    assert (edit.name, "+  unreachable" in edit.lines) == ("+unreachable", True)
    old, new = (f"{side}\n{'word ' * 100}{side}" for side in "ab")
    assert note_of(old, new).edits[0].lines[-1].endswith("word b")


@pytest.mark.parametrize(("old", "new", "names"), CHANGED.values(), ids=CHANGED)
def test_what_counts(old, new, names):
    found = [edit.name for edit in note_of(old, new).edits]
    assert found == names if names else found


def test_groups_and_totals():
    add, flagged = "%1 = add i32 %x, 1", "%1 = add nuw i32 %x, 1"
    load = "%2 = call float @dx.op.loadInput.f32(i32 4, i32 0)"
    notes = {
        "narrow": note_of(function(add), function(flagged)),
        "wide": note_of(function("%a = sub i64 %y, 9"), function("%a = sub nuw i64 %y, 9")),
        "both": note_of(function(add, "fence", load, load), function(flagged, "fence", load)),
        "grows": note_of(function("fence"), function("fence", "unreachable")),
        "same": note_of(function(add), function(add)),
    }
    lines = Totals(notes).lines(verbose=False)
    start = lines.index("3 tests: +nuw")
    assert lines[start + 1 : start + 4] == ["  both", "  narrow", "  wide"]
    assert start < lines.index("1 test: -call -dx.op.loadInput.f32") < lines.index("1 test: +unreachable")
    assert lines[lines.index("instructions, in the 4 tests whose IR differs: 7 -> 7 (+0, +0.00%)") + 1 :] == [
        *("  gained most, of 1 test:", "        +1  grows", "  lost most, of 1 test:", "        -1  both"),
        *("DXIL operations: 2 -> 1 (-1, -50.00%)", "  lost most, of 1 test:", "        -1  both"),
        *("  LoadInput: 2 -> 1 (-1, -50.00%)", "", "4 of 5 tests differ: 0 in verdict, and 4 in output alone"),
    ]


def test_output_cannot_steer_the_terminal():
    lines = Totals({"a": note_of("a", "a \x1b[2J")}).lines(verbose=True)
    assert r"    +a \x1b[2J" in lines
    assert "\x1b" not in "".join(lines)


def history(*steps):
    return [Change(maker, "f", "", text) for maker, text in steps]


@pytest.mark.parametrize(
    ("other", "maker"),
    [
        (history(("", "%5 = a"), ("one", "%5 = b ; note"), ("two", "c")), None),
        (history(("", "%1 = a"), ("one", "detour"), ("two", "c")), None),
        (history(("", "x"), ("one", "y")), ""),
        (history(("", "%1 = a"), ("one", "%1 = b"), ("two", "x")), "two"),
        (history(("", "%1 = a"), ("one", "%1 = b")), "two"),
        (history(("", "%1 = a"), ("extra", "x"), ("one", "y"), ("two", "z")), "extra"),
    ],
)
def test_the_first_pass_after_which_they_differ_for_good(other, maker):
    this = history(("", "%1 = a"), ("one", "%1 = b"), ("two", "c"))
    assert (first_divergence(other, this), first_divergence(this, other)) == (maker, maker)


@pytest.mark.parametrize(
    "stored", [[], {"other": 1}, {"other": "a", "edits": [[1]]}, {"other": "a", "instructions": [1]}, {"format": 3}]
)
def test_a_damaged_or_later_note_is_refused(stored):
    with pytest.raises(InputError, match=r"damaged|upgrade"):
        Compare.from_json(stored and {"format": 1, **stored})


def test_a_note_of_format_1_opens():
    views = [["line 1, opt's output", ["a", "b"], ["a", "c"], [[0, 0, False], [1, 1, True]]]]
    stored = {
        "format": 1,
        "other": "old",
        "lacking": ["llc"],
        "verdicts": ["FAIL", "PASS"],
        "binaries": ["the file a"],
        "instructions": [3, 2],
        "operations": {"Sin": [1, 0]},
        "parting": "they part at the pass dce",
        "edits": [["-b +c", "line 1, opt's output", ["-b", "+c"]]],
        "views": base64.b64encode(zlib.compress(json.dumps(views).encode())).decode(),
    }
    totals = Totals({"a.ll": Compare.from_json(stored)})
    assert {"1 test: -b +c", "  Sin: 1 -> 0 (-1, -100.00%)"} < set(totals.lines(verbose=True))
    assert '"rows": [[0, 0, 0], [1, 1, 1]]' in totals.html()


LINES = ["define void @f(i32 %0) {", "}", "  %1 = add i32 %0, 1", "  %2 = add i32 %1, %9, !a !0", "  br label %3", "3:"]
LINES += [
    "; <label>:3",
    "!0 = !{!1}",
    "!1 = !{}",
    "attributes #0 = { a }",
    "",
    "^bb1(%arg0: i1):",
    "\x01 %",
    ".LBB0_1:",
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(LINES), max_size=12), st.lists(st.sampled_from(LINES), max_size=12))
def test_any_two_outputs_can_be_compared_and_a_new_line_is_never_missed(old, new):
    Totals({"a": note_of("\n".join(old), "\n".join(new))}).lines(verbose=True)
    for place in range(len(old) + 1):
        assert note_of("\n".join(old), "\n".join([*old[:place], "  fence", *old[place:]])).edits
