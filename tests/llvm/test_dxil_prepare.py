import re

import pytest
from served_opt import real_opt

from pytest_dxil.llvm import Pass

TRIPLE = 'target triple = "dxil-pc-shadermodel6.6-library"\n'
GLOBALS = """
%pair = type { i32, float }
@float = global float 0.0
@shared = addrspace(3) global float undef
@array = global [4 x float] zeroinitializer
@matrix = global [2 x [4 x float]] zeroinitializer
@pair = global %pair zeroinitializer
@pointers = global [2 x ptr] zeroinitializer
"""
ACCESSES = {
    "load": "load {type}, ptr {pointer}",
    "store": "store {type} zeroinitializer, ptr {pointer}",
    "getelementptr": "getelementptr {type}, ptr {pointer}, i32 1",
    "atomicrmw": "atomicrmw xchg ptr {pointer}, {type} zeroinitializer monotonic",
    "cmpxchg": "cmpxchg ptr {pointer}, {type} 0, {type} 1 monotonic monotonic",
}
# A global, the instructions before the access, and its pointer.
PLACES = {
    "global": ("@g = global TYPE undef", "", "@g"),
    "global-array": ("@g = global [4 x TYPE] undef", "", "@g"),
    "shared-array": ("@g = addrspace(3) global [4 x TYPE] undef", "", "addrspace(3) @g"),
    "alloca": ("", "%a = alloca TYPE", "%a"),
    "stack-array": ("", "%a = alloca [4 x TYPE]", "%a"),
    "constant-gep": ("@g = global [4 x TYPE] undef", "", "getelementptr (i16, ptr @g, i32 2)"),
    "constant-geps": (
        "@g = global [4 x TYPE] undef",
        "",
        "getelementptr (i16, ptr getelementptr (i8, ptr @g, i32 4), i32 2)",
    ),
    "field": ("", "%a = alloca {i16, TYPE}\n%e = getelementptr {i16, TYPE}, ptr %a, i32 0, i32 1", "%e"),
}


def prepared(opt, body, declarations=GLOBALS):
    text = opt.text(f"{TRIPLE}{declarations}\ndefine void @f(ptr %p) {{\n{body}\nret void\n}}", "dxil-prepare")
    return re.findall(r"^  (?!ret)(.*)", text, re.MULTILINE)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("access", ACCESSES)
def test_a_cast_only_where_the_type_differs(opt, access, place):
    declaration, setup, pointer = PLACES[place]
    body = f"{setup}\n{ACCESSES[access].format(type='i32', pointer=pointer)}"
    same, other = (
        prepared(opt, body.replace("TYPE", held), declaration.replace("TYPE", held)) for held in ("i32", "float")
    )
    assert not any("bitcast" in line for line in same)
    space = " addrspace(3)" if "addrspace" in pointer else ""
    assert other[-2] == f"%1 = bitcast ptr {pointer} to ptr{space}"
    assert re.match(rf"(%2 = )?{access} .*ptr{re.escape(space)} %1,", other[-1])


CAST_POINTERS = {
    "one-type-on-an-argument": ("store i32 0, ptr %p\nload i32, ptr %p", []),
    "an-atomic-offers-no-type": ("atomicrmw add ptr %p, i32 1 monotonic", ["%p"]),
    "a-load-types-an-atomic": ("load i32, ptr %p\natomicrmw add ptr %p, i32 1 monotonic", []),
    "no-type-is-i8": ("atomicrmw add ptr %p, i8 1 monotonic", []),
    "two-types-are-i8": ("load i8, ptr %p\nload i32, ptr %p", ["%p"]),
    "one-misuse-casts-all": ("load float, ptr @float\nload i32, ptr @float", ["@float", "@float"]),
    "a-stored-pointer-offers-no-type": ("store ptr @float, ptr %p\nload float, ptr @float", ["%p"]),
    "a-slot-that-is-only-stored-to": ("%s = alloca ptr\nstore ptr %p, ptr %s", []),
    "a-slot-that-is-loaded": ("%s = alloca ptr\nstore ptr %p, ptr %s\nload ptr, ptr %s", ["%s", "%s"]),
    "a-rebuilt-load-has-no-type": ("%q = load ptr, ptr %p\nload i8, ptr %q", ["%p", "%2"]),
    "a-kept-load-has-one": ("%q = load ptr, ptr @pointers\nload i32, ptr %q", []),
    "only-one-level-of-array": ("load float, ptr @matrix", ["@matrix"]),
    "a-row": ("load [4 x float], ptr @matrix", []),
    "a-first-field-is-no-element": ("load i32, ptr @pair", ["@pair"]),
    "a-constant-gep-has-a-type": ("load float, ptr getelementptr (%pair, ptr @pair, i32 0, i32 1)", []),
    "a-constant-gep-offers-one": (
        "load float, ptr @float\nload i16, ptr getelementptr (i16, ptr @float, i32 1)",
        ["@float"],
    ),
    "a-function": ("load i8, ptr @f", ["@f"]),
    "null": ("load i32, ptr null", ["null"]),
    "a-vector-of-pointers": ("getelementptr i32, <2 x ptr> poison, i32 1", []),
}


