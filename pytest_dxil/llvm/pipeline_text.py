"""The pipeline text of `opt` and of `mlir-opt`.

pipeline = element ("," element)*
element  = name [ "(" pipeline ")" ]      a name may end in "<parameters>", or in MLIR's "{options}"
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pytest_dxil.llvm.errors import LlvmError, did_you_mean

MAX_NESTING = 32
_TOKEN = re.compile(r"[,()]|[^,()]+")
_MLIR_TOKEN = re.compile(r"[,()]|[^\s,()](?:[^,()]*[^\s,()])?")


@dataclass
class Element:
    name: str
    inner: list[Element] = field(default_factory=list)
    start: int = 0
    end: int = 0
    """Its place in the text that it was parsed from."""

    def __str__(self) -> str:
        return f"{self.name}({unparse(self.inner)})" if self.inner else self.name


def unparse(elements: Iterable[Element]) -> str:
    return ",".join(map(str, elements))


def parse(text: str, *, is_mlir: bool = False) -> list[Element]:
    """MLIR also allows white space around a name, nothing between parentheses, and any text in braces."""
    levels: list[list[Element]] = [[]]
    previous = ","
    for found in _MLIR_TOKEN.finditer(_without_options(text)) if is_mlir else _TOKEN.finditer(text):
        token = text[found.start() : found.end()]
        is_name = token not in ",()"
        follows = is_name == (previous in ",(") or (is_mlir and (previous, token) == ("(", ")"))
        if not follows or (previous, token) == (")", "(") or (token == ")" and len(levels) == 1):
            raise LlvmError(f"invalid pipeline '{text}': '{token}' cannot stand after '{previous}'")
        if is_name:
            levels[-1].append(Element(token, [], *found.span()))
        elif token == "(":
            levels.append(levels[-1][-1].inner)
        elif token == ")":
            levels.pop()
            levels[-1][-1].end = found.end()
        if len(levels) > MAX_NESTING:
            raise LlvmError(f"the pipeline is nested more than {MAX_NESTING} deep")
        previous = token
    if len(levels) > 1 or (text and previous == ","):
        raise LlvmError(f"invalid pipeline '{text}': it ends too early")
    return levels[0]


def _without_options(text: str) -> str:
    """Write a letter over each character in braces."""
    depths = itertools.accumulate((each == "{") - (each == "}") for each in text)
    return "".join("x" if depth else each for each, depth in zip(text, depths, strict=True))


def leaves(elements: Sequence[Element]) -> Iterator[Element]:
    for element in elements:
        yield from leaves(element.inner) if element.inner else [element]


def split(text: str, name: str, invocation: int) -> tuple[list[Element], list[Element], list[Element]]:
    """Return what runs before one invocation of a pass, that pass, and the rest, each within its adaptors."""
    elements = parse(text)
    named = [leaf for leaf in leaves(elements) if name in (leaf.name, leaf.name.partition("<")[0])]
    if not named:
        hint = did_you_mean(name, (leaf.name for leaf in leaves(elements)))
        if "<O" in text:
            hint += "; `opt -print-pipeline-passes` spells out a pipeline such as default<O2>"
        raise LlvmError(f"the pipeline does not name '{name}'{hint}")
    if not 1 <= invocation <= len(named):
        raise LlvmError(f"there is no invocation {invocation} of '{name}': the pipeline has {len(named)}")
    return _split_at(elements, named[invocation - 1])


def alone(elements: Sequence[Element]) -> Iterator[tuple[Element, Element]]:
    """Yield each pass, and a pipeline of only that pass within its adaptors."""
    for element in elements:
        if not element.inner:
            yield element, element
        for leaf, nested in alone(element.inner):
            yield leaf, Element(element.name, [nested])


def _split_at(elements: list[Element], leaf: Element) -> tuple[list[Element], list[Element], list[Element]]:
    index = next(index for index, element in enumerate(elements) if any(one is leaf for one in leaves([element])))
    holder = elements[index]
    parts = (
        [[Element(holder.name, part)] if part else [] for part in _split_at(holder.inner, leaf)]
        if holder.inner
        else [[], [leaf], []]
    )
    # A pause forgets analyses, so the requests just before the pass are made again.
    start = index
    while start and elements[start - 1].name.startswith("require<"):
        start -= 1
    return elements[:index] + parts[0], elements[start:index] + parts[1], parts[2] + elements[index + 1 :]
