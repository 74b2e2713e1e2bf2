"""Reads the database of a checkout of DXC, by running its `hctdb`.

That happens in a child, since its modules have global names and caches, and may exit.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pytest_dxil.dxil import model
from pytest_dxil.errors import InputError
from pytest_dxil.process.isolation import Child, ChildCrashed

_Result = TypeVar("_Result")
_ENTRY = os.path.join("utils", "hct", "hctdb_instrhelp.py")

_OVERLOADS = {
    "h": "f16",
    "f": "f32",
    "d": "f64",
    "1": "i1",
    "8": "i8",
    "w": "i16",
    "i": "i32",
    "l": "i64",
    "u": "udt",
    "o": "object",
}
# A code that is not here, such as `i32` or one of a newer DXC, stays as it is.
_TYPES = {
    "v": "void",
    "h": "half",
    "f": "float",
    "d": "double",
    "pf32": "float*",
    "int2": "<2 x i32>",
    "u8": "i8",
    "u16": "i16",
    "u32": "i32",
    "u64": "i64",
    "$o": "$T",
    "$x0": "$T",
    "$x1": "$T1",
    "$x2": "$T2",
    "$x3": "$T3",
    "obj": "$T",
    "$obj": "$T",
    "udt": "$T*",
    "$udt": "$T*",
    "$gsptr": "$T addrspace(3)*",
    "$vec2": "<2 x $T>",
    "$vec9": "<9 x $T>",
    **{f"$x_gs{index}": f"$T{index or ''} addrspace(3)*" for index in range(4)},
    "$elt": "element($T)",
    "$o_i1": "shaped($T, i1)",
    "$o_i32": "shaped($T, i32)",
    **{name: f"%dx.types.{name}" for name in ("SamplePos", "fouri32", "i32c", "splitdouble", "twoi32", "waveMatProps")},
    "$cb": "%dx.types.CBufRet.$T",
    "$r": "%dx.types.ResRet.$T",
    "$vec4": "%dx.types.four$T",
    "dims": "%dx.types.Dimensions",
    "hit_object": "%dx.types.HitObject",
    "nodehandle": "%dx.types.NodeHandle",
    "nodeproperty": "%dx.types.NodeInfo",
    "noderecordhandle": "%dx.types.NodeRecordHandle",
    "noderecordproperty": "%dx.types.NodeRecordInfo",
    "res": "%dx.types.Handle",
    "resbind": "%dx.types.ResBind",
    "resproperty": "%dx.types.ResourceProperties",
    "waveMat": "%dx.types.waveMatrix*",
}
_ATTRIBUTES = {"rn": "readnone", "ro": "readonly", "amo": "argmemonly", "nd": "noduplicate", "nr": "noreturn", "wv": ""}
_OPERATION_FLAGS = {flag: f"is_{flag}" for flag in model.FLAGS} | {
    "derivative": "is_deriv",
    "uniform_inputs": "requires_uniform_inputs",
}
_INTRINSIC_FLAGS = {
    **{name: name for name in ("argmemonly", "hidden", "readnone", "readonly", "wave")},
    "static": "static_member",
    "vulkan": "vulkanSpecific",
}
_IRREGULAR_CLASSES = {
    "CBufferLoad": "cbufferLoad",
    "CBufferLoadLegacy": "cbufferLoadLegacy",
    "GSInstanceID": "gsInstanceID",
}
# DXC's headers number these by position and ignore its database's numbers, some of which repeat or skip.
_BY_POSITION = {"OpCodeClass", "PackingKind", "SemanticInterpretationKind", "SemanticKind", "SigPointKind"}
_OPEN_TYPES = {-1: "$classT", -2: "...", -3: "$funcT", -4: "$funcT2"}


def entry_module(tree: str) -> str:
    """Return the path of the module that opens a checkout's database."""
    path = os.path.join(tree, _ENTRY)
    if not os.path.isdir(tree):
        raise InputError("no such folder; --dxc-source, dxc_source and HLSL_SRC_DIR name a DXC checkout", tree)
    if not os.path.isfile(path):
        top = enclosing(tree)
        hint = f"; did you mean {top}?" if top else ""
        raise InputError(f"no such file, so {tree} is not the top of a DXC checkout{hint}", path)
    return path


def enclosing(path: str) -> str | None:
    """Return the checkout that holds `path`."""
    return next((str(folder) for folder in Path(path).absolute().parents if (folder / _ENTRY).is_file()), None)


