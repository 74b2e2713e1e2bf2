"""Builds the template of a pattern that has regexes or variables."""

from __future__ import annotations

import re

from pytest_dxil.filecheck import versions
from pytest_dxil.filecheck.blocks import checked_groups, read_block, split
from pytest_dxil.filecheck.expressions import parse_block
from pytest_dxil.filecheck.numbers import Format
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.pattern import GAP, Calculation, Template
from pytest_dxil.filecheck.regex.shape import shape_of
from pytest_dxil.filecheck.source import Fault
from pytest_dxil.filecheck.variables import Variables

_OLD_LINE = re.compile(rb"@LINE(?:(?:\+-?|-)0*[0-9]{1,9})?")


class TemplateBuilder:
    """Reads the patterns of one check file, in order. The offsets of a fault count from the pattern's start."""

    def __init__(self, options: Options, variables: Variables) -> None:
        self._options = options
        self._variables = variables

    def build(self, text: bytes, line: int | None, full_line: bool) -> Template:
        old, version = self._options.old, self._options.version
        versions.require_same_syntax(version, text)
        template = Template()
        parts = template.parts
        pieces: list[bytes] = []
        blanks = b"" if self._options.strict_whitespace else b" *"
        if full_line:
            parts.append(GAP)
            pieces.append(b"^" + blanks)
        groups_all = old or version < versions.GROUPS_ONLY_FOR_CHOICES
        last_bar = len(text) if groups_all else text.rfind(b"|")
        group = 1
        words = iter(split(text, old))
        parts.append(first := next(words))
        at = len(first)
        for block, literal in zip(words, words, strict=True):
            try:
                kind, name, regex, groups = read_block(block, old)
            except Fault as fault:
                raise fault.moved(at) from None
            if kind == "use":
                if name in template.definitions:
                    regex = _back_reference(template.definitions[name], at + 2)
                else:
                    template.uses.append((len(parts), name, at + 2))
            elif kind == "definition":
                if name in self._variables.numeric:
                    raise Fault(b"numeric variable with name '%b' already exists" % name, at + 2)
                self._variables.string_names.add(name)
                template.definitions[name] = group
            elif kind == "regex":
                if at < last_bar:  # Where LLVM adds a group, it counts toward the limit of back-references.
                    regex, groups = b"(%b)" % regex, groups + 1
            elif old:
                _add_old_line(template, name, at + 2, line or 0)
            else:
                start = at + 2 + (kind == "number")
                regex, groups = self._number(template, pieces, text, (start, at + len(block) - 2), line, group)
            group += groups
            if regex:
                pieces.append(regex)
            parts += GAP if regex else b"", literal
            at += len(block) + len(literal)
        if full_line:
            parts.append(GAP)
            pieces.append(blanks + b"$")
        if pieces:
            versions.require_same_regex(version, pieces)
            template.shape = shape_of(tuple(pieces), self._options.ignore_case, old)
        return template

    def _number(
        self, template: Template, pieces: list[bytes], text: bytes, span: tuple[int, int], line: int | None, group: int
    ) -> tuple[bytes, int]:
        """Add a numeric block, and return the regex piece that ends it and its number of groups."""
        start, end = span
        try:
            block = parse_block(text, start, end, self._variables, line, legacy=text[start - 1 : start] != b"#")
        except Fault as fault:
            raise fault.spaced() from None
        if block.defined:
            self._variables.numeric[block.defined.name] = block.defined
            template.numeric_definitions[block.defined] = group
        if not block.expression:
            regex = b"(%b)" % block.format.regex() if block.defined else block.format.regex()
            return regex, checked_groups(regex, start)
        if block.defined:
            pieces.append(b"(")
            template.parts.append(GAP)
        index = len(template.parts)
        template.calculations.append(Calculation(index, text[start:end], start, block.expression, block.format))
        template.parts.append(b"")
        return (b")", 1) if block.defined else (b"", 0)


def _add_old_line(template: Template, text: bytes, start: int, line: int) -> None:
    """In DXC's dialect a malformed `[[@LINE]]` is only a variable that never has a value."""
    index = len(template.parts)
    if _OLD_LINE.fullmatch(text):
        value = (line + int(text[len(b"@LINE") :].removeprefix(b"+")[-4000:] or b"0")) % 2**32
        template.calculations.append(Calculation(index, text, start, [value], Format()))
    else:
        template.uses.append((index, text, start))


def _back_reference(group: int, offset: int) -> bytes:
    if group > 9:
        raise Fault(b"Can't back-reference more than 9 variables", offset)
    return b"\\%d" % group
