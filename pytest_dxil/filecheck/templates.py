"""Reads the `{{regex}}` and `[[variable]]` blocks of a pattern, and builds its template from them."""

from __future__ import annotations

import functools
import re
from typing import Literal, NamedTuple

from pytest_dxil.filecheck import versions
from pytest_dxil.filecheck.expressions import parse_block
from pytest_dxil.filecheck.options import Options
from pytest_dxil.filecheck.pattern import GAP, Calculation, Template
from pytest_dxil.filecheck.regex.shape import shape_of
from pytest_dxil.filecheck.regex.syntax import RegexError, count_groups
from pytest_dxil.filecheck.source import Fault
from pytest_dxil.filecheck.variables import Format, Variables, read_name

# A variable block with deeper brackets than this, or with no end, is left as a bare opener.
_BODY = rb"[^][\\]*(?:(?:\\.|\[[^][\\]*\])[^][\\]*)*\]\]"
_BLOCK = {
    False: re.compile(rb"(\{\{(?:.*?\}\})?|\[\[(?!\[)(?:%b)?)" % _BODY, re.DOTALL),
    True: re.compile(rb"(\{\{(?:.*?\}\})?|\[\[(?:%b)?)" % _BODY, re.DOTALL),
}
_BRACKET = re.compile(rb"\\.|[][]", re.DOTALL)
_OLD_NAME = re.compile(rb"@[\w+-]*|\w*")
_OLD_LINE = re.compile(rb"@LINE(?:(?:\+-?|-)0*[0-9]{1,9})?")


class Block(NamedTuple):
    kind: Literal["regex", "use", "definition", "number", "line"]
    name: bytes = b""
    regex: bytes = b""
    groups: int = 0


def split(text: bytes, old: bool) -> list[bytes]:
    """Return literal text and blocks in turn. A block with a faulty end takes the rest of the text."""
    parts: list[bytes] = _BLOCK[old].split(text)
    if b"[[" not in parts:
        return parts
    parts, done = [], 0
    while block := _BLOCK[old].search(text, done):
        end = block.end()
        if block[0] == b"[[":
            end = _closing_bracket(text, end)
            end = end + 2 if text.startswith(b"]]", end) else len(text)
        parts += text[done : block.start()], text[block.start() : end]
        done = end
    return [*parts, text[done:]]


def _closing_bracket(text: bytes, start: int) -> int:
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += (bracket[0] == b"[") - (bracket[0] == b"]")
        if depth < 0:
            return bracket.start()
    return len(text)


@functools.lru_cache(8192)
def _read_block(text: bytes, old: bool) -> Block:
    """The offsets of a fault count from the block's start."""
    if text.startswith(b"{{"):
        if len(text) == 2:
            raise Fault(b"found start of regex string with no end '}}'", 0)
        return Block("regex", b"", text[2:-2], _checked_groups(text[2:-2], 2))
    end = _closing_bracket(text, 2)
    if end == len(text):
        raise Fault(
            b"%b, no ]] found" % (b"invalid named regex reference" if old else b"Invalid substitution block"), 0
        )
    if not text.startswith(b"]]", end):
        raise Fault(b'missing closing "]" for regex variable', end, exit_code=1)
    name, colon, regex = text[2:end].partition(b":")
    if old:
        _check_old_name(name, bool(colon))
    elif name.startswith(b"#"):
        return Block("number")
    else:
        _check_name(text, name, bool(colon))
    if not colon:
        return Block("line" if name.startswith(b"@") else "use", name)
    groups = _checked_groups(regex, len(name) + 3) if regex or old else 0
    return Block("definition", name, b"(%b)" % regex, groups + 1)


def _checked_groups(regex: bytes, offset: int) -> int:
    try:
        return count_groups(regex)
    except RegexError as error:
        raise Fault(b"invalid regex: " + str(error).encode(), offset) from None


def _check_name(text: bytes, written: bytes, is_definition: bool) -> None:
    if blank := re.search(rb"[ \t]", written):
        raise Fault(b"unexpected whitespace", 2 + blank.start())
    try:
        name = read_name(text, 2, len(text) - 2)
    except Fault as fault:
        raise fault.spaced() from None
    if is_definition and (name != written or name.startswith(b"@")):
        raise Fault(b"invalid name in string variable definition", 2)
    if name != written and not name.startswith(b"@"):
        raise Fault(b"invalid name in string variable use", 2)


def _check_old_name(name: bytes, is_definition: bool) -> None:
    if not name:
        raise Fault(b"invalid name in named regex: empty name", 2)
    if is_definition and name.startswith(b"@"):
        raise Fault(b"invalid name in named regex definition", 2)
    valid = len(_OLD_NAME.findall(name)[0])
    if valid < len(name) or name[:1].isdigit():
        raise Fault(b"invalid name in named regex", 2 + valid % len(name))


class TemplateBuilder:
    """Reads the patterns of one check file, in order. The offsets of a fault count from the pattern's start."""

    def __init__(self, options: Options, variables: Variables) -> None:
        self._options = options
        self._variables = variables
        self._built: dict[tuple[bytes, int | None, bool], Template] = {}

    def build(self, text: bytes, line: int | None, full_line: bool) -> Template:
        """Return the template of a pattern. Equal patterns share one, until a numeric variable may clash with it."""
        if b"[[[" in text:
            versions.require(self._options.version, versions.TRIPLE_BRACKETS, "`[[[`")
        key = text, line, full_line
        if self._variables.numeric or key not in self._built:
            self._built[key] = self._new(text, line, full_line)
        return self._built[key]

    def _new(self, text: bytes, line: int | None, full_line: bool) -> Template:
        old, version = self._options.old, self._options.version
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
                kind, name, regex, groups = _read_block(block, old)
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
            return regex, _checked_groups(regex, start)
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
