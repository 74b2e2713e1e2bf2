"""Runs one file's tags. It runs in the child that `checkout` starts."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import Any

from pytest_dxil.dxil import checkout, hctdb_reader, shipped, tags
from pytest_dxil.errors import InputError


def expand(text: str, file_tags: list[tags.Tag], path: str, tree: str | None) -> str:
    """Return `text` with each region as its tag makes it."""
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


def _names_for(file_tags: list[tags.Tag], path: str, tree: str | None) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "__tags__", "re": re, "sys": sys}
    if tree:
        names["hctdb_instrhelp"] = checkout.import_helpers(tree)
    elif needy := next((tag for tag in file_tags if "hctdb_instrhelp" in tag.code), None):
        raise InputError("this tag needs a DXC checkout: give --dxc-source, or set HLSL_SRC_DIR", path, needy.line)
    if any("dxil_db" in tag.code for tag in file_tags):
        names["dxil_db"] = hctdb_reader.read(tree) if tree else shipped.read()
    return names


def _compile(tag: tags.Tag, path: str, mode: str) -> Any:
    code = tag.code.lstrip() if mode == "eval" else tag.code.lstrip(" \t")
    lines_before = tag.line - 1 + tag.code.count("\n") - code.count("\n")
    return compile("\n" * lines_before + code.rstrip(), path, mode, dont_inherit=True)


def _body(lines: Any, region: tags.Region, path: str, tag_line: int) -> str:
    for line in lines if isinstance(lines, list) else [lines]:
        if not isinstance(line, str):
            raise InputError(f"this tag must give a string or lines of text, not {type(line).__name__}", path, tag_line)
    body = "\n".join(region.indent + line for line in lines)
    # As in CodeTags, an empty last line and an empty first line are dropped.
    body = (body.removesuffix("\n") + "\n").removeprefix("\n")
    # Written out, the first would run as code in the next update, and the second would move the region's end.
    if found := tags.OPENING.search(body) or tags.marker(region.name).search(body):
        raise InputError(f"this tag's text holds {found[0]}, which cannot be inside a region", path, tag_line)
    return re.sub(r"\r?\n", region.newline, body)
