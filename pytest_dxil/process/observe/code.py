"""The functions of a program or library, as the C library in native/ reads them."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import tempfile
from array import array
from collections.abc import Collection
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import NamedTuple

from pytest_dxil.files import Stamp, write_atomically
from pytest_dxil.system import elf

FOLDER = os.path.dirname(os.path.abspath(__file__))
_PROTOTYPES = {
    "start_supervisor": (c_int, c_char_p),
    "take_log": (c_size_t, c_char_p, c_size_t),
    "why_one_file": (c_char_p, c_char_p),
    "write_names": (None, c_char_p, c_int),
    "digest": (c_char_p, c_char_p, c_int, c_char_p, c_size_t),
    "key_of": (c_uint64, c_char_p),
    "mentions": (c_bool, c_char_p, c_char_p, c_size_t),
    "move_bits": (None, c_char_p, c_char_p, c_size_t, c_char_p),
}


class Code(NamedTuple):
    """A digest stays the same when addresses move. A key stands for a name."""

    common: int
    """The digest of what every process that loads the file depends on."""
    is_program: bool
    keys: array[int]
    """Of the functions, by address."""
    digests: array[int]
    exports: bytes
    """The key and the digest of each symbol that other files can use."""


@functools.cache
def library() -> ctypes.CDLL | None:
    """Return None where the package was built without it."""
    path = os.path.join(FOLDER, "_observer.abi3.so")
    if not os.path.exists(path):
        return None
    loaded = ctypes.CDLL(path)
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def _native() -> ctypes.CDLL:
    loaded = library()
    assert loaded, "only that library records code"
    return loaded


def read_code(path: bytes, marked: Collection[int] = ()) -> Code | str:
    """Return the code, or why the file counts as a whole. What refers to a `marked` symbol gets another digest."""
    with tempfile.TemporaryFile() as file:
        if why := _native().digest(path, file.fileno(), _sorted(marked), len(marked)):
            return str(why.decode())
        file.seek(0)
        words = array("Q", file.read())
    end = 3 + 2 * words[2]
    return Code(words[0], bool(words[1]), words[3:end:2], words[4:end:2], words[end:].tobytes())


def assume(shared_folder: str, version: Stamp, functions: int, count: int) -> None:
    """Have these of a file's `count` functions, by address, count for every test of this run, unwatched."""
    os.makedirs(os.path.join(shared_folder, "plans"), exist_ok=True)
    write_atomically(_assumed_path(shared_folder, version), functions.to_bytes(count // 8 + 1, "little"))


def assumed(shared_folder: str, version: Stamp) -> int:
    try:
        with open(_assumed_path(shared_folder, version), "rb") as file:
            return int.from_bytes(file.read(), "little")
    except FileNotFoundError:
        return 0


def _assumed_path(shared_folder: str, version: Stamp) -> str:
    return os.path.join(shared_folder, "plans", f"{version[0]}-{version[2]}.assumed")


def why_one_file(path: bytes) -> str:
    """Return what the headers and symbols of an ELF file show to keep it from counting by function, if anything."""
    return str((_native().why_one_file(path) or b"").decode())


def changed_exports(old: bytes, new: bytes) -> set[int]:
    """Return the keys of the symbols that were added, removed or changed."""
    if old == new:
        return set()
    before, after = ({*zip(words[::2], words[1::2], strict=True)} for words in (array("Q", old), array("Q", new)))
    return {key for key, _ in before ^ after}


def is_program(path: bytes) -> bool:
    with contextlib.suppress(OSError, ValueError), elf.mapped(os.fsdecode(path)) as file:
        return bool(elf.loader(file)) and b".so" not in os.path.basename(path)
    return False


def key_of(name: bytes) -> int:
    return int(_native().key_of(name))


def mentions(path: bytes, keys: Collection[int]) -> bool:
    """Return whether an ELF file imports or exports one of these symbols."""
    return bool(_native().mentions(path, _sorted(keys), len(keys)))


def move_bits(bits: bytes, places: bytes, size: int) -> int:
    """Return `size` bits, in which each of `bits` has gone to its place. `places` is an array of 32-bit numbers."""
    moved = ctypes.create_string_buffer(size // 8 + 1)
    _native().move_bits(bits, places, min(len(places) // 4, 8 * len(bits)), moved)
    return int.from_bytes(moved.raw, "little")


def function_names(path: bytes) -> list[bytes]:
    """Return the symbols of the functions, by address."""
    with tempfile.TemporaryFile() as file:
        _native().write_names(path, file.fileno())
        file.seek(0)
        return file.read().split(b"\0")[:-1]


def demangle(symbol: bytes) -> str:
    """Return the name as the source has it."""
    runtime = _cxx_runtime() if symbol.startswith(b"_Z") else None
    if runtime and (address := runtime.__cxa_demangle(symbol, None, None, None)):
        symbol = ctypes.string_at(address)
        runtime.free(c_void_p(address))
    return symbol.decode(errors="replace")


@functools.cache
def _cxx_runtime() -> ctypes.CDLL | None:
    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
    runtime.__cxa_demangle.restype = c_void_p
    return runtime


def _sorted(keys: Collection[int]) -> bytes:
    return array("Q", sorted(keys)).tobytes()
