"""Reads text, bitcode or a DXIL container the way that `opt` reads its input."""

from __future__ import annotations

import codecs
import re
import sys

from pytest_dxil.llvm import dxc_output
from pytest_dxil.llvm.capi import Api, decode, encode
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.targets import default_layout
from pytest_dxil.llvm.unit import Unit

_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_TRIPLE_LINE = re.compile(rb'^[ \t]*target\s+triple\s*=\s*"([^"\\]*)"', re.MULTILINE)


def read(api: Api, source: bytes, name: str, triple: str = "") -> Unit:
    """`triple` replaces the module's own."""
    forced = api.take_message(api.NormalizeTargetTriple(encode(triple))) if triple else b""
    if source.startswith(dxc_output.CONTAINER_MAGIC):
        source = dxc_output.bitcode_of_container(source, name)
    unit = (
        _read_bitcode(api, source, name)
        if source.startswith(_BITCODE_MAGICS)
        else _read_text(api, source, name, forced)
    )
    if forced:
        api.SetTarget(unit.module, forced)
    if (target := api.GetTarget(unit.module)) and not api.GetDataLayoutStr(unit.module):
        api.SetDataLayout(unit.module, default_layout(api, target))
        if not default_layout(api, target):
            print(f"{name}: warning: no data layout is known for the triple '{decode(target)}'", file=sys.stderr)
    return unit


def _read_bitcode(api: Api, source: bytes, name: str) -> Unit:
    try:
        return Unit(api, source, name)
    except LlvmError:
        unit = Unit(api, dxc_output.readable_bitcode(source), name)
    api.SetDataLayout(unit.module, api.GetDataLayoutStr(unit.module).replace(b"-i8:08-", b"-i8:8-"))
    return unit


def _read_text(api: Api, source: bytes, name: str, forced_triple: bytes) -> Unit:
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise LlvmError("error: the file is UTF-16; save it as UTF-8", name)
    text = dxc_output.readable_text(source.removeprefix(codecs.BOM_UTF8))
    # Default alignments are fixed while parsing, and the C API has no way to offer a layout then. So one goes in
    # front, with no line break; the module's own comes later and wins.
    layout = default_layout(api, forced_triple or b"".join(_TRIPLE_LINE.findall(text)[-1:]))
    try:
        return Unit(api, b'target datalayout = "%s" %s' % (layout, text) if layout else text, name)
    except LlvmError as error:
        if error.cause.startswith(f"{name}:1:"):
            Unit(api, text, name)  # Raises it again, with the right column.
        if b'"dxil-ms-dx"' in text and b"!DICompileUnit" in text:
            raise LlvmError(f"{error}\nLLVM cannot read DXC's debug information: give the container (-Fo)") from None
        raise
