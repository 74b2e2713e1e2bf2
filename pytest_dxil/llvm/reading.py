"""Reads text, bitcode or a DXIL container the way that `opt` reads its input, with its target's data layout."""

from __future__ import annotations

import codecs
import contextlib
import ctypes
import functools
import re
import struct
import sys
from collections.abc import Iterator

from pytest_dxil import dxbc
from pytest_dxil.llvm.capi import Api, Ref, decode, encode
from pytest_dxil.llvm.errors import LlvmError
from pytest_dxil.llvm.unit import Unit

_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_TRIPLE_LINE = re.compile(rb'^[ \t]*target\s+triple\s*=\s*"([^"\\]*)"', re.MULTILINE)

_BACK_ENDS = """AArch64 AMDGPU ARC ARM AVR BPF CSKY DirectX Hexagon Lanai LoongArch M68k Mips MSP430 NVPTX PowerPC RISCV
    Sparc SPIRV SystemZ VE WebAssembly X86 XCore Xtensa"""
_DXIL_LAYOUT = (
    b"e-m:e-p:32:32-i1:32-i8:8-i16:16-i32:32-i64:64-f16:16-f32:32-f64:64-n8:16:32:64-v48:16:16-v96:32:32-v192:64:64"
)
_DEFAULT = 0

_BITCODE_HEADER_OFFSET = 8
_LAYOUT_LINE = re.compile(rb'^(target datalayout = "e-m:e-p:32:32-i1:32-i8:)32(?=-)', re.MULTILINE)


def read(api: Api, source: bytes, name: str, triple: str = "") -> Unit:
    """`triple` replaces the module's own."""
    forced = api.take_message(api.NormalizeTargetTriple(encode(triple))) if triple else b""
    if source.startswith(dxbc.MAGIC):
        source = _bitcode_of_container(source, name)
    unit = (
        _read_bitcode(api, source, name)
        if source.startswith(_BITCODE_MAGICS)
        else _read_text(api, source, name, forced)
    )
    if forced:
        api.SetTarget(unit.module, forced)
    if (target := api.GetTarget(unit.module)) and not api.GetDataLayoutStr(unit.module):
        api.SetDataLayout(unit.module, _default_layout(api, target))
        if not _default_layout(api, target):
            print(f"{name}: warning: no data layout is known for the triple '{decode(target)}'", file=sys.stderr)
    return unit


def _read_bitcode(api: Api, source: bytes, name: str) -> Unit:
    try:
        return Unit(api, source, name)
    except LlvmError:
        unit = Unit(api, _readable_bitcode(source), name)
    api.SetDataLayout(unit.module, api.GetDataLayoutStr(unit.module).replace(b"-i8:08-", b"-i8:8-"))
    return unit


def _read_text(api: Api, source: bytes, name: str, forced_triple: bytes) -> Unit:
    if source.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise LlvmError("error: the file is UTF-16; save it as UTF-8", name)
    text = _readable_text(source.removeprefix(codecs.BOM_UTF8))
    # Default alignments are fixed while parsing, and the C API has no way to offer a layout then. So one goes in
    # front, with no line break; the module's own comes later and wins.
    layout = _default_layout(api, forced_triple or b"".join(_TRIPLE_LINE.findall(text)[-1:]))
    try:
        return Unit(api, b'target datalayout = "%s" %s' % (layout, text) if layout else text, name)
    except LlvmError as error:
        if error.cause.startswith(f"{name}:1:"):
            Unit(api, text, name)  # Raises it again, with the right column.
        if b'"dxil-ms-dx"' in text and b"!DICompileUnit" in text:
            raise LlvmError(f"{error}\nLLVM cannot read DXC's debug information: give the container (-Fo)") from None
        raise


@contextlib.contextmanager
def target_machine(api: Api, triple: bytes) -> Iterator[Ref | None]:
    """Yield None if this LLVM has no back end for the triple."""
    target, message = ctypes.c_void_p(), ctypes.c_void_p()
    if triple:
        _register_back_ends(api)
        api.GetTargetFromTriple(triple, ctypes.byref(target), ctypes.byref(message))
        api.take_message(message)
    machine = api.CreateTargetMachine(target, triple, b"", b"", _DEFAULT, _DEFAULT, _DEFAULT) if target else None
    try:
        yield machine
    finally:
        api.DisposeTargetMachine(machine)


@functools.cache
def _default_layout(api: Api, triple: bytes) -> bytes:
    """Return the layout that `opt` gives a module that has none, or nothing if it is not known."""
    architecture = triple.partition(b"-")[0]
    with target_machine(api, b"spirv64" if architecture in (b"spir", b"spir64") else triple) as machine:
        if not machine:
            return _DXIL_LAYOUT if architecture.startswith(b"dxil") else b""
        layout = api.CreateTargetDataLayout(machine)
        text = api.take_message(api.CopyStringRepOfTargetData(layout))
        api.DisposeTargetData(layout)
        return text


@functools.cache
def _register_back_ends(api: Api) -> None:
    for back_end in _BACK_ENDS.split():
        for part in ("TargetInfo", "Target", "TargetMC", "AsmParser"):
            if initialize := getattr(api.library, f"LLVMInitialize{back_end}{part}", None):
                initialize()


def _readable_text(text: bytes) -> bytes:
    """Mend the `i8:32` in DXC's data layout, which today's LLVM refuses."""
    return _LAYOUT_LINE.sub(rb"\g<1>8", text, count=1) if b"-i8:32-" in text else text


def _bitcode_of_container(container: bytes, name: str) -> bytes:
    """Return the DXIL part, which never has the old debug information that today's LLVM cannot read."""
    try:
        for _, code, program in dxbc.listed_parts(container):
            if code == dxbc.PROGRAM:
                offset, size = struct.unpack_from("<8xII", program, _BITCODE_HEADER_OFFSET)
                bitcode: bytes = struct.unpack_from(f"{size}s", program, _BITCODE_HEADER_OFFSET + offset)[0]
                return bitcode
    except struct.error:
        raise LlvmError("error: the DXIL container is cut short", name) from None
    raise LlvmError("error: the container has no DXIL part", name)


def _readable_bitcode(bitcode: bytes) -> bytes:
    """Write `i8:08` over `i8:32`. Both take the same number of bits, so nothing else in the stream moves."""
    old, new = (_as_record(b"-i1:32-i8:" + alignment + b"-") for alignment in (b"32", b"08"))
    stream = int.from_bytes(bitcode, "little")
    for shift in range(8):
        found = (stream >> shift).to_bytes(len(bitcode), "little").find(old[:-1])
        if found >= 0:
            change = int.from_bytes(old, "little") ^ int.from_bytes(new, "little")
            return (stream ^ change << found * 8 + shift).to_bytes(len(bitcode), "little")
    return bitcode


def _as_record(text: bytes) -> bytes:
    """A record with no abbreviation holds a printable character as two 6-bit chunks, the first marked as continued."""
    bits = sum((char & 31 | 32 | char >> 5 << 6) << 12 * index for index, char in enumerate(text))
    return bits.to_bytes((12 * len(text) + 7) // 8, "little")
