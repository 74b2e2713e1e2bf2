"""What a library tells of itself: its abilities, and the help and the version of `dxc` and `dxr`. In the child."""

from __future__ import annotations

import ctypes
import platform
import sys
from ctypes import byref, c_char_p
from typing import NamedTuple

from pytest_dxil.dxc import interfaces, own_options
from pytest_dxil.dxc.com import ComObject
from pytest_dxil.dxc.commands.run import ServedRun, Unserved
from pytest_dxil.dxc.executables import LIBRARY_NAME
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import COMMA_JOINED, FLAG, JOINED, MULTIPLE, REWRITE, Options
from pytest_dxil.dxc.own_options import GROUP, HIDDEN, OptionInfo

_WIDEST_ALIGNED_NAME = 23


class Abilities(NamedTuple):
    version_line: str
    spirv: bool
    metal: bool


def abilities(library: Library) -> Abilities:
    """Return what DXC's CMake and `dxc --version` would tell a lit config about a library."""
    version = version_line(library).decode(errors="replace")
    return Abilities(version, library.has_option("-spirv"), library.has_option("-metal"))


def answer(run: ServedRun, options: Options) -> bool:
    """Print the help or the version if the options ask for one, and tell whether they did."""
    if not options.has("help", "help-hidden", "version"):
        return False
    is_rewriter = run.request.name == "dxr"
    version = version_line(run.library, with_validator=not is_rewriter)
    if not options.has("help", "help-hidden"):
        run.console(version)
        return True
    title = b"HLSL Rewriter" if is_rewriter else f"HLSL Compiler for {platform.system()}".encode()
    program = b"dxr" if is_rewriter else b"dxc"
    head = b"OVERVIEW: %s\n\nVersion: %s\n\nUSAGE: %s.exe [options] <inputs>\n\n" % (title, version, program)
    table = own_options.entries(run.library)
    if not table:
        raise Unserved("its help, since the library's table of options was not found")
    shown = [
        entry
        for entry in table.values()
        if entry.kind != GROUP
        and entry.help is not None
        and (options.has("help-hidden") or not entry.flags & HIDDEN)
        and (not is_rewriter or entry.flags & REWRITE)
    ]
    sections: dict[bytes, list[OptionInfo]] = {}
    for entry in shown:
        sections.setdefault(_section_title(entry, table), []).append(entry)
    run.console(head + b"\n".join(_section(title, sections[title]) for title in sorted(sections)))
    return True


def _section_title(entry: OptionInfo, table: dict[int, OptionInfo]) -> bytes:
    if not entry.group:
        return b"OPTIONS"
    group = table[entry.group]
    return _section_title(group, table) if group.help is None else bytes(group.help)


def _section(title: bytes, entries: list[OptionInfo]) -> bytes:
    names = [_usage(entry) for entry in entries]
    width = max((len(name) for name in names if len(name) <= _WIDEST_ALIGNED_NAME), default=0)
    lines = [title + b":\n"]
    for name, entry in zip(names, entries, strict=True):
        column = name.ljust(width) if len(name) <= width else name + b"\n  " + b" " * width
        lines.append(b"  %s %s\n" % (column, entry.help))
    return b"".join(lines)


def _usage(entry: OptionInfo) -> bytes:
    name: bytes = entry.prefixes[0] + entry.name
    if entry.kind == FLAG:
        return name
    values: bytes = entry.placeholder or b" ".join([b"<value>"] * (entry.value_count if entry.kind == MULTIPLE else 1))
    return name + (b"" if entry.kind in (JOINED, COMMA_JOINED) else b" ") + values


def version_line(library: Library, with_validator: bool = True) -> bytes:
    """Return what `dxc --version` prints, whose form changed with v1.9.2602."""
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
