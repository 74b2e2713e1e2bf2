"""Turns SPIR-V into the text that `dxc` prints.

DXC's library holds the very SPIRV-Tools that `dxc` prints with, but does not export them, so they are found only in a
file that still has its symbol table. Otherwise the installed `spirv-dis` runs.
"""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import Any

from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.own_options import segments_of
from pytest_dxil.errors import InputError
from pytest_dxil.system import elf

MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")
# The values of -fspv-target-env, as spv_target_env.
_TARGETS = {
    "vulkan1.0": 1,
    "vulkan1.1": 18,
    "vulkan1.1spirv1.4": 21,
    "universal1.5": 22,
    "vulkan1.2": 23,
    "vulkan1.3": 25,
}
_COLOR, _INDENT, _BYTE_OFFSETS, _FRIENDLY_NAMES = 4, 8, 16, 64
_WORD_SIZE = 4
_SIGNATURES = {
    "spvContextCreate": ctypes.CFUNCTYPE(c_void_p, c_int),
    "spvContextDestroy": ctypes.CFUNCTYPE(None, c_void_p),
    "spvBinaryToText": ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_size_t, c_uint32, c_void_p, c_void_p),
    "spvTextDestroy": ctypes.CFUNCTYPE(None, c_void_p),
}


class NoDisassembler(InputError):
    """There is no `spirv-dis` to run."""


class _Text(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("size", c_size_t))


def plain_text(
    library: Library, binary: bytes, options: Options, *, color: bool = False, offsets: bool = False
) -> bytes | None:
    """Return the text of what `options` compiled, from the library's own SPIRV-Tools, or None if they give none."""
    target = _TARGETS.get(options.value("fspv-target-env=", "vulkan1.0"))
    if not (target and (functions := _linked_functions(library))):
        return None
    create, destroy, to_text, free = functions
    words = binary + bytes(-len(binary) % _WORD_SIZE)
    flags = _FRIENDLY_NAMES | _INDENT | (_COLOR if color else 0) | (_BYTE_OFFSETS if offsets else 0)
    context, text = create(target), POINTER(_Text)()
    try:
        if to_text(context, words, len(words) // _WORD_SIZE, flags, byref(text), None):
            return None
        return ctypes.string_at(text.contents.start, text.contents.size)
    finally:
        free(text)
        destroy(context)


@functools.cache
def _linked_functions(library: Library) -> list[Any]:
    """Return the functions of `_SIGNATURES`, or none if the library's file does not tell where they are."""
    names = [Library.ENTRY_POINT, *_SIGNATURES]
    try:
        with elf.mapped(library.path) as content:
            offsets = elf.functions(content, names)
    except (OSError, ValueError):
        return []
    if len(offsets) < len(names) or not segments_of(library):  # A rebuilt file would have other offsets.
        return []
    base = library.entry_address - offsets[Library.ENTRY_POINT]
    return [signature(base + offsets[name]) for name, signature in _SIGNATURES.items()]


def run_spirv_dis(program: str | None, binary: bytes, *, color: bool = False, offsets: bool = False) -> bytes:
    """Return the text that `dxc` shows. Raises InputError if `program` is None or fails."""
    from pytest_dxil.process.program import run_program  # A child that makes no SPIR-V should not pay for it.

    if program is None:
        raise NoDisassembler("SPIR-V text needs spirv-dis on PATH: install Debian's spirv-tools, or the Vulkan SDK")
    argv = [program, "--color" if color else "--no-color", *(["--offsets"] if offsets else []), "-"]
    try:
        done = run_program(argv, stdin=binary)
    except OSError as error:
        raise InputError(f"cannot be started: {error.strerror}", program) from None
    if done.exit_code:
        cause = done.stderr.decode(errors="replace").strip()
        raise InputError(f"cannot read the compiler's SPIR-V, so it may be older than the compiler: {cause}", program)
    return done.stdout


def disassemble(binary: bytes, path: str | None = None) -> bytes:
    """Like `run_spirv_dis`, with the one on the search path `path` (by default the process's)."""
    import shutil

    return run_spirv_dis(shutil.which("spirv-dis", path=path), binary)
