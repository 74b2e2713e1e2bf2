"""Writes a small tree with the interface of DXC's `utils/hct`, in its older or its newer layout."""

import json

# Every description in the tree: it would break out of HTML, reStructuredText, a C++ comment or a C++ string.
AWKWARD = (
    "- <script>document.title='ran'</script> <img src=x onerror=\"document.title='ran'\"> &amp; *a* `b`_ |c| "
    "javascript:d e@f.example */ é {{ 7*7 }} ??/ :: \\"
)
EXPERIMENTAL = 0x80000000

_DATABASE = """
from types import SimpleNamespace as Record


def operand(type, name, **more):
    return Record(**{"llvm_type": type, "name": name, "doc": TEXT, "is_const": False, "enum_name": "",
                     "max_value": None, **more})


def operation(opcode, name, op_class, overloads, result, *operands, **more):
    return Record(**{
        "is_dxil_op": True, "dxil_opid": opcode, "name": name, "dxil_class": op_class, "oload_types": overloads,
        "ops": [operand(result, ""), operand("i32", "opcode"), *operands], "category": "Toys", "fn_attr": "",
        "doc": TEXT, "remarks": ".. raw:: html\\n\\n   " + TEXT, "shader_model": (6, 0),
        "shader_model_translated": (), "shader_stages": (), "props": {}, **more})


def enum(name, *members):
    return Record(name=name, doc=TEXT, is_internal=False,
                  values=[Record(name=name, value=value, doc=TEXT) for name, value in members])


def rule(number, name, message):
    return Record(rule_id=number, name=name.upper(), enum_name=name.replace(".", ""), category="Toys", doc=TEXT,
                  err_msg=message)


def parameter(name, type, qualifier, like):
    return Record(name=name, type_name=type, param_qual=qualifier, template_id_idx=like, component_id_idx=like)


def intrinsic(name, unsigned, **more):
    return Record(key=name, enum_name="IOP_" + name, unsigned_op=unsigned, ns="Intrinsics", readnone=True,
                  params=[parameter(name, "float<2@3>", "AR_QUAL_OUT", 1),
                          parameter("x", "float<2@3>", "AR_QUAL_IN | AR_QUAL_OUT", 1)], **more)


everything = [
    Record(is_dxil_op=False, llvm_id=8, name="Add", llvm_name="BinaryOperator", is_allowed=True, oload_types="wi",
           ops=[operand("$o", ""), operand("$o", "a"), operand("$o", "b")], props={"counters": ["ints"]}, doc=TEXT),
    operation(0, "Twist", "Knob", "hf", "$o", operand("$o", "value"),
              operand("u8", "way", is_const=True, enum_name="Way", max_value=1), fn_attr="rn", is_wave=True,
              shader_stages=("pixel", "node"), shader_model=(6, 2), shader_model_translated=(6, 0),
              props={"counters": ["ints"]}),
    operation(1, "Fetch", "CBufferLoad", "v", "v", operand("res", "handle")),
]
if NEWER:
    everything += [
        operation(2, "Reserved0", "Reserved", "v", "v"),
        operation(0x80000000, "Blend", "Blend", "f<f,o", "$x0", operand("$x1", "matrix"), shader_model=(6, 10),
                  shader_stages=("tile",), is_convergent=True),
    ]
dxil = Record(
    enums=[enum("Way", ("Left", 0), ("Right", 4)), enum("OpCode"), enum("SemanticKind", ("Depth", 0), ("Invalid", 0))],
    counters=["ints"],
    passes=[Record(name="toy-fold", type_name="ToyFold", category_lib="llvm", doc=TEXT,
                   args=[Record(name="depth", type_name="unsigned", doc=TEXT)]),
            Record(name="toy-idle", type_name="ToyIdle", category_lib="llvm", doc=TEXT, args=[])],
    val_rules=[rule(0, "Toy.Loose", "%0 must be %1."), rule(1, "Toy.Exact", "%0 of %1 must be a constant."),
               rule(2, "Toy.Awkward", TEXT)],
    sigpoint_table=[["SigPoint"], ["PSIn", "Invalid", "Pixel", "Vertex", "Input"],
                    ["PSOut", "Invalid", "Pixel", "Target", "Output"]],
    interpretation_table=[["Semantic", "PSIn", "PSOut"], ["Depth", "NA", "NotPacked _61"]],
    **({"get_all_insts": lambda: iter(everything)} if NEWER else {"instr": everything}),
)
stored = {"opcode": 40, "unsigned_opcode": 41, "min_shader_model": 0x6A} if NEWER else {}
hlsl = Record(intrinsics=[intrinsic("spin", "IOP_uspin", **stored), intrinsic("bend", "")])
"""

_HELPERS = """
from hctdb import dxil, everything, hlsl

print("a database may print while it loads")
get_db_dxil = lambda: dxil
get_db_hlsl = lambda: hlsl


def names():
    return [each.name for each in everything if each.is_dxil_op]


def broken():
    raise KeyError("no such table")
"""


def write_tree(folder, newer=True):
    (folder / "utils/hct").mkdir(parents=True)
    (folder / "utils/version").mkdir()
    (folder / "utils/hct/hctdb.py").write_text(f"TEXT = {AWKWARD!a}\nNEWER = {newer}\n{_DATABASE}")
    (folder / "utils/hct/hctdb_instrhelp.py").write_text(_HELPERS)
    release = {"version": {"major": "1", "minor": "2", "rev": "3"}}
    (folder / "utils/version/latest-release.json").write_text(json.dumps(release))
    return folder
