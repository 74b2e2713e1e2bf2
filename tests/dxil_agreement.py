"""Compares the `dx.op` calls that DXC prints with the database, by a parser that shares nothing with the product's.

As a script it does so for every HLSLFileCheck test under a folder: `python tests/dxil_agreement.py FOLDER`.
"""

import contextlib
import re
import sys
from pathlib import Path

from pytest_dxil.dxc import locate
from pytest_dxil.dxc.session import Session
from pytest_dxil.dxil import load
from pytest_dxil.dxil.calls import overloads_of
from pytest_dxil.run.suite.harness.runner import run_file

_CALL = re.compile(r'^ +(?:%\S+ = )?(?:tail )?call (.+?) @(?:"dx\.op\.([^"]+)"|dx\.op\.([^(]+))\((.*)$', re.MULTILINE)
_IR_NAMES = {"f16": "half", "f32": "float", "f64": "double"}


def calls_in(ir):
    """Yield the result type, the name after `dx.op.` and the arguments of each call."""
    for result, quoted, plain, rest in _CALL.findall(ir):
        yield result, quoted or plain, _arguments(rest)


def _arguments(text):
    arguments, depth = [""], 0
    for token in re.findall(r'"[^"]*"|.', text):
        depth += (token in "([{<") - (token in ")]}>")
        if depth < 0:
            break
        if token == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += token
    return [argument.strip() for argument in arguments]


def disagreement(db, result, name, arguments):
    """Return what differs, or None."""
    op_class, _, suffix = name.partition(".")
    operation = db.find(int(arguments[0].split()[1]))
    if not operation:
        return "opcode"
    if operation.op_class != op_class:
        return "class"
    if overloads_of(operation, suffix) is None:
        return "overload"
    if len(arguments) != len(operation.operands):
        return "operand count"
    for operand, written in zip((operation.result, *operation.operands), (result, *arguments), strict=True):
        in_a_name = operand.type.startswith("%")
        expected = operand.type.replace("$T", suffix if in_a_name else _IR_NAMES.get(suffix, suffix))
        # Where the overload is a struct, the type has the same name, after % and perhaps in quotes.
        if not written.replace('"', "").lstrip("%").startswith(expected.lstrip("%")):
            return f"type of {operand.name or 'the result'}"
    return None


def compare_folder(folder):
    db, opcodes = load(), set()
    calls = different = 0
    with contextlib.closing(Session(locate.choose(None, executable=None))) as session:
        for path in sorted(Path(folder).rglob("*.hlsl")):
            compiles = [step for step in run_file(str(path), session).steps if step.argv[0] in ("dxc", "dxl")]
            for call in calls_in(b"\n".join(step.stdout for step in compiles).decode(errors="replace")):
                calls += 1
                opcodes.add(call[2][0])
                if fault := disagreement(db, *call):
                    different += 1
                    print(f"{path}: {fault}: {call}")
    print(f"{calls - different} of {calls} calls, of {len(opcodes)} operations, agree with {db.origin}")
    return int(different > 0 or not calls)


if __name__ == "__main__":
    sys.exit(compare_folder(*sys.argv[1:]))
