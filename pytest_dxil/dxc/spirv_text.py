"""Turns SPIR-V into the text that `dxc` prints.

DXC's library holds the very SPIRV-Tools that `dxc` prints with, but does not export them, so they are found only in a
file that still has its symbol table. Otherwise the installed `spirv-dis` runs.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p

from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options
from pytest_dxil.errors import InputError
from pytest_dxil.system import elf

# The values of -fspv-target-env, as spv_target_env.
TARGETS = {
    "vulkan1.0": 1,
    "vulkan1.1": 18,
    "vulkan1.1spirv1.4": 21,
    "universal1.5": 22,
    "vulkan1.2": 23,
    "vulkan1.3": 25,
}
_COLOR, _INDENT, _BYTE_OFFSETS, _FRIENDLY_NAMES = 4, 8, 16, 64
_WORD_SIZE = 4


class _Text(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("size", c_size_t))


_SIGNATURES = {
    "spvContextCreate": ctypes.CFUNCTYPE(c_void_p, c_int),
    "spvContextDestroy": ctypes.CFUNCTYPE(None, c_void_p),
    "spvBinaryToText": ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_size_t, c_uint32, c_void_p, c_void_p),
    "spvTextDestroy": ctypes.CFUNCTYPE(None, c_void_p),
}


class Disassembler:
    def __init__(self, addresses: Mapping[str, int]) -> None:
        self._create, self._destroy, self._to_text, self._free = (
            signature(addresses[name]) for name, signature in _SIGNATURES.items()
        )

    def __call__(self, binary: bytes, target: str, *, color: bool, offsets: bool) -> bytes | None:
        """Return None if it is not a module."""
        words = binary + bytes(-len(binary) % _WORD_SIZE)
        options = _FRIENDLY_NAMES | _INDENT | _COLOR * color | _BYTE_OFFSETS * offsets
        context, text = self._create(TARGETS[target]), POINTER(_Text)()
        try:
            if self._to_text(context, words, len(words) // _WORD_SIZE, options, byref(text), None):
                return None
            return ctypes.string_at(text.contents.start, text.contents.size)
        finally:
            self._free(text)
            self._destroy(context)


@functools.cache
def find(library: Library) -> Disassembler | None:
    names = [Library.ENTRY_POINT, *_SIGNATURES]
    try:
        with elf.mapped(library.path) as content:
            offsets = elf.functions(content, names)
        if len(offsets) < len(names) or library.was_rebuilt():
            return None
    except (OSError, ValueError):
        return None
    base = library.entry_address - offsets[Library.ENTRY_POINT]
    return Disassembler({name: base + offset for name, offset in offsets.items()})


def plain_text(library: Library, binary: bytes, options: Options) -> bytes | None:
    """Return the text of what `options` compiled, or None if that needs spirv-dis."""
    target = options.value("fspv-target-env=", "vulkan1.0")
    disassemble = find(library) if target in TARGETS else None
    return disassemble(binary, target, color=False, offsets=False) if disassemble else None


class NoDisassembler(InputError):
    """There is no `spirv-dis` to run."""


def run_spirv_dis(program: str | None, binary: bytes, *, color: bool = False, offsets: bool = False) -> bytes:
    """Return the text that `dxc` shows. Raises InputError if `program` is None or fails."""
    import subprocess  # A child that makes no SPIR-V should not pay for it.

    if program is None:
        raise NoDisassembler("SPIR-V text needs spirv-dis on PATH: install Debian's spirv-tools, or the Vulkan SDK")
    argv = [program, "--color" if color else "--no-color", *(["--offsets"] if offsets else []), "-"]
    try:
        done = subprocess.run(argv, input=binary, capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"cannot be started: {error.strerror}", program) from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise InputError(f"cannot read the compiler's SPIR-V, so it may be older than the compiler: {cause}", program)
    return done.stdout


def disassemble(binary: bytes, path: str | None = None) -> bytes:
    """Like `run_spirv_dis`, with the one on the search path `path` (by default the process's)."""
    import shutil

    return run_spirv_dis(shutil.which("spirv-dis", path=path), binary)
