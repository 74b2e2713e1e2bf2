"""One directive, ready to be searched for."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pytest_dxil.filecheck.regex.shape import Found, Haystack, Shape
from pytest_dxil.filecheck.regex.syntax import escape
from pytest_dxil.filecheck.source import Fault, Source
from pytest_dxil.filecheck.variables import Expression, Format, Use, Variable, Variables, evaluate, undefined

Span = tuple[int, int]
GAP = b"\n"
"""Stands for a regex piece among a template's parts."""
_OVERFLOW = b"unable to substitute variable or numeric expression: overflow error"


class Calculation(NamedTuple):
    """A numeric expression whose value is part of a pattern."""

    slot: int
    text: bytes
    start: int
    expression: Expression
    format: Format

    def result(self) -> bytes | list[Fault]:
        value = evaluate(self.expression)
        if isinstance(value, int):
            try:
                return self.format.write(value)
            except OverflowError:
                value = [None]
        return [fault or Fault(_OVERFLOW, self.start) for fault in value]


class Template:
    """A pattern that has regexes or variables. The indexes are into `parts`, and the offsets into its text."""

    __slots__ = ("calculations", "definitions", "numeric_definitions", "parts", "shape", "uses")

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        """Literal text, a GAP for each of the shape's pieces, and an empty place for each substitution."""
        self.shape: Shape | None = None
        self.uses: list[tuple[int, bytes, int]] = []
        """The index, name and offset of each string variable."""
        self.calculations: list[Calculation] = []
        self.definitions: dict[bytes, int] = {}
        """The group of each string variable."""
        self.numeric_definitions: dict[Variable, int] = {}

    def literals(self, parts: Sequence[bytes]) -> list[bytes]:
        """Return the text between the regex pieces."""
        literals = [b""]
        for original, part in zip(self.parts, parts, strict=True):
            if original == GAP:
                literals.append(b"")
            else:
                literals[-1] += part
        return literals

    def spell(self) -> bytes:
        """Return the regex that LLVM would build, before any substitution."""
        literals = self.literals(self.parts)
        return self.shape.spell(literals) if self.shape else escape(literals[0])


class Pattern:
    """It is `fixed` text, or else has a `template`. The kind EOF stands for the end of the input."""

    __slots__ = ("before", "count", "fixed", "found", "kind", "literal", "prefix", "source", "start", "template")

    def __init__(self, source: Source, start: int, prefix: bytes, kind: str, count: int, literal: bool) -> None:
        self.source = source
        self.start = start
        self.prefix = prefix
        self.kind = kind
        self.count = count
        self.literal = literal
        self.fixed = b""
        self.template: Template | None = None
        self.before: Sequence[Pattern] = ()
        """The DAG and NOT directives since the last directive of another kind."""
        self.found: Found
        """The groups of the last match, if the template has a shape."""

    def search(self, haystack: Haystack, variables: Variables, start: int, end: int) -> Span | None:
        """Return the first match and set the variables that it defines. A failed substitution is no match."""
        template = self.template
        if template is None:
            if not self.fixed:
                return (end, end) if self.kind == "EOF" else _empty_line(haystack.text, start, end)
            wanted = self.fixed
        else:
            parts = template.parts
            if template.uses or template.calculations:
                parts = parts.copy()
                try:
                    for index, name, _ in template.uses:
                        parts[index] = variables.strings[name]
                except KeyError:
                    return None
                for calculation in template.calculations:
                    if not isinstance(result := calculation.result(), bytes):
                        return None
                    parts[calculation.slot] = result
            wanted = b"".join(parts)
        if haystack.folded is not haystack.text:
            wanted = wanted.lower()
        if template is None or (shape := template.shape) is None:
            at = haystack.folded.find(wanted, start, end)
            return (at, at + len(wanted)) if at >= 0 and wanted else None  # LLVM rejects an empty regex.
        if wanted.count(GAP) == len(shape.pieces):
            found = shape.search(haystack, wanted, start, end)
        else:
            literals = template.literals(parts if haystack.folded is haystack.text else [p.lower() for p in parts])
            found = shape.search_across_lines(haystack, literals, start, end)
        if not found:
            return None
        spans, shift = self.found = found
        for name, group in template.definitions.items():
            first, last = spans[group]
            variables.strings[name] = haystack.text[first + shift : last + shift]
        for variable, group in template.numeric_definitions.items():
            first, last = spans[group]
            variables.assign(variable, variable.format.read(haystack.text[first + shift : last + shift]))
        first, last = spans[0]
        return first + shift, last + shift

    def key(self, variables: Variables) -> Hashable | None:
        """Return a value that is equal for patterns that match the same text now, or None if a match changes that."""
        template = self.template
        if template is None:
            return self.fixed
        if any(name in template.definitions for _, name, _ in template.uses):
            return None
        steps = (step for calculation in template.calculations for step in calculation.expression)
        if any(isinstance(step, Use) and step.variable in template.numeric_definitions for step in steps):
            return None
        values = [value if isinstance(value, bytes) else None for _, value in self.substitutions(variables)]
        slots = sorted([index for index, _, _ in template.uses] + [each.slot for each in template.calculations])
        return template.shape, *template.parts, *slots, *values

    def substitutions(self, variables: Variables) -> list[tuple[bytes, bytes | list[Fault]]]:
        """Return each substitution's text, with its value or its faults. Their offsets count from `start`."""
        if not self.template:
            return []
        values: dict[int, tuple[bytes, bytes | list[Fault]]] = {
            index: (name, variables.strings.get(name, [undefined(name, offset)]))
            for index, name, offset in self.template.uses
        }
        values |= {each.slot: (each.text, each.result()) for each in self.template.calculations}
        return [values[index] for index in sorted(values)]

    def captures(self) -> list[tuple[Span, bytes]]:
        """Return where the last match found each variable, in the order of the input."""
        if not self.template or not self.template.shape:
            return []
        spans, shift = self.found
        groups = dict(sorted(self.template.definitions.items()))
        groups |= {variable.name: group for variable, group in self.template.numeric_definitions.items()}
        captures = [((spans[group][0] + shift, spans[group][1] + shift), name) for name, group in groups.items()]
        return sorted(captures, key=lambda capture: capture[0][0])

    def example(self) -> bytes:
        """Return the text that a near miss is measured against."""
        return self.template.spell() if self.template else self.fixed or b"(\n$)"

    def name(self) -> bytes:
        if self.kind == "EOF":
            return b"implicit EOF"
        suffix = b"" if self.kind in ("PLAIN", "COUNT") and self.count == 1 else b"-" + self.kind.encode()
        return self.prefix + suffix + (b"{LITERAL}" if self.literal else b"")


def _empty_line(text: bytes, start: int, end: int) -> Span | None:
    if (at := text.find(b"\n\n", start, end)) >= 0:
        return at + 1, at + 1
    return (end, end) if text.endswith(b"\n", start, end) else None
