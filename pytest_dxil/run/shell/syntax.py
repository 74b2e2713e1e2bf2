"""A RUN line as a flat chain of pipelines, and lit's reading of one."""

from __future__ import annotations

from typing import Any, NamedTuple

from lit.ShCommands import Seq
from lit.ShUtil import ShParser

from pytest_dxil.errors import InputError

Words = Any
"""lit's `Command`: the `args` and `redirects` of one stage."""

Chain = list[tuple[str, list[Words]]]
"""Pipelines, each after the operator that joins it to the one before. All operators bind equally, from the left."""


class ScriptLine(NamedTuple):
    number: int
    text: str


def parse_as_lit(line: ScriptLine, path: str, windows: bool) -> Chain:
    if not line.text:
        return []
    try:
        node = ShParser(line.text, windows).parse()
    except Exception as error:
        raise InputError(f"the RUN line does not parse: {_cause(error)}\n  {line.text}", path, line.number) from None
    chain: Chain = []
    while isinstance(node, Seq):
        chain.append((node.op, node.rhs.commands))
        node = node.lhs
    chain.append(("&&", node.commands))
    return chain[::-1]


def _cause(error: Exception) -> str:
    """lit's lexer reports some faults by accident, through whatever exception they lead to."""
    if isinstance(error, ValueError):
        return str(error)
    if isinstance(error, AssertionError):
        return "a word has `*` or `?` both inside and outside quotes"
    return "it ends inside a quote, an escape or an operator"
