"""Forms of a module in which two prints of the same program are equal."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_dxil.checks.ir import ANY_NAME, STRING, symbol_of
from pytest_dxil.checks.module import Module, operands_of, tuple_of
from pytest_dxil.extract.repairs import make_repeatable

_REFERENCE = re.compile(rf"{STRING}|([!#]\d+)")
_LOCAL = re.compile(rf"(?:^; <label>:(\d+)$|^({ANY_NAME}):$|%({ANY_NAME}))|{STRING}")
_BEFORE_TYPE = re.compile(r"(?:\b(?:load|getelementptr|inbounds|alloca|to|x)|[({<]) ?$")
_AFTER_TYPE = re.compile(r"\*| (?!=|to )")
_ROOT_SIGNATURE_KINDS = ("i32 1", "i32 2")
# The options that made it, and the state of the pause itself.
_NOT_PROGRAM = ("!dx.source.args", "!pauseresume")


def canonical_lines(text: str, *, keep_names: bool) -> list[str]:
    """Drop comments, and the order and numbers of declarations, attribute groups and metadata."""
    module = Module.parse(text)
    make_repeatable(module)
    if not keep_names:
        _drop_root_signature_sources(module)
    types = {line.partition(" = ")[0] for line in module.types}
    lines = sorted(module.types) + sorted(map(_with_sorted_users, module.globals))
    for _, body in sorted(module.functions.items()):
        lines += body if keep_names else _with_numbered_locals(body, types)
    lines += sorted(module.declarations, key=symbol_of)
    named = {name: nodes for name, nodes in module.named_nodes.items() if keep_names or name not in _NOT_PROGRAM}
    lines += [f"{name} = {tuple_of(nodes)}" for name, nodes in sorted(named.items())]
    return list(_with_numbered_nodes(lines, module))


def _drop_root_signature_sources(module: Module) -> None:
    """A container keeps only the compiled form of a root signature subobject."""
    for number in module.named_nodes.get("!dx.subobjects", ()):
        operands = operands_of(module.nodes[number])
        if operands[1] in _ROOT_SIGNATURE_KINDS:
            module.nodes[number] = tuple_of(operands[:-1])


def _with_sorted_users(line: str) -> str:
    return " ".join(sorted(re.split(r"[][, ]+", line))) if line.startswith("@llvm.used ") else line


def _with_numbered_locals(body: list[str], types: set[str]) -> Iterator[str]:
    """Number values and blocks in the order of their definitions. Unnamed parameters have their numbers already."""
    parameters = [found[3] for found in _LOCAL.finditer(body[0]) if found[3] and not _stands_as_type(found, types)]
    results = [found[found.lastindex or 0] for line in body[1:] if (found := _LOCAL.match(line))]
    numbers = {name: f"%{number}." for number, name in enumerate(parameters + results)}

    def numbered(found: re.Match[str]) -> str:
        name = found[found.lastindex or 0]
        return found[0] if not found.lastindex or _stands_as_type(found, types) else numbers.get(name, found[0])

    return (_LOCAL.sub(numbered, line) for line in body)


def _stands_as_type(found: re.Match[str], types: set[str]) -> bool:
    """A handle is often named as its constant buffer's type is."""
    if found[0] not in types:
        return False
    line, start = found.string, found.start()
    return bool(_AFTER_TYPE.match(line, found.end()) or _BEFORE_TYPE.search(line, max(start - 16, 0), start))


def _with_numbered_nodes(lines: list[str], module: Module) -> Iterator[str]:
    """Spell out attribute groups, and number metadata in the order of first use."""
    numbers: dict[str, str] = {}

    def spell(found: re.Match[str]) -> str:
        reference = found[1]
        if reference in module.nodes and reference not in numbers:
            numbers[reference] = f"!{len(numbers)}"
            lines.append(f"{reference} = {module.nodes[reference]}")
        return numbers.get(reference) or module.attributes.get(reference, found[0])

    for line in lines:  # It grows as nodes are reached.
        yield _REFERENCE.sub(spell, line) if "!" in line or "#" in line else line
