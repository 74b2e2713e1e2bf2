"""Parses and runs the tags of DXC's CodeTags. Any comment syntax may surround a tag or a marker.

tag     = "<py>" statements "</py>"
        | "<py::lines(" string ")>" expression "</py>"     owns the next region of that name
        | "<py::output(...)/>" | "<py::eval(...)/>"        print in CodeTags, and change no text
region  = a line with NAME ":BEGIN", the generated lines, a line with NAME ":END"
"""

from __future__ import annotations

import ast
import itertools
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pytest_dxil.dxil import checkout
from pytest_dxil.dxil.loading import read_shipped
from pytest_dxil.dxil.model import unknown
from pytest_dxil.errors import InputError

MAX_TAGS = 1000
OPENING = re.compile(r"<py(?:::(?P<kind>\w+)(?:\((?P<argument>.{0,1000}?)\))?(?P<closed>/)?)?>")
_KINDS = ("lines", "output", "eval")
_INDENT = re.compile(r"[ \t]*")


@dataclass(frozen=True)
class Region:
    name: str
    start: int
    """The offset of the first generated line."""
    end: int
    indent: str
    newline: str


@dataclass(frozen=True)
class Tag:
    line: int
    code: str
    region: Region | None


def marker(name: str) -> re.Pattern[str]:
    """Match either marker of a region, but not that of a region whose name only ends in `name`."""
    return re.compile(rf"(?<!\w)(?<!\w-){re.escape(name)}:(BEGIN|END)")


def parse(text: str, path: str) -> list[Tag]:
    tags: list[Tag] = []
    position = 0
    while opening := OPENING.search(text, position):
        position = opening.end()
        line = _line_at(text, position)
        if len(tags) == MAX_TAGS:
            raise InputError(f"more than {MAX_TAGS} tags in one file", path, line)
        kind = opening["kind"]
        if kind and kind not in _KINDS:
            raise InputError(unknown("kind of tag", kind, _KINDS).cause, path, line)
        if opening["closed"] and kind != "lines":
            tags.append(Tag(line, "", None))
            continue
        end = text.find("</py>", position)
        if end < 0 or opening["closed"] or OPENING.search(text, position, end):
            raise InputError("this tag has no </py>", path, line)
        indent = _indent_at(text, position)
        code = "\n".join(each.removeprefix(indent) for each in re.split(r"\r\n?|\n", text[position:end]))
        region = _region(text, _name(opening, path, line), end, path, line) if kind == "lines" else None
        tags.append(Tag(line, code if region or not kind else "", region))
        position = end
    _refuse_overlaps(text, tags, path)
    return tags


def _name(opening: re.Match[str], path: str, line: int) -> str:
    try:
        name = ast.literal_eval(opening["argument"] or "")
    except (ValueError, SyntaxError):
        name = None
    if not isinstance(name, str) or not name:
        raise InputError("this tag needs its region's name in quotes, as in <py::lines('NAME')>", path, line)
    return name


def _region(text: str, name: str, position: int, path: str, tag_line: int) -> Region:
    markers = marker(name).finditer(text, position)
    begin, end = next(markers, None), next(markers, None)
    if not begin or begin[1] != "BEGIN":
        raise InputError(f"this tag's region has no {name}:BEGIN", path, tag_line)
    start = text.find("\n", begin.end()) + 1
    # Names repeat in a file, so the next END may be another region's: taking it would delete all between.
    if not end or end[1] != "END" or OPENING.search(text, begin.end(), end.start()):
        raise InputError(f"this region has no {name}:END", path, _line_at(text, begin.start()))
    if not 0 < start <= end.start():
        cause = f"{name}:BEGIN and {name}:END need a line each, ended by LF or CR LF"
        raise InputError(cause, path, _line_at(text, begin.start()))
    newline = "\r\n" if text.endswith("\r\n", 0, start) else "\n"
    return Region(name, start, text.rfind("\n", 0, end.start()) + 1, _indent_at(text, begin.start()), newline)


def _refuse_overlaps(text: str, tags: list[Tag], path: str) -> None:
    regions = sorted({tag.region for tag in tags if tag.region}, key=lambda region: region.start)
    for outer, inner in itertools.pairwise(regions):
        if inner.start <= outer.end:
            cause = f"region {inner.name} begins inside region {outer.name}"
            raise InputError(cause, path, _line_at(text, inner.start - 1))


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _indent_at(text: str, position: int) -> str:
    indent = _INDENT.match(text, text.rfind("\n", 0, position) + 1)
    return indent[0] if indent else ""


def expand(text: str, file_tags: list[Tag], path: str, tree: str | None) -> str:
    """Return `text` with each region as its tag makes it. It runs in the child that `checkout` starts."""
    names = _names_for(file_tags, path, tree)
    bodies = {tag.region: text[tag.region.start : tag.region.end] for tag in file_tags if tag.region}
    for tag in file_tags:
        with checkout.faults_of(path, "this tag raised", path, tag.line):
            if not tag.region:
                exec(_compile(tag, path, "exec"), names)
                continue
            names["lines"] = [line.removeprefix(tag.region.indent) for line in bodies[tag.region].splitlines()]
            value = eval(_compile(tag, path, "eval"), names)
            lines = value.splitlines() if isinstance(value, str) else value
            lines = list(lines) if isinstance(lines, Iterable) else lines
        bodies[tag.region] = _body(lines, tag.region, path, tag.line)
    pieces, position = [], 0
    for region in sorted(bodies, key=lambda region: region.start):
        pieces += [text[position : region.start], bodies[region]]
        position = region.end
    return "".join([*pieces, text[position:]])


def _names_for(file_tags: list[Tag], path: str, tree: str | None) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "__tags__", "re": re, "sys": sys}
    if tree:
        names["hctdb_instrhelp"] = checkout.import_helpers(tree)
    elif needy := next((tag for tag in file_tags if "hctdb_instrhelp" in tag.code), None):
        raise InputError("this tag needs a DXC checkout: give --dxc-source, or set HLSL_SRC_DIR", path, needy.line)
    if any("dxil_db" in tag.code for tag in file_tags):
        names["dxil_db"] = checkout.read(tree) if tree else read_shipped()
    return names


def _compile(tag: Tag, path: str, mode: str) -> Any:
    code = tag.code.lstrip() if mode == "eval" else tag.code.lstrip(" \t")
    lines_before = tag.line - 1 + tag.code.count("\n") - code.count("\n")
    return compile("\n" * lines_before + code.rstrip(), path, mode, dont_inherit=True)


def _body(lines: Any, region: Region, path: str, tag_line: int) -> str:
    for line in lines if isinstance(lines, list) else [lines]:
        if not isinstance(line, str):
            raise InputError(f"this tag must give a string or lines of text, not {type(line).__name__}", path, tag_line)
    body = "\n".join(region.indent + line for line in lines)
    # As in CodeTags, an empty last line and an empty first line are dropped.
    body = (body.removesuffix("\n") + "\n").removeprefix("\n")
    # Written out, the first would run as code in the next update, and the second would move the region's end.
    if found := OPENING.search(body) or marker(region.name).search(body):
        raise InputError(f"this tag's text holds {found[0]}, which cannot be inside a region", path, tag_line)
    return re.sub(r"\r?\n", region.newline, body)
