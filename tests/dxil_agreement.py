"""Compares the `dx.op` calls that DXC prints with the database, by a parser that shares nothing with the product's."""

import re

from pytest_dxil.dxil.calls import overloads_of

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
