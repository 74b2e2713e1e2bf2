import io
import os
import re
import subprocess

import docutils.core
import docutils.nodes
import pytest
from references import llvm_tool, program
from tiny_dxc import AWKWARD

from pytest_dxil.dxil import load, rendering
from pytest_dxil.dxil.model import FLAGS, STAGES

TABLES = ["enums", "oloads", "valfns", "passes", "valrules", "intrinsics", "sigpoints"]
MODELS = [(5, 11), *((6, minor) for minor in range(11)), (7, 0)]


@pytest.fixture(params=["shipped", "checkout"])
def db(request, tree):
    return load(tree if request.param == "checkout" else None)


def generate(kind, db):
    return rendering.generate(kind, db)


def run_cpp(folder, db, kinds, main, flags=("-std=c++11",), libraries=(), arguments=()):
    for kind in kinds:
        (folder / f"{kind}.h").write_text(generate(kind, db), encoding="utf-8")
    (folder / "main.cpp").write_text("".join(f'#include "{kind}.h"\n' for kind in kinds) + main)
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wno-misleading-indentation"]
    subprocess.run([program("g++"), *strict, *flags, "main.cpp", "-o", "main", *libraries], cwd=folder, check=True)
    return subprocess.run([folder / "main", *arguments], check=True, stdout=subprocess.PIPE).stdout.decode()


@pytest.mark.parametrize("kind", ["docs-ref", "docs-spec", "inst-header", "enums", "oloads", "valfns"])
def test_each_operation_is_named(kind, db):
    words = set(re.findall(r"\w+", generate(kind, db).replace("\\_", "_").replace("DxilInst_", "")))
    assert {operation.name for operation in db.operations if not operation.reserved} <= words


def camel(name):
    return name.title().replace("_", "")


def probes(db):
    """Yield pairs of a C++ expression in `op`, and what it must be for an operation."""
    yield "isOperation(op)", lambda op: not op.reserved
    for flag in FLAGS:
        yield f"is{camel(flag)}(op)", lambda op, flag=flag: flag in op.flags
    for name in {op.attribute for op in db.operations} - {""}:
        yield f"is{camel(name)}(op)", lambda op, name=name: op.attribute == name
    for name in {counter for op in db.operations for counter in op.counters}:
        yield f"countsAs{camel(name)}(op)", lambda op, name=name: name in op.counters
    for name in ["void", "f16", "f32", "f64", "i1", "i8", "i16", "i32", "i64", "udt", "object", "vector<f32>"]:
        yield f'isOverloadLegal(op, "{name}")', lambda op, name=name: name in (op.overloads or ["void"])
    yield 'isOverloadLegal(op, "object", 1)', lambda op: ("object",) in op.overload_sets[1:2]
    yield "findOperation(op) ? findOperation(op)->numOperands : 0", lambda op: len(op.operands)
    yield "lowestShaderModel(op, true).minorVersion", lambda op: (op.translated_shader_model or op.shader_model)[1]
    for stage in STAGES:
        for model in MODELS:
            call = f"isAllowedIn(op, Stage::{camel(stage)}, {model[0]}, {model[1]})"
            yield call, lambda op, stage=stage, model=model: not op.reserved and op.is_allowed_in(stage, model)


def table_rows(db):
    """Yield pairs of a C++ statement and the lines that it must print."""
    yield (
        'for (auto &o : Operations) printf("%u %s %s\\n", o.opcode, o.name, o.signature);',
        [f"{op.opcode} {op.name} {op.signature}" for op in db.operations],
    )
    values = [(f"{enum.name}::{each.name}", each.value) for enum in db.enums for each in enum.values]
    yield (
        f'for (unsigned v : {{{", ".join(f"unsigned({name})" for name, _ in values)}}}) printf("%u\\n", v);',
        [str(value) for _, value in values],
    )
    yield (
        'for (unsigned op = 0; op < 99; ++op) if (isLlvmInstructionAllowed(op)) printf("%u\\n", op);',
        [str(number) for number in sorted(each.opcode for each in db.instructions if each.allowed)],
    )
    yield (
        "for (auto &p : Passes) for (unsigned i = 0; i < p.numOptions; ++i) "
        'printf("%s %s %s %d%d\\n", p.name, p.options[i].name, p.options[i].description, '
        'isPassOption(p.name, p.options[i].name), isPassOption(p.name, "?"));',
        [f"{each.name} {option.name} {option.description} 10" for each in db.passes for option in each.options],
    )
    yield (
        'for (auto &r : Rules) printf("%u %s %s\\n", r.number, r.name, r.message);',
        [f"{rule.number} {rule.name} {rule.message}" for rule in db.rules],
    )
    yield (
        'for (auto &i : Intrinsics) printf("%u %s %s\\n", unsigned(i.op), i.name, i.signature[i.numParameters].type);',
        [f"{each.opcode} {each.name} {(each.result, *each.parameters)[-1].type}" for each in db.intrinsics],
    )
    yield (
        'unsigned s = 0; for (auto &row : Interpretations) { for (auto &cell : row) if (strcmp(cell.kind, "NA")) '
        'printf("%u %s %s %u\\n", s, SignaturePoints[&cell - row].name, cell.kind, cell.minorVersion); ++s; }',
        [
            f"{semantic.value} {use.point} {use.kind} {use.shader_model[1]}"
            for semantic in db.enum("SemanticKind").values
            for use in db.interpretations
            if use.semantic == semantic.name
        ],
    )


