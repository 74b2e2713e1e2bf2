"""`-help` and `--version` of `dxc` and `dxr`. The help is read from the library's own table of options."""

from __future__ import annotations

import platform

from pytest_dxil.dxc import own_options
from pytest_dxil.dxc.commands.run import Run, Unserved
from pytest_dxil.dxc.commands.version import version_line
from pytest_dxil.dxc.options import Options
from pytest_dxil.dxc.own_options import COMMA_JOINED, FLAG, GROUP, HIDDEN, JOINED, MULTIPLE, REWRITE, Entry

_WIDEST_ALIGNED_NAME = 23


def answer(run: Run, options: Options) -> bool:
    """Print the help or the version if the options ask for one, and tell whether they did."""
    if not options.has("help", "help-hidden", "version"):
        return False
    run.approximate("its help and version")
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
    sections: dict[bytes, list[Entry]] = {}
    for entry in shown:
        sections.setdefault(_section_title(entry, table), []).append(entry)
    run.console(head + b"\n".join(_section(title, sections[title]) for title in sorted(sections)))
    return True


def _section_title(entry: Entry, table: dict[int, Entry]) -> bytes:
    if not entry.group:
        return b"OPTIONS"
    group = table[entry.group]
    return _section_title(group, table) if group.help is None else bytes(group.help)


def _section(title: bytes, entries: list[Entry]) -> bytes:
    names = [_usage(entry) for entry in entries]
    width = max((len(name) for name in names if len(name) <= _WIDEST_ALIGNED_NAME), default=0)
    lines = [title + b":\n"]
    for name, entry in zip(names, entries, strict=True):
        column = name.ljust(width) if len(name) <= width else name + b"\n  " + b" " * width
        lines.append(b"  %s %s\n" % (column, entry.help))
    return b"".join(lines)


def _usage(entry: Entry) -> bytes:
    name: bytes = entry.prefixes[0] + entry.name
    if entry.kind == FLAG:
        return name
    values: bytes = entry.placeholder or b" ".join([b"<value>"] * (entry.value_count if entry.kind == MULTIPLE else 1))
    return name + (b"" if entry.kind in (JOINED, COMMA_JOINED) else b" ") + values
