"""The cuts of HLSL, C and C++, from a syntax tree. The compiler judges each, so a wrong parse costs only time."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Iterator

import tree_sitter_hlsl
from tree_sitter import Language, Node, Parser

from pytest_dxil.reduce.search import Cut, Search, Splice, line_cuts

_BLOCKS = frozenset(
    {"translation_unit", "compound_statement", "field_declaration_list", "declaration_list", "case_statement", "ERROR"}
)
_OPTIONAL = frozenset({"else_clause", "qualifiers", "type_qualifier", "storage_class_specifier", "comment"})
_LISTS = frozenset({"argument_list", "parameter_list", "initializer_list", "enumerator_list"})
_WRAPPERS = frozenset({"argument_list", "subscript_argument_list", "else_clause", "case_statement"})
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_CAPSULE_NAME = b"tree_sitter.Language"  # The capsule keeps a pointer to it.
_ANNOTATIONS = frozenset({"hlsl_attribute", "attribute_declaration", "semantics", "bitfield_clause"})
"""Such as `: register(u3)`, which looks like a call. Each stays or goes whole."""
# DXC misses these only late, so a crash would hide that the shader is no longer valid.
_NEEDED = re.compile(rb":\s*\w*|\[\s*(?:numthreads|shader|maxvertexcount|domain)\b.*", re.DOTALL | re.IGNORECASE)
_NEED_BRACES = ("function_definition", "switch_statement")
_NO_OPERANDS = ("field_identifier", "type_descriptor")
_LINE_MARKER = re.compile(r"^#line .*", re.MULTILINE)


def shrink(search: Search, preprocessed: str | None) -> None:
    """Cut source code down. `preprocessed` has its includes and macros expanded, and is the better start."""
    if not (preprocessed and search.offer(_plain(preprocessed), may_grow=True)):
        search.offer(_plain(search.best))
    search.run([_declarations, _statements, _unwrapped, _parts, _inlined, _expressions, line_cuts])
    search.offer(_indented(search.best), may_grow=True)


def _plain(source: str) -> str:
    lines = _STRING_OR_COMMENT.sub(lambda found: found[1] or " ", _LINE_MARKER.sub("", source)).splitlines()
    return "".join(line.rstrip() + "\n" for line in lines if line.strip())


def _indented(source: str) -> str:
    source = re.sub(r"\s*\n\s*\{[ \t]*\n", " {\n", source)
    source = re.sub(r"(?<=\()\s+|\s+(?=[;,)])", "", re.sub(r"\{\s+\}", "{}", source))
    lines, depth = [], 0
    for line in filter(None, (" ".join(line.split()) for line in source.splitlines())):
        lines.append("  " * (depth - line.startswith("}")) + line + "\n")
        depth += line.count("{") - line.count("}")
    return "".join(lines)


@functools.cache
def _parser() -> Parser:
    grammar = tree_sitter_hlsl.language()
    if isinstance(grammar, int):  # tree-sitter deprecates a bare address, and on Windows cuts it to 32 bits.
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        grammar = prototype(("PyCapsule_New", ctypes.pythonapi))(grammar, _CAPSULE_NAME, None)
    return Parser(Language(grammar))


def _nodes(source: str) -> Iterator[Node]:
    """In ASCII an offset is also an index."""
    return _below(_parser().parse(source.encode("ascii", "replace")).root_node)


def _below(root: Node) -> Iterator[Node]:
    """Yield each node before its children, and the last child first."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += [] if node.type in _ANNOTATIONS else node.named_children


def _without(first: Node, last: Node | None = None) -> Cut:
    return (Splice(first.start_byte, (last or first).end_byte),)


def _replaced(node: Node, text: str) -> Cut:
    return (Splice(node.start_byte, node.end_byte, text),)


def _text(node: Node, source: str) -> str:
    return source[node.start_byte : node.end_byte]


def _whole(node: Node) -> Cut:
    """The grammar ends a struct before its semicolon, and takes a cbuffer for a declaration and a block."""
    before, after = node.prev_sibling, node.next_sibling
    is_split = node.type == "compound_statement" and before and before.children and before.children[-1].is_missing
    return _without(before if before and is_split else node, after if after and after.type == ";" else node)


