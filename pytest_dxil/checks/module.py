"""A module as DXC prints it, cut into its sections."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from pytest_dxil.checks.ir import STRING, reachable_nodes, without_comment
from pytest_dxil.checks.read import llvm_lines

_NODE = re.compile(r"(!\d+) = (.*)")
_OPERAND_PART = re.compile(rf'{STRING}|[<(\[{{]|[>)\]}}]|,|[^"<>()\[\]{{}},]+')


@dataclass(slots=True)
class Module:
    """Each line is without its comment and indent. The label of an unnamed block, `; <label>:7`, stays."""

    types: list[str] = field(default_factory=list)
    globals: list[str] = field(default_factory=list)
    """With the target lines, aliases and whatever else has no section here."""
    functions: dict[str, list[str]] = field(default_factory=dict)
    """By name, from `define` to the closing brace."""
    declarations: list[str] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
    named_nodes: dict[str, list[str]] = field(default_factory=dict)
    nodes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Module:
        module = cls()
        for line, function in llvm_lines(text):
            code = without_comment(line).strip()
            if code and function:
                module.functions.setdefault(function, []).append(code)
            elif code:
                module._add(code)
        return module

    def _add(self, line: str) -> None:
        name, _, value = line.partition(" = ")
        if node := _NODE.fullmatch(line):
            self.nodes[node[1]] = node[2]
        elif line.startswith("!"):
            self.named_nodes[name] = operands_of(value)
        elif line.startswith("attributes "):
            self.attributes[name.removeprefix("attributes ")] = value
        elif line.startswith("declare "):
            self.declarations.append(line)
        else:
            (self.types if line.startswith("%") else self.globals).append(line)

    def first_node(self, name: str) -> tuple[str, list[str]]:
        """Return the number and the operands of the first node of a named list, which are empty without one."""
        numbers = self.named_nodes.get(name)
        return (numbers[0], operands_of(self.nodes[numbers[0]])) if numbers else ("", [])

    def add_node(self, operands: list[str]) -> str:
        number = f"!{max((int(each[1:]) for each in self.nodes), default=-1) + 1}"
        self.nodes[number] = tuple_of(operands)
        return number

    def drop_unused_nodes(self) -> None:
        nodes, self.nodes = {number: f"{number} = {node}" for number, node in self.nodes.items()}, {}
        self.nodes = dict(line.split(" = ", 1) for line in reachable_nodes(nodes, [self.text()]))

    def text(self) -> str:
        """Return IR that DXC can read. Its own printer gives the layout back."""
        lines = [
            *self.types,
            *self.globals,
            *(line for body in self.functions.values() for line in body),
            *self.declarations,
            *(f"attributes {number} = {value}" for number, value in self.attributes.items()),
            *(f"{name} = {tuple_of(numbers)}" for name, numbers in self.named_nodes.items()),
            *(f"{number} = {value}" for number, value in self.nodes.items()),
        ]
        return "\n".join(lines) + "\n"


def operands_of(node: str) -> list[str]:
    """Split `!{a, b}`. Any other kind of node has no operands."""
    if not node.startswith("!{") or node == "!{}":
        return []
    operands: list[list[str]] = [[]]
    depth = 0
    for part in _OPERAND_PART.findall(node[2:-1]):
        depth += (part in "<([{") - (part in ">)]}")
        if part == "," and not depth:
            operands.append([])
        else:
            operands[-1].append(part)
    return ["".join(parts).strip() for parts in operands]


def tuple_of(operands: list[str]) -> str:
    return "!{" + ", ".join(operands) + "}"
