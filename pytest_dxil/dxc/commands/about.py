"""`-help` and `--version` of `dxc` and `dxr`. The help is read from the library's own table of options."""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_void_p

from pytest_dxil.dxc import interfaces
from pytest_dxil.dxc.com import ComObject
from pytest_dxil.dxc.commands.run import Run, Unserved
from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options

_GROUP, _FLAG, _JOINED, _COMMA_JOINED, _MULTIPLE = 0, 3, 4, 7, 8
_HIDDEN, _REWRITE = 1, 1 << 17
_WIDEST_ALIGNED_NAME = 23
_LANDMARK = b"Qstrip_rootsignature\0"
"""The name of an option that every release has."""


class _Entry(ctypes.Structure):
    """LLVM's OptTable::Info."""

    _fields_ = (
        ("prefixes", ctypes.POINTER(c_char_p)),
        ("name", c_char_p),
        ("help", c_char_p),
        ("placeholder", c_char_p),
        ("id", ctypes.c_uint),
        ("kind", ctypes.c_ubyte),
        ("value_count", ctypes.c_ubyte),
        ("flags", ctypes.c_ulong),
        ("group", ctypes.c_ushort),
        ("alias", ctypes.c_ushort),
        ("alias_values", c_char_p),
    )


def answer(run: Run, options: Options) -> bool:
    """Print the help or the version if the options ask for one, and tell whether they did."""
    if not options.has("help", "help-hidden", "version"):
        return False
    run.approximate("its help and version")
    is_rewriter = run.request.name == "dxr"
    version = _version(run.library, with_validator=not is_rewriter)
    if not options.has("help", "help-hidden"):
        run.console(version)
        return True
    title, program = (b"HLSL Rewriter", b"dxr") if is_rewriter else (b"HLSL Compiler for Linux", b"dxc")
    head = b"OVERVIEW: %s\n\nVersion: %s\n\nUSAGE: %s.exe [options] <inputs>\n\n" % (title, version, program)
    table = _option_table(run.library.path)
    shown = [
        entry
        for entry in table.values()
        if entry.kind != _GROUP
        and entry.help is not None
        and (options.has("help-hidden") or not entry.flags & _HIDDEN)
        and (not is_rewriter or entry.flags & _REWRITE)
    ]
    sections: dict[bytes, list[_Entry]] = {}
    for entry in shown:
        sections.setdefault(_section_title(entry, table), []).append(entry)
    run.console(head + b"\n".join(_section(title, sections[title]) for title in sorted(sections)))
    return True


def _version(library: Library, *, with_validator: bool) -> bytes:
    build = b"dev"
    compiler = library.create(*interfaces.COMPILER)
    if commit_info := compiler.query(ComObject, interfaces.VERSION_INFO_2):
        count, commit = ctypes.c_uint32(), c_char_p()
        commit_info.call(5, byref(count), byref(commit))
        build += b";%d-%s" % (count.value, commit.value or b"<unknown-git-hash>")
    text = b"libdxcompiler.so: %d.%d(%s)" % (*library.version(), build)
    if with_validator and sys.platform == "linux" and any(path.endswith("/libdxil.so") for *_, path in _mappings()):
        text += b"; libdxil.so: %d.%d" % library.validator_version()
    return text


def _mappings() -> list[tuple[int, int, str]]:
    """Return the start, end and file of this process's readable memory."""
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    readable = [(*row[0].split("-"), row[-1]) for row in rows if row[1].startswith("r")]
    return [(int(start, 16), int(end, 16), path) for start, end, path in readable]


def _option_table(library_path: str) -> dict[int, _Entry]:
    """No symbol exports the table. Find the entry that points at a known name; the ids count up from the first."""
    real_path = os.path.realpath(library_path)
    ranges = [(start, end) for start, end, path in _mappings() if path == real_path] if sys.platform == "linux" else []
    segments = {start: ctypes.string_at(start, end - start) for start, end in ranges}

    def find(needle: bytes) -> int:
        for start, content in segments.items():
            if (offset := content.find(needle)) >= 0:
                return start + offset
        raise Unserved("its help, since the library's table of options was not found")

    landmark = find(bytes(c_void_p(find(_LANDMARK)))) - _Entry.name.offset
    size = ctypes.sizeof(_Entry)
    first = landmark - (_Entry.from_address(landmark).id - 1) * size
    table: dict[int, _Entry] = {}
    while (entry := _Entry.from_address(first + len(table) * size)).id == len(table) + 1:
        table[entry.id] = entry
    return table


def _section_title(entry: _Entry, table: dict[int, _Entry]) -> bytes:
    if not entry.group:
        return b"OPTIONS"
    group = table[entry.group]
    return _section_title(group, table) if group.help is None else bytes(group.help)


def _section(title: bytes, entries: list[_Entry]) -> bytes:
    names = [_usage(entry) for entry in entries]
    width = max((len(name) for name in names if len(name) <= _WIDEST_ALIGNED_NAME), default=0)
    lines = [title + b":\n"]
    for name, entry in zip(names, entries, strict=True):
        column = name.ljust(width) if len(name) <= width else name + b"\n  " + b" " * width
        lines.append(b"  %s %s\n" % (column, entry.help))
    return b"".join(lines)


def _usage(entry: _Entry) -> bytes:
    name: bytes = entry.prefixes[0] + entry.name
    if entry.kind == _FLAG:
        return name
    values: bytes = entry.placeholder or b" ".join([b"<value>"] * (entry.value_count if entry.kind == _MULTIPLE else 1))
    return name + (b"" if entry.kind in (_JOINED, _COMMA_JOINED) else b" ") + values