def run_apart(function: Callable[..., _Result], *args: Any, blame: str) -> _Result:
    """Call `function` in a new interpreter. If that dies or hangs, the error names the file `blame`."""
    # A fixed seed, so that code which walks a set writes the same text each time.
    with contextlib.closing(Child({**os.environ, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"})) as child:
        try:
            return child.call(function, *args)
        except ChildCrashed as crash:
            last_words = crash.stderr.decode(errors="replace")[-500:]
            cause = f"its Python code ended the process with code {crash.exit_code}\n{last_words}"
            raise InputError(cause.rstrip(), blame) from None
        except TimeoutError:
            raise InputError("its Python code did not finish in time", blame) from None


def import_helpers(tree: str) -> ModuleType:
    """In the child: import the checkout's `hctdb_instrhelp`."""
    entry = entry_module(tree)
    sys.dont_write_bytecode = True  # Reading a checkout must not dirty it.
    sys.path.insert(0, os.path.dirname(entry))
    with faults_of(os.path.dirname(entry), "DXC's database does not load", entry):
        return importlib.import_module("hctdb_instrhelp")


@contextlib.contextmanager
def faults_of(owner: str, what: str, path: str, line: int | None = None) -> Iterator[None]:
    """Turn whatever is raised into an InputError at the last line run under the file or folder `owner`.

    If no such line ran, the error is at `path` and `line`.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        detail = str(error)
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
            detail = error.msg
        place = next((each for each in reversed(places) if each[0].startswith(owner)), (path, line))
        cause = f"{what}: {type(error).__name__}: {detail}".rstrip(": ")
        if places[-1] != place and not places[-1][0].startswith(("<", os.path.dirname(__file__))):
            cause += " (raised at {}:{})".format(*places[-1])
        raise InputError(cause, *place) from None


def read(tree: str) -> model.Database:
    helpers = import_helpers(tree)
    entry = entry_module(tree)
    with faults_of(os.path.dirname(entry), "DXC's database does not load", entry):
        dxil = helpers.get_db_dxil()
        everything = list(dxil.get_all_insts() if hasattr(dxil, "get_all_insts") else dxil.instr)
        operations = tuple(_operation(each) for each in everything if each.is_dxil_op)
        return model.Database(
            release=_release(tree),
            from_checkout=True,
            instructions=tuple(_instruction(each) for each in everything if not each.is_dxil_op),
            operations=operations,
            enums=tuple(_enum(each, operations) for each in {each.name: each for each in dxil.enums}.values()),
            counters=tuple(dxil.counters),
            passes=tuple(map(_pass, dxil.passes)),
            rules=tuple(map(_rule, dxil.val_rules)),
            signature_points=tuple(map(_signature_point, dxil.sigpoint_table[1:])),
            interpretations=tuple(_interpretations(dxil.interpretation_table)),
            intrinsics=tuple(_intrinsics(helpers.get_db_hlsl().intrinsics)),
        )


def _release(tree: str) -> str:
    try:
        with open(os.path.join(tree, "utils", "version", "latest-release.json"), "rb") as file:
            return "v{major}.{minor}.{rev}".format(**json.load(file)["version"])
    except FileNotFoundError:
        return "unknown"


def _overload_set(letters: str) -> tuple[str, ...]:
    scalars, _, elements = letters.replace("v", "").partition("<")
    vectors = (f"vector<{_OVERLOADS.get(letter, letter)}>" for letter in elements)
    return (*(_OVERLOADS.get(letter, letter) for letter in scalars), *vectors)


def _flags(record: Any, attributes: dict[str, str]) -> tuple[str, ...]:
    return tuple(flag for flag, attribute in attributes.items() if getattr(record, attribute, False))


def _operand(operand: Any) -> model.Operand:
    return model.Operand(
        name=operand.name,
        type=_TYPES.get(operand.llvm_type, operand.llvm_type),
        unsigned=bool(re.fullmatch(r"u\d+", operand.llvm_type)),
        constant=bool(operand.is_const),
        enum=operand.enum_name,
        max_value=operand.max_value,
        description=operand.doc or "",
    )


def _instruction(instruction: Any) -> model.Instruction:
    return model.Instruction(
        opcode=instruction.llvm_id,
        name=instruction.name,
        llvm_class=instruction.llvm_name,
        allowed=instruction.is_allowed,
        types=_overload_set(instruction.oload_types),
        operands=tuple(map(_operand, instruction.ops[1:])),
        counters=tuple(instruction.props.get("counters", ())),
        description=instruction.doc,
    )


def _operation(operation: Any) -> model.Operation:
    op_class = operation.dxil_class
    return model.Operation(
        opcode=operation.dxil_opid,
        name=operation.name,
        op_class=_IRREGULAR_CLASSES.get(op_class, op_class[:1].lower() + op_class[1:]),
        category=operation.category or "",
        result=_operand(operation.ops[0]),
        operands=tuple(map(_operand, operation.ops[1:])),
        overload_sets=tuple(filter(None, map(_overload_set, operation.oload_types.split(",")))),
        attribute=_ATTRIBUTES.get(operation.fn_attr, operation.fn_attr),
        flags=_flags(operation, _OPERATION_FLAGS),
        shader_model=tuple(operation.shader_model),
        translated_shader_model=tuple(operation.shader_model_translated) or None,
        stages=tuple(operation.shader_stages),
        counters=tuple(operation.props.get("counters", ())),
        description=operation.doc,
        remarks="" if operation.remarks == operation.doc else operation.remarks,
    )


def _enum(enum: Any, operations: tuple[model.Operation, ...]) -> model.Enum:
    if enum.name == "OpCode":  # DXC's own leaves out the experimental table.
        rows = [(each.name, each.opcode, each.description) for each in operations]
    else:
        by_position = enum.name in _BY_POSITION
        rows = [(each.name, index if by_position else each.value, each.doc) for index, each in enumerate(enum.values)]
    values = tuple(model.EnumValue(name=name, value=value, description=text or "") for name, value, text in rows)
    return model.Enum(name=enum.name, values=values, internal=enum.is_internal, description=enum.doc)


def _pass(entry: Any) -> model.Pass:
    return model.Pass(
        name=entry.name,
        cpp_class=entry.type_name,
        library=entry.category_lib,
        options=tuple(
            model.PassOption(name=each.name, type=each.type_name or "", description=each.doc or "")
            for each in entry.args
        ),
        description=entry.doc,
    )


def _rule(rule: Any) -> model.Rule:
    return model.Rule(
        number=rule.rule_id,
        name=rule.name,
        identifier=rule.enum_name,
        category=rule.category,
        description=rule.doc,
        message=rule.err_msg,
    )


def _signature_point(row: list[str]) -> model.SignaturePoint:
    name, related, stage, packing, signature = row
    return model.SignaturePoint(name=name, related=related, stage=stage, packing=packing, signature=signature)


def _interpretations(table: list[list[str]]) -> Iterator[model.Interpretation]:
    for semantic, *cells in table[1:]:
        for point, cell in zip(table[0][1:], cells, strict=True):
            kind, _, digits = cell.partition(" _")  # "SV _61" is SV from shader model 6.1.
            since = (int(digits[0]), int(digits[1:])) if digits else (6, 0)
            if kind != "NA":
                yield model.Interpretation(semantic=semantic, point=point, kind=kind, shader_model=since)


def _intrinsics(entries: list[Any]) -> Iterator[model.Intrinsic]:
    entries = sorted(entries, key=lambda entry: entry.key)
    # Older trees store no opcodes: the compiler's enum numbers the names in this order.
    names = [entry.enum_name for entry in entries] + [entry.unsigned_op for entry in entries if entry.unsigned_op]
    position = {name: index for index, name in enumerate(dict.fromkeys(names))}
    for entry in entries:
        unsigned = getattr(entry, "unsigned_opcode", position[entry.unsigned_op]) if entry.unsigned_op else None
        packed_model = getattr(entry, "min_shader_model", 0)
        yield model.Intrinsic(
            opcode=getattr(entry, "opcode", position[entry.enum_name]),
            name=entry.params[0].name,
            identifier=entry.enum_name,
            namespace=entry.ns,
            result=_parameter(entry.params[0], 0),
            parameters=tuple(_parameter(each, index) for index, each in enumerate(entry.params[1:], 1)),
            flags=_flags(entry, _INTRINSIC_FLAGS),
            unsigned_opcode=unsigned,
            shader_model=divmod(packed_model, 16) if packed_model else None,
        )


def _parameter(parameter: Any, index: int) -> model.Parameter:
    shape, component = parameter.template_id_idx, parameter.component_id_idx
    spelt = parameter.type_name.replace("@", ", ")
    if shape in _OPEN_TYPES and spelt == "void":
        spelt = _OPEN_TYPES[shape]
    elif component < 0:  # The component is that of the object whose method this is.
        spelt = spelt.replace("void", "$element")
    qualifiers = tuple(word.lower() for word in re.findall(r"AR_QUAL_(\w+)", parameter.param_qual))
    return model.Parameter(
        name=parameter.name if index and parameter.name != "..." else "",
        type=spelt,
        qualifiers=qualifiers if index else (),
        shape_from=shape if 0 < shape != index else None,
        component_from=component if 0 < component != index else None,
    )