def test_compiled_predicates_and_tables_agree_with_the_database(db, tmp_path):
    opcodes = [*range(300), 0x7FFFFFFF, 0x80000000, 0x80000001, 0xFFFFFFFF]
    expressions, answers = zip(*probes(db), strict=True)
    statements, tables = zip(*table_rows(db), strict=True)
    main = (
        "#include <cstdio>\n#include <initializer_list>\nusing namespace dxil;\nint main() {\n"
        f"for (unsigned op : {{{', '.join(f'{opcode}u' for opcode in opcodes)}}}) {{\n"
        + "".join(f'printf("%u ", unsigned({expression}));\n' for expression in expressions)
        + "\n".join(['puts(""); }', *statements, "}"])
    )
    lines = run_cpp(tmp_path, db, TABLES, main).splitlines()
    for opcode, line in zip(opcodes, lines, strict=False):
        op = db.find(opcode)
        got = dict(zip(expressions, map(int, line.split()), strict=True))
        assert got == {name: answer(op) if op else 0 for name, answer in zip(expressions, answers, strict=True)}, opcode
    assert lines[len(opcodes) :] == [line for table in tables for line in table]


WRAPPER_MAIN = """
#include <cstdio>
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"
int main(int, char **argv) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic error;
  auto module = llvm::parseAssemblyString(argv[1], error, context);
  for (llvm::Instruction &each : module->getFunction("main")->front()) {
    RECOGNISE
    if (dxil::LlvmInst_Add add{&each})
      printf("add of %s", add.get_b()->getName().data());
    dxil::DxilInst_WaveActiveOp wave(&each);
    if (wave && wave.isArgumentListValid() && wave.get_value()->hasName()) {
      int before = wave.get_op_val();
      wave.set_op_val(-1);
      printf(" of %s: %d then %d", wave.get_value()->getName().data(), before, wave.get_op_val());
    }
    puts("");
  }
}
"""


def test_wrappers_recognise_each_operation_in_real_ir(tmp_path, tree):
    db = load()
    calls = [
        f"call void (...) @dx.op.any({', '.join([f'i32 {op.opcode}'] * len(op.operands))})" for op in db.operations
    ]
    others = {
        "call void (...) @dx.op.any(i32 4)": "LoadInput 0",
        "call void (...) @dx.op.any()": "",
        "call void (...) @dx.op.any(i32 %x)": "",
        "call void (...) @other(i32 4)": "",
        "%sum = add i32 1, %x": "add of x",
        "call i32 @dx.op.waveActiveOp.i32(i32 119, i32 %sum, i8 3, i8 0)": "WaveActiveOp 1 of sum: 3 then -1",
        "ret void": "",
    }
    # LLVM sees a callee only where the call has the function's own type.
    ir = "declare void @dx.op.any(...)\ndeclare void @other(...)\n"
    ir += "declare i32 @dx.op.waveActiveOp.i32(i32, i32, i8, i8)\n"
    ir += "\n".join(["define void @main(i32 %x) {", *calls, *others, "}"])
    recognise = "\n".join(
        f'if (dxil::DxilInst_{op.name} view{{&each}}) printf("{op.name} %d", view.isArgumentListValid());'
        for op in db.operations
    )
    # The checkout's header goes into the same compile, under another namespace: LLVM's headers are slow to read.
    (tmp_path / "toy.h").write_text(generate("inst-header", load(tree)), encoding="utf-8")
    main = '#define dxil toy\n#include "toy.h"\n#undef dxil\nstatic_assert(toy::DxilInst_Twist::arg_way == 2);\n'
    asked = subprocess.run([llvm_tool("llvm-config"), "--includedir", "--libdir", "--libs"], capture_output=True)
    headers, libraries, library = asked.stdout.decode().split()
    output = run_cpp(
        tmp_path,
        db,
        ["inst-header"],
        main + WRAPPER_MAIN.replace("RECOGNISE", recognise),
        ["-std=c++17", "-isystem", headers],
        [f"-L{libraries}", f"-Wl,-rpath,{libraries}", library],
        [ir],
    )
    assert output.splitlines() == [*(f"{op.name} 1" for op in db.operations), *others.values()]


def test_the_specification_is_valid_and_its_descriptions_are_text(db):
    warnings = io.StringIO()
    document = docutils.core.publish_doctree(generate("docs-spec", db), settings_overrides={"warning_stream": warnings})
    assert warnings.getvalue() == ""
    cells = list(document.findall(docutils.nodes.entry))
    assert {node.tagname for cell in cells for node in cell.findall()} == {"entry", "paragraph", "#text"}
    texts = {cell.astext() for cell in cells}
    assert {op.name for op in db.operations} <= texts
    assert (AWKWARD in texts) == db.from_checkout
    assert not list(document.findall(docutils.nodes.raw))


def test_output_goes_to_a_file_that_is_touched_only_when_it_changes(command, tmp_path):
    output = tmp_path / "enums é.h"
    assert command("gen", "enums", "-o", output).out == ""
    assert output.read_text() == command("gen", "enums").out
    os.utime(output, (1, 1))
    command("gen", "enums", "-o", output)
    assert output.stat().st_mtime == 1