@pytest.mark.parametrize(("body", "pointers"), CAST_POINTERS.values(), ids=CAST_POINTERS)
def test_pointee_types(opt, body, pointers):
    assert re.findall(r"bitcast ptr (.*) to", "\n".join(prepared(opt, body))) == pointers


def test_a_dead_constant_offers_no_type(opt):
    body = "%dead = freeze ptr getelementptr (i16, ptr @float, i32 1)\nstore float 1.0, ptr @float\nret void"
    ir = f"{TRIPLE}{GLOBALS}define void @f() {{\n{body}\n}}"
    assert "bitcast" in opt.text(ir, "dxil-prepare")
    assert "bitcast" not in opt.text(ir, "dce,dxil-prepare")


def test_loads_and_stores_are_rebuilt(opt):
    body = """store volatile i32 0, ptr %p, align 1
        %v = load atomic i64, ptr %p acquire, align 16, !noundef !{}
        %w = add i64 %v, 1"""
    assert prepared(opt, body) == [
        "%1 = bitcast ptr %p to ptr",
        "store i32 0, ptr %1, align 4",
        "%2 = bitcast ptr %p to ptr",
        "%3 = load i64, ptr %2, align 8",
        "%w = add i64 %3, 1",
    ]


def test_a_rebuilt_load_keeps_its_source_line(opt):
    debug_info = """
        !llvm.module.flags = !{!0}
        !0 = !{i32 2, !"Debug Info Version", i32 3}
        !llvm.dbg.cu = !{!1}
        !1 = distinct !DICompileUnit(language: DW_LANG_C, file: !DIFile(filename: "a", directory: ""))
        !2 = distinct !DISubprogram(name: "f", type: !4, unit: !1, spFlags: DISPFlagDefinition)
        !3 = !DILocation(line: 7, scope: !2)
        !4 = !DISubroutineType(types: !{})"""
    ir = f"{TRIPLE}{GLOBALS}define void @f() !dbg !2 {{\nload i32, ptr @float, !dbg !3\nret void\n}}{debug_info}"
    assert re.search(r"to ptr, !dbg (!\d+)\n.* = load i32, ptr %1, align 4, !dbg \1\n", opt.text(ir, "dxil-prepare"))


def test_a_long_chain_of_pointers(opt):
    chain = "\n".join(f"%p{n + 1} = load ptr, ptr %p{n or ''}" for n in range(3000))
    lines = prepared(opt, chain)
    assert lines[-2:] == ["%5999 = bitcast ptr %5998 to ptr", "%6000 = load ptr, ptr %5999, align 4"]


def test_the_casts_survive_llvms_own_reader(opt):
    text = opt.text(
        f"{TRIPLE}{GLOBALS}define void @f() {{\nload i32, ptr addrspace(3) @shared\nret void\n}}", "dxil-prepare"
    )
    assert real_opt("-S", stdin=text).stdout.decode() == text


def test_attributes(opt):
    ir = """
    declare noundef signext "r" range(i8 0, 2) i8 @callee(ptr noundef nonnull captures(none) "p", ...) #0
    define void @f(ptr byval(i32) align 4 nofree %p, ptr byref(i32) %q) {
      call noundef signext "r" i8 (ptr, ...) @callee(ptr noundef nonnull "p" %p, i8 noundef zeroext 1) #1
      ret void
    }
    attributes #0 = { nofree nounwind memory(none) "frame-pointer"="all" "fp32-denorm-mode"="ftz"
                      "waveops-include-helper-lanes" }
    attributes #1 = { willreturn cold "call" }
    """
    text = opt.text(TRIPLE + ir, "dxil-prepare")
    assert 'declare signext i8 @callee(ptr nonnull "p", ...) #0' in text
    assert "define void @f(ptr byval(i32) align 4 %p, ptr %q)" in text
    assert 'call signext "r" i8 (ptr, ...) @callee(ptr nonnull "p" %p, i8 zeroext 1) #1' in text
    assert '#0 = { nounwind memory(none) "fp32-denorm-mode"="ftz" "waveops-include-helper-lanes" }' in text
    assert '#1 = { cold "call" }' in text


@pytest.mark.parametrize(
    ("version", "kept"), [("i32 0, i32 0", True), ("i32 0, i32 1", False), ("i32 1, i32 0", False), ("", False)]
)
def test_experimental_attributes_need_validator_0_0(opt, version, kept):
    ir = 'declare "exp-r" i8 @f() "exp-f" "export"' + (version and f"\n!dx.valver = !{{!0}}\n!0 = !{{{version}}}")
    assert re.findall(r'"(exp.*?)"', opt.text(TRIPLE + ir, "dxil-prepare")) == (["exp-r", "exp-f"] if kept else [])


def test_it_preserves_the_metadata_whose_attributes_it_removes(opt, tmp_path):
    (tmp_path / "count.py").write_text("def entries(module, metadata): print(len(metadata.entries))")
    opt.passes = [Pass("count", f"{tmp_path}/count.py:entries", requires=["dxil-metadata"])]
    ir = TRIPLE + 'declare void @f() "hlsl.shader"="pixel"'
    assert opt("-passes=dxil-prepare,count,count", "-disable-output", stdin=ir).stderr == b"1\n0\n"
