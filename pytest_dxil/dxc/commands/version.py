"""The line that `dxc --version` prints, whose form changed with v1.9.2602."""

from __future__ import annotations

import ctypes
import sys
from ctypes import byref, c_char_p

from pytest_dxil.dxc import interfaces, own_options
from pytest_dxil.dxc.com import ComObject
from pytest_dxil.dxc.executables import LIBRARY_NAME
from pytest_dxil.dxc.library import Library


def version_line(library: Library, with_validator: bool = True) -> bytes:
    compiler = library.create(*interfaces.COMPILER)
    line = b"%s: %d.%d" % (LIBRARY_NAME.encode(), *library.version())
    commit, product = _commit(compiler), _product_version(library.path)
    if names_its_validator(library):
        return line + b"".join(b"(%s)" % part for part in (commit, _custom(compiler)) if part) + product
    line += product or b"(%s)" % b";".join(filter(None, [b"dev", commit]))
    if with_validator and (name := _loaded_validator()):
        line += b"; %s: %d.%d" % (name, *library.validator_version())
    return line


def names_its_validator(library: Library) -> bool:
    """Tell whether the executables of this release validate with DXC_DXIL_DLL_PATH. `-verbose` came with that."""
    known = own_options.specs(library)
    return "-verbose" in known if known else library.version() >= (1, 9)


def _commit(compiler: ComObject) -> bytes:
    info = compiler.query(ComObject, interfaces.VERSION_INFO_2)
    if info is None:
        return b""
    count, commit = ctypes.c_uint32(), c_char_p()
    info.call(5, byref(count), byref(commit))
    return b"%d-%s" % (count.value, commit.value or b"<unknown-git-hash>")


def _custom(compiler: ComObject) -> bytes:
    text = c_char_p()
    if info := compiler.query(ComObject, interfaces.VERSION_INFO_3):
        info.invoke(3, byref(text))
    return text.value or b""


def _loaded_validator() -> bytes:
    if sys.platform == "win32":
        return b"dxil.dll" if ctypes.windll.kernel32.GetModuleHandleW("dxil.dll") else b""
    if sys.platform == "linux" and any(path.endswith("/libdxil.so") for *_, path in own_options.mapped_files()):
        return b"libdxil.so"
    return b""


def _product_version(path: str) -> bytes:
    """Return what a DLL's resources add to the line."""
    if sys.platform == "win32":
        resources = ctypes.windll.version
        block = ctypes.create_string_buffer(resources.GetFileVersionInfoSizeW(path, None))
        text, key = ctypes.c_wchar_p(), r"\StringFileInfo\040904b0\ProductVersion"
        if len(block) and resources.GetFileVersionInfoW(path, 0, len(block), block):
            resources.VerQueryValueW(block, key, byref(text), byref(ctypes.c_uint()))
        if text.value:
            return f" - {text.value}".encode()
    return b""
