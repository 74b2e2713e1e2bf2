"""Forms of a module in which two prints of the same program are equal."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_dxil.extract.module import NAME, STRING, Module, symbol_of, tuple_of
from pytest_dxil.extract.repairs import make_repeatable

_REFERENCE = re.compile(rf"{STRING}|([!#]\d+)")
_LOCAL = re.compile(rf"(?:^; <label>:(\d+)$|^({NAME}):$|%({NAME}))|{STRING}")
_BEFORE_TYPE = re.compile(r"(?:\b(?:load|getelementptr|inbounds|alloca|to|x)|[({<]) ?$")
_AFTER_TYPE = re.compile(r"\*| (?!=|to )")
# The options that made it, and the state of the pause itself.
_NOT_PROGRAM = ("!dx.source.args", "!pauseresume")


def canonical_lines(text: str, *, keep_names: bool) -> list[str]:
    """Drop comments, and the order and numbers of declarations, attribute groups and metadata."""
    module = Module.parse(text)
    make_repeatable(module)
    types = {line.partition(" = ")[0] for line in module.types}
    lines = sorted(module.types) + sorted(map(_with_sorted_users, module.globals))
    for _, body in sorted(module.functions.items()):
        lines += body if keep_names else _with_numbered_locals(body, types)
    lines += sorted(module.declarations, key=symbol_of)
    named = {name: nodes for name, nodes in module.named_nodes.items() if keep_names or name not in _NOT_PROGRAM}
    lines += [f"{name} = {tuple_of(nodes)}" for name, nodes in sorted(named.items())]
    return list(_with_numbered_nodes(lines, module))


def _with_sorted_users(line: str) -> str:
    return (
        " ".join(sorted(line.replace("]", ",").replace("[", ",").split())) if symbol_of(line) == "@llvm.used" else line
    )


def _with_numbered_locals(body: list[str], types: set[str]) -> Iterator[str]:
    numbers: dict[str, int] = {}

    def number(found: re.Match[str]) -> str:
        name = found[1] or found[2] or found[3]
        if not name or (found[3] and found[0] in types and _stands_as_type(found)):
            return found[0]
        return f"%{numbers.setdefault(name, len(numbers))}" + ":" * (not found[3])

    # An entry block has a label only if it has a name, and so has a parameter.
    yield (
        _LOCAL.sub(lambda found: found[0] if found[0] in types or not found[3] else "", body[0])
        .replace(" )", ")")
        .replace(" ,", ",")
    )
    for line in body[2 if body[1].endswith(":") else 1 :]:
        yield _LOCAL.sub(number, line)


def _stands_as_type(found: re.Match[str]) -> bool:
    """A handle is often named as its constant buffer's type is."""
    line = found.string
    return bool(
        _AFTER_TYPE.match(line, found.end()) or _BEFORE_TYPE.search(line, max(found.start() - 16, 0), found.start())
    )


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
