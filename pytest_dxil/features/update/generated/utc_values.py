"""Which parts of a line `update_test_checks.py` turns into variables or wildcards, and what it calls them."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence

from pytest_dxil.checks import Value
from pytest_dxil.checks.ir import NAME, metadata_nodes
from pytest_dxil.checks.render import Pieces, Verbatim, substitute

_ENDS = r"(?=[,\s()}\]]|$)"
_NUMBERED = r"(?:(?P<attachment>![\w.]+) )?(?P<node>!\d+)|(?P<sigil>[#@])(?P<number>\d+)"
_LOCAL = rf"%(?P<local>{NAME})"
_BLOCK = rf"label %(?P<target>{NAME})|^(?P<block>{NAME}):"
_ATTACHMENT_NAMES = {
    "!dbg": "DBG",
    "!DIAssignID": "DIASSIGNID",
    "!prof": "PROF",
    "!tbaa": "TBAA",
    "!tbaa.struct": "TBAA_STRUCT",
    "!range": "RNG",
    "!llvm.loop": "LOOP",
    "!llvm.access.group": "ACC_GRP",
}
_FUNCTION_ATTACHMENTS = re.compile(r"(?:!(?!dbg\b)[a-zA-Z_]\w*(?:\s+!\d+)?\s*)+")
_PRODUCER = re.compile(r'(?<=")(?P<vendor>[^"]* |)\w+ version (?P<version>[\d.]+[^" ]*(?: \([^)]+\))?)')
_SOURCE_FILE = re.compile(r'!DIFile\(filename: "(?P<folder>[^"]+/|)[^/"]+", directory: (?P<directory>".+")')


def _blur_groups(match: re.Match[str]) -> Pieces:
    pieces: Pieces = []
    done = match.start()
    for group in match.re.groupindex:
        pieces += [match.string[done : match.start(group)], Value(match[group], ".*")]
        done = match.end(group)
    return [*pieces, match.string[done : match.end()]]


def _with_captures_filled_in(match: re.Match[str]) -> Pieces:
    captured = iter(match.groups(""))
    return [Value(match[0], re.sub(r"\(.*?\)", lambda _: re.escape(next(captured, "")), match.re.pattern))]


class UtcValues:
    """For one module's output."""

    def __init__(self, output: str, options: argparse.Namespace) -> None:
        self._options = options
        self._nodes = metadata_nodes(output) if options.version >= 6 else {}
        blocks = f"{_BLOCK}|" if options.version >= 5 else ""
        self._in_function = re.compile(f"(?:{blocks}{_LOCAL}|{_NUMBERED}){_ENDS}")
        self._in_global = re.compile(rf"(?:(?P<node>!\d+)|(?P<sigil>(?<=attributes )#|@)(?P<number>\d+)){_ENDS}")

    def replace_names(self, pieces: Pieces) -> Pieces:
        for regex in self._options.replace_value_regex:
            pieces = substitute(pieces, regex, _with_captures_filled_in)
        return pieces

    def function(self, signature: str, body: Sequence[str], preserve_names: bool) -> tuple[Pieces, list[Pieces]]:
        start: Pieces = [signature]
        if self._options.check_globals == "none":
            start = substitute(start, _FUNCTION_ATTACHMENTS, lambda match: [Value(match[0], ".*")])
        lines = [start, *(self.replace_names([line] if line else []) for line in body)]
        if not preserve_names:
            affixes = _common_affixes(
                match for line in (signature, *body) for match in self._in_function.finditer(line)
            )
            lines = [substitute(line, self._in_function, lambda match: self._value(match, affixes)) for line in lines]
        return lines[0], lines[1:]

    def global_line(self, line: str) -> Pieces:
        pieces: Pieces = [line]
        if any(re.match(f"@(?:{regex.pattern}) = ", line) for regex in self._options.global_hex_value_regex):
            pieces = substitute(pieces, re.compile(r"\b(i\d+ )(\d+)"), _in_hex)
        for unstable in (_PRODUCER, _SOURCE_FILE):
            pieces = substitute(pieces, unstable, _blur_groups)
        if self._options.preserve_names:
            return pieces
        return substitute(pieces, self._in_global, lambda match: self._value(match, {}))

    def _value(self, match: re.Match[str], affixes: dict[str, tuple[str, str]]) -> Pieces:
        groups = match.groupdict()
        if node := groups["node"]:
            stem = _ATTACHMENT_NAMES.get(groups.get("attachment") or "", "META")
            name = (self._tbaa_type(node) if stem == "TBAA" else "") + stem + node[1:]
            return [match[0].removesuffix(node), Value(node, "![0-9]+", name, shared=True)]
        if sigil := groups["sigil"]:
            name = ("ATTR" if sigil == "#" else "GLOB") + groups["number"]
            return [sigil, Value(groups["number"], "[0-9]+", name, sigil, shared=True)]
        before, name, after = _local(match)
        inside_before, inside_after = affixes[name]
        variable = self._local_name(name, "TMP" if groups["local"] else "BB")
        value = Value(inside_before + name + inside_after, f"{inside_before}.*{inside_after}", variable)
        return ["" if inside_before else before, value, "" if inside_after else after]

    def _local_name(self, name: str, stem: str) -> str:
        if name.isdigit():
            name = stem + name
        elif re.fullmatch(rf"{stem}\d+", name, re.IGNORECASE):
            name = self._options.prefix_filecheck_ir_name + name
        return re.sub(r"\W", "_", re.sub(r"^\.", "dot", name)).upper()

    def _tbaa_type(self, tag: str) -> str:
        """From version 6 on, the name of an access tag says what type it is for."""
        access = re.search(r"\{!\d+, (!\d+)", self._nodes.get(tag, ""))
        named = access and re.search(r'= !\{!"([^"]*)"', self._nodes.get(access[1], ""))
        if not named:
            return ""
        name = named[1].replace("omnipotent char", "char")
        if name.startswith("any"):
            name = "anyptr"
        elif pointee := re.fullmatch(r"p\d+ (.*)", name):
            name = pointee[1] + "ptr"
        return re.sub(r"\W", "_", name).upper() + "_"


def _in_hex(match: re.Match[str]) -> Pieces:
    return [match[1], Verbatim(match[2], f"[[#{int(match[2]):#x}]]")]


def _local(match: re.Match[str]) -> tuple[str, str, str]:
    groups = match.groupdict()
    if groups["local"]:
        return "%", groups["local"], ""
    return ("label %", groups["target"], "") if groups["target"] else ("", groups["block"], ":")


def _common_affixes(matches: Iterator[re.Match[str]]) -> dict[str, tuple[str, str]]:
    """What is around a name wherever it appears goes inside its variable: `[[X:%.*]]`, but `label %[[LOOP:.*]]`."""
    affixes: dict[str, tuple[str, str]] = {}
    for match in matches:
        if not (match["node"] or match["sigil"]):
            before, name, after = _local(match)
            seen = affixes.get(name, (before, after))
            affixes[name] = (before if before == seen[0] else "", after if after == seen[1] else "")
    return affixes