def _declarations(source: str) -> list[Cut]:
    return [_whole(node) for node in reversed(next(_nodes(source)).named_children)]


def _statements(source: str) -> list[Cut]:
    return [_whole(node) for node in _nodes(source) if node.parent and node.parent.type in _BLOCKS]


def _inner(node: Node) -> Iterator[Node]:
    for child in node.named_children:
        yield from child.named_children if child.type in _WRAPPERS else [child]


def _unwrapped(source: str) -> list[Cut]:
    """A loop or a branch gives way to its body, and a block or a cbuffer to what it holds."""
    cuts: list[Cut] = []
    for node in _nodes(source):
        if node.type == "compound_statement" and node.parent and node.parent.type not in _NEED_BRACES:
            cuts.append((_whole(node)[0]._replace(text=_text(node, source)[1:-1]),))
        elif node.type.endswith("_statement") and node.type != "switch_statement":
            cuts += [
                _replaced(node, _text(child, source)) for child in _inner(node) if child.type.endswith("_statement")
            ]
    return cuts


def _parts(source: str) -> list[Cut]:
    """Attributes, qualifiers, items of lists, and a parameter with its arguments."""
    nodes = list(_nodes(source))
    calls = [node for node in nodes if node.type == "call_expression"]
    cuts: list[Cut] = []
    for node in nodes:
        if node.type == "semantics" and node.prev_sibling and node.prev_sibling.text == b":":
            cuts += [_without(node.prev_sibling, node)] if b"(" in (node.text or b"") else []
        elif node.type in _OPTIONAL or (node.type in _ANNOTATIONS and not _NEEDED.fullmatch(node.text or b"")):
            cuts.append(_without(node))
        elif node.type == "parameter_list" and node.parent:
            name = node.parent.children[0].text
            lists = [node, *(call.children[-1] for call in calls if call.children[0].text == name)]
            for index in reversed(range(node.named_child_count)):
                items = [each.named_children[index] for each in lists if index < each.named_child_count]
                cuts.append(tuple(splice for item in items for splice in _without_item(item)))
        elif node.type in _LISTS:
            cuts += map(_without_item, reversed(node.named_children))
        elif len(declarators := node.children_by_field_name("declarator")) > 1:
            cuts += (_without_item(each) for each in reversed(declarators) if each.type != "semantics")
    return cuts


def _without_item(item: Node) -> Cut:
    before, after = item.prev_sibling, item.next_sibling
    if before and before.type == ",":
        return _without(before, item)
    return _without(item, after if after and after.type == "," else None)


def _inlined(source: str) -> list[Cut]:
    """A local variable that is named once more gives way to its initial value, and an unused one to a call in it."""
    cuts: list[Cut] = []
    for node in _nodes(source):
        value = node.child_by_field_name("value") if node.type == "init_declarator" else None
        if value and node.parent and (block := node.parent.parent) and block.type == "compound_statement":
            name = re.compile(rf"(?<![\w.]){re.escape(_text(node.children[0], source))}\b")
            uses = list(name.finditer(source, node.end_byte, block.end_byte))
            is_loose = value.type in ("binary_expression", "conditional_expression", "assignment_expression")
            if len(uses) == 1:
                text = f"({_text(value, source)})" if is_loose else _text(value, source)
                cuts.append((*_without(node.parent), Splice(*uses[0].span(), text)))
            calls = () if uses else (each for each in _below(value) if each.type == "call_expression")
            cuts += [_replaced(node.parent, f"{_text(call, source)};") for call in calls]
    return cuts


def _expressions(source: str) -> list[Cut]:
    """An expression gives way to a constant, or to one of its operands."""
    cuts: list[Cut] = []
    for node in _nodes(source):
        parent = node.parent.type if node.parent else ""
        is_operand = node.type == "identifier" and parent.endswith(("_expression", "argument_list", "return_statement"))
        if node.type.endswith("_expression") or node.type == "initializer_list" or is_operand:
            if parent != "expression_statement":
                cuts.append(_replaced(node, "1"))
            operands = [child for child in _inner(node) if child != node.child_by_field_name("function")]
            cuts += [_replaced(node, _text(each, source)) for each in operands if each.type not in _NO_OPERANDS]
    return cuts
