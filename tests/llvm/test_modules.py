import copy
import gc
from pathlib import Path

import pytest
from served_opt import real_opt

from pytest_dxil.llvm import Block, Function, LlvmError, Metadata

IR = """
%handle = type { ptr }
@table = global [2 x i32] [i32 1, i32 -2]
@spare = global [2 x i32] zeroinitializer

declare %handle @open(i32 noundef)
declare void @close(%handle)

define noundef i32 @main(i32 %x, ptr align 4 byval({ i8, i8 }) %p) memory(argmem: read) nounwind "stage"="ps" {
entry:
  %h = call %handle @open(i32 range(i32 0, 9) %x) cold
  %v = load i32, ptr getelementptr (i32, ptr @table, i32 1), !note !1
  %sum = add i32 %x, %v
  br label %exit
exit:
  ret i32 %sum
}

!info = !{!0, !1, !2}
!0 = !{!"text", i32 -1, i1 true, null, ptr @open, float 1.5, !1}
!1 = !{i32 7}
!2 = distinct !{!2, !{ptr @table}}
"""


@pytest.fixture
def module(llvm):
    return llvm.parse(IR)


def named(module, name):
    return next(instruction for instruction in module.instructions if instruction.name == name)


def test_walking(module):
    main = module.function("main")
    assert [(one.name, one.is_declaration) for one in module.functions] == [
        ("open", True),
        ("close", True),
        ("main", False),
    ]
    assert [block.name for block in main.blocks] == ["entry", "exit"]
    assert [one.opcode for one in main.instructions] == ["call", "load", "add", "br", "ret"]
    call, load, add, branch, _ = main.instructions
    assert (call.callee, add.callee, call.type, add.block.function) == (module.function("open"), None, "%handle", main)
    assert add.operands == [main.arguments[0], load]
    assert set(main.arguments[0].users) == {call, add}
    assert isinstance(branch.operands[0], Block)
    assert str(add) == "%sum = add i32 %x, %v"
    assert str(module.globals[0].operands[0]) == "[2 x i32] [i32 1, i32 -2]"


def test_numbers(module):
    texts = ("i32 -5", "i1 true", f"i128 {-(2**100)}", "half 0.5", "ptr null", "<2 x i32> splat (i32 1)")
    assert [module.constant(text).number for text in texts] == [-5, True, -(2**100), 0.5, None, None]


def test_attributes(module):
    main, call = module.function("main"), named(module, "h")
    assert main.attributes == {"memory": "argmem: read", "nounwind": "", "stage": "ps"}
    assert main.return_attributes == {"noundef": ""}
    assert main.parameter_attributes == [{}, {"align": "4", "byval": "{ i8, i8 }"}]
    assert (call.attributes, call.parameter_attributes) == ({"cold": ""}, [{"range": "i32 0, 9"}])
    main.attributes.update({"memory": "none", "noinline": "", "new": 'a "b"'})
    main.parameter_attributes[1]["align"] = "16"
    del main.attributes["stage"], main.attributes["nounwind"]
    call.attributes.clear()
    assert r'#0 = { noinline memory(none) "new"="a \22b\22" }' in str(module)
    assert "align 16 %p" in str(module)
    assert str(call).endswith("%x)")


def test_metadata(module):
    mixed, single, cycle = module.metadata["info"]
    assert mixed[:4] == ["text", -1, True, None]
    assert (type(mixed[4]), mixed[5].number, mixed[6]) == (Function, 1.5, single)
    assert (type(single), list(single), str(single)) == (Metadata, [7], "!{i32 7}")
    assert cycle[0] is cycle
    load = named(module, "v")
    assert (load.metadata("note"), load.metadata("other")) == (single, None)
    load.set_metadata("note", None)
    load.set_metadata("other", [3])
    module.add_metadata("new", ["a", 2, False, None, [single], module.function("main")])
    assert (load.metadata("note"), list(load.metadata("other"))) == (None, [3])
    (added,) = module.metadata["new"]
    assert (added[:4], list(added[4]), added[5].name) == (["a", 2, False, None], [single], "main")


def test_edits_reach_the_child_and_leave_the_original(llvm, module):
    add, x = named(module, "sum"), module.function("main").arguments[0]
    product = add.insert_before("%product = mul i32 %1, %0", x, module.constant("i32 8"))
    add.insert_before(module.function("close"), named(module, "h"))
    least = add.insert_before(module.declare("i32 @llvm.smin.i32(i32, i32)"), product, x)
    least.set_operand(1, module.constant("i32 100"))
    least.name = "least"
    add.replace_uses_with(least)
    add.erase()
    before = str(module)
    after = str(llvm.run(module, "instcombine"))
    assert "%product = shl i32 %x, 3" in after
    assert "call void @close(%handle %h)" in after
    assert "%least = call i32 @llvm.smin.i32(i32 %product, i32 100)" in after
    assert str(module) == before


def test_the_round_trip_keeps_the_order_of_uses(llvm):
    ir = "define void @f(i1 %c) {\nbr i1 %c, label %b, label %a\nb:\nbr label %z\nz:\nret void\na:\nbr label %z\n}"
    ir = ir.replace("\n}", "\nuselistorder label %z, { 1, 0 }\n}")
    assert str(llvm.parse(llvm.parse(ir))).split("\n")[2:] == real_opt("-S", stdin=ir).stdout.decode().split("\n")[2:]


def test_what_passes_print_is_captured(llvm, capsys):
    llvm.run("", "print<dxil-metadata>", triple="dxil--shadermodel6.1-hull")
    assert "Target Shader Stage : hull\n" in capsys.readouterr().err


