"""Takes out of a module of DXC's what its code no longer uses: declarations, globals, and the metadata about them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from pytest_dxil.checks.ir import ANY_NAME, reachable_nodes, symbol_of
from pytest_dxil.checks.module import Module, operands_of, tuple_of

_SYMBOL_OR_TYPE = re.compile(rf"[@%]{ANY_NAME}")
_KEEP_ALIVE = "@llvm.used"
_RESOURCES = 3
"""The operand of an entry point that holds its four lists of resources."""


def unused_names(text: str) -> list[str]:
    """Return the symbols and types that nothing reaches from the functions that have a body."""
    module = Module.parse(text)
    definitions = {line.partition(" = ")[0]: line for line in module.types}
    definitions |= {symbol_of(line): line for line in (*module.globals, *module.declarations) if symbol_of(line)}
    used, pending = {_KEEP_ALIVE}, [line for body in module.functions.values() for line in body]
    while pending:
        for name in _SYMBOL_OR_TYPE.findall(pending.pop()):
            pending += [definitions[name]] if name in definitions and name not in used else []
            used.add(name)
    return [name for name in definitions if name not in used]


def without(text: str, names: Collection[str]) -> str:
    """The definitions of types stay, since DXC's printer drops those that nothing names."""
    module = Module.parse(text)
    module.functions = {name: body for name, body in module.functions.items() if name not in names}
    module.declarations = [line for line in module.declarations if symbol_of(line) not in names]
    lines = (_kept_alive(line, names) if symbol_of(line) == _KEEP_ALIVE else line for line in module.globals)
    module.globals = [line for line in lines if symbol_of(line) not in names]
    _drop_annotations(module, names)
    if "!dx.fnprops" in module.named_nodes:
        module.named_nodes["!dx.fnprops"] = _not_about(module, module.named_nodes["!dx.fnprops"], names)
    for entry in module.named_nodes.get("!dx.entryPoints", [])[:1]:
        for resources in operands_of(module.nodes[entry])[_RESOURCES : _RESOURCES + 1]:
            _drop_resources(module, resources, names)
    # The reader refuses a node that names a missing symbol, even if nothing refers to the node.
    roots = [*module.globals, *(line for body in module.functions.values() for line in body)]
    roots += [number for numbers in module.named_nodes.values() for number in numbers]
    reached = reachable_nodes({number: f"{number} = {node}" for number, node in module.nodes.items()}, roots)
    module.nodes = dict(line.split(" = ", 1) for line in reached)
    return module.text()


def _not_about(module: Module, numbers: Iterable[str], names: Collection[str]) -> list[str]:
    return [number for number in numbers if symbol_of(module.nodes[number]) not in names]


def _kept_alive(line: str, names: Collection[str]) -> str:
    array = re.fullmatch(r"(.*?)\[\d+ x i8\*\] \[(.*)\](.*)", line)
    if not array:
        return line
    kept = [each for each in operands_of(f"!{{{array[2]}}}") if symbol_of(each) not in names]
    return f"{array[1]}[{len(kept)} x i8*] [{', '.join(kept)}]{array[3]}" if kept else ""


def _drop_annotations(module: Module, names: Collection[str]) -> None:
    """Each list is a tag, and then pairs of a type or a function and what DXC knows about it."""
    lists = module.named_nodes.get("!dx.typeAnnotations", [])
    for number in list(lists):
        tag, *rest = operands_of(module.nodes[number])
        pairs = zip(rest[::2], rest[1::2], strict=False)
        kept = [part for pair in pairs if _subject(pair[0]) not in names for part in pair]
        module.nodes[number] = tuple_of([tag, *kept])
        if not kept:
            lists.remove(number)


def _subject(operand: str) -> str:
    return symbol_of(operand) or operand.removesuffix(" undef")


def _drop_resources(module: Module, number: str, names: Collection[str]) -> None:
    """A resource's first operand is its place in its list. Code refers to that only once its symbol is gone."""
    if number not in module.nodes:
        return
    lists = []
    for each in operands_of(module.nodes[number]):
        kept = _not_about(module, operands_of(module.nodes.get(each, "")), names)
        records = [operands_of(module.nodes[record]) for record in kept]
        renumbered = [module.add_node([f"i32 {place}", *record[1:]]) for place, record in enumerate(records)]
        is_whole = len(kept) == len(operands_of(module.nodes.get(each, "")))
        lists.append(each if is_whole else module.add_node(renumbered) if kept else "null")
    module.nodes[number] = tuple_of(lists)