REFUSED = {
    "erase-a-used-value": (lambda m: named(m, "v").erase(), "still used by `%sum = "),
    "erase-a-called-function": (lambda m: m.function("open").erase(), "@open is still used"),
    "erase-a-global-behind-a-constant": (lambda m: m.globals[0].erase(), "@table is still used"),
    "erase-a-block": (lambda m: m.function("main").blocks[1].erase(), "only instructions"),
    "another-type": (lambda m: named(m, "sum").set_operand(0, m.constant("i8 1")), "type i8, where i32 is needed"),
    "another-function": (lambda m: named(m, "sum").set_operand(0, m.function("open").arguments[0]), "another function"),
    "replace-a-constant": (lambda m: m.constant("i32 1").replace_uses_with(m.constant("i32 2")), "can be replaced"),
    "a-global-by-a-local": (lambda m: m.globals[0].replace_uses_with(m.function("main").arguments[1]), "of its kind"),
    "name-a-void": (lambda m: setattr(m.instructions[-1], "name", "x"), "cannot be named"),
    "name-a-constant": (lambda m: setattr(m.constant("i32 1"), "name", "x"), "cannot be named"),
    "attributes-of-an-add": (lambda m: named(m, "sum").attributes, "only a call has attributes"),
    "an-attribute-without-its-value": (lambda m: m.function("main").attributes.update(memory=""), "expected"),
    "ill-typed-text": (lambda m: named(m, "sum").insert_before("fadd float %0, 1.0", named(m, "v")), "type 'i32'"),
    "two-instructions": (lambda m: named(m, "sum").insert_before("fence acquire fence release"), "one instruction"),
    "a-terminator": (lambda m: named(m, "sum").insert_before("ret void"), "one instruction"),
    "a-phi": (lambda m: named(m, "sum").insert_before("phi i32 [ 0, %entry ]"), "one instruction"),
    "its-own-operand": (lambda m: named(m, "sum").insert_before("%a = add i32 %a, 1"), "only constants"),
    "the-scratch-function": (lambda m: named(m, "sum").insert_before("call void @new()"), "only constants"),
    "wrong-arguments": (lambda m: named(m, "sum").insert_before(m.function("open")), r"@open does not take \(\)"),
    "a-self-made-constant": (lambda m: m.constant("ptr @new"), "is not a constant"),
    "another-signature": (lambda m: m.declare("void @open()"), "with another type"),
    "a-local-in-metadata": (lambda m: m.add_metadata("x", [named(m, "v")]), "metadata holds"),
    "a-string-as-a-node": (lambda m: m.add_metadata("x", "text"), "is a list"),
    "a-made-up-location": (lambda m: named(m, "v").set_metadata("dbg", [1]), "not set"),
    "no-such-function": (lambda m: m.function("mian"), "nearest names are main"),
}


@pytest.mark.parametrize(("edit", "message"), REFUSED.values(), ids=REFUSED)
def test_an_edit_that_would_crash_llvm_is_refused(module, edit, message):
    before = str(module)
    with pytest.raises(LlvmError, match=message):
        edit(module)
    assert str(module) == before


def test_values_stay_in_their_module(llvm, module):
    with pytest.raises(LlvmError, match="belongs to another module"):
        named(module, "sum").set_operand(0, llvm.parse("").constant("i32 1"))
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(named(module, "sum"))


def test_a_broken_module_is_not_sent(llvm, module):
    module.instructions[-1].erase()
    with pytest.raises(LlvmError, match="does not have terminator"):
        llvm.run(module, "gvn")


def test_every_member_raises_once_the_module_is_closed(module):
    main = module.function("main")
    objects = [module, main, main.blocks[0], named(module, "h"), main.arguments[0], module.metadata["info"][0]]
    attributes = main.attributes
    module.close()
    uses = [lambda: dict(attributes), lambda: attributes.update(cold=""), lambda: bytes(module), main.erase]
    uses += [lambda: module.constant("i32 1"), lambda: module.add_metadata("x", []), lambda: objects[-1][0]]
    for one in objects:
        names = [name for name in dir(one) if isinstance(getattr(type(one), name, None), property)]
        uses += [one.__str__, *(lambda one=one, name=name: getattr(one, name) for name in names)]
    assert len(uses) > 50
    for use in uses:
        with pytest.raises(ReferenceError, match="module is closed"):
            use()
    assert repr(main) == "<Function, gone>"


def test_what_an_edit_frees_raises(module):
    main, table, spare = module.function("main"), *module.globals
    gep, node = named(module, "v").operands[0], module.metadata["info"][2][1]
    inside = [main, main.arguments[0], main.blocks[0], named(module, "sum")]
    table.replace_uses_with(spare)
    assert "@spare" in str(named(module, "v"))
    table.erase()
    main.erase()
    for freed in (gep, node, table, *inside):
        with pytest.raises(ReferenceError, match="was erased"):
            str(freed)
    module.verify()


def test_a_value_keeps_its_module_alive(llvm):
    add = named(llvm.parse(IR), "sum")
    gc.collect()
    assert add.block.function.name == "main"


def test_bad_sources(llvm, tmp_path):
    (tmp_path / "bad.ll").write_text("\n  oops")
    for source, message in [
        (tmp_path / "bad.ll", "bad.ll:2:3: error: expected top-level entity"),
        (Path("gone.ll"), "gone.ll: cannot be read"),
        ("file.ll", r"write Path\('file.ll'\)"),
    ]:
        with pytest.raises(LlvmError, match=message):
            llvm.parse(source)


def test_a_fatal_error_while_parsing_spares_this_process(llvm):
    with pytest.raises(LlvmError, match="LLVM ERROR: Unsupported Shader Model"):
        llvm.parse("", triple="dxil-pc-shadermodel6.99-compute")
