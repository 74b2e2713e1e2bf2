"""What a DXC executable's file tells without being run: whether it is DXC's, and where it looks for its library."""

from __future__ import annotations

import mmap
import os
import struct
import sys
import sysconfig
from collections.abc import Iterator, Mapping

LIBRARY_NAME = {"win32": "dxcompiler.dll", "darwin": "libdxcompiler.dylib"}.get(sys.platform, "libdxcompiler.so")

# A message that each executable holds in every release.
_MARKS = {
    "dxc": b"Dumping existing binary",
    "dxl": b"Dumping existing binary",
    "dxopt": b"Optimizer processing",
    "dxv": b"Validation succeeded.",
    "dxa": b"Assembly succeeded.",
    "dxr": b"Rewrite output: ",
}
_ELF_64 = b"\x7fELF\x02\x01"
_USUAL_RUN_PATH = "$ORIGIN" if sys.platform == "win32" else "$ORIGIN/../lib:$ORIGIN/../lib64"
_SEARCH_VARIABLE = {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(sys.platform, "LD_LIBRARY_PATH")
_SYSTEM_FOLDERS = ("/usr/local/lib", f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}", "/usr/lib64", "/usr/lib")
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 5, 15, 29


def is_dxcs(path: str, name: str) -> bool:
    """Tell whether the file is DXC's own executable `name`, and not a wrapper or another program."""
    if not os.path.basename(os.path.realpath(path)).startswith(name):
        return False
    try:
        with _mapped(path) as content:
            is_script = content[:2] == b"#!" or content.find(b"\0", 0, 64) < 0
            return not is_script and content.find(b"DxcCreateInstance\0") >= 0 and content.find(_MARKS[name]) >= 0
    except (OSError, ValueError):
        return False


def library_of(path: str, name: str, env: Mapping[str, str]) -> str | None:
    """Return the library that the executable loads. For a wrapper, the one that an executable in its place would."""
    real_path = os.path.realpath(path)
    before, after = _run_paths(real_path) if is_dxcs(path, name) else ("", _USUAL_RUN_PATH)
    if sys.platform == "win32":
        before, after = after, before
    searched = os.pathsep.join([before, env.get(_SEARCH_VARIABLE, ""), after, *_SYSTEM_FOLDERS])
    for folder in filter(None, searched.split(os.pathsep)):
        expanded = folder.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", os.path.dirname(real_path))
        candidate = os.path.join(os.path.realpath(expanded), LIBRARY_NAME)
        if os.path.isfile(candidate):
            return candidate
    return None


def _mapped(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _run_paths(path: str) -> tuple[str, str]:
    """Return the folders that the loader tries before LD_LIBRARY_PATH, and those after it."""
    with _mapped(path) as content:
        if content[: len(_ELF_64)] != _ELF_64:
            return "", _USUAL_RUN_PATH
        try:
            strings = dict(_dynamic_strings(content))
        except (struct.error, LookupError):
            return "", ""
    return ("", strings[_DT_RUNPATH]) if _DT_RUNPATH in strings else (strings.get(_DT_RPATH, ""), "")


def _dynamic_strings(elf: mmap.mmap) -> Iterator[tuple[int, str]]:
    table, entry_size, count = struct.unpack_from("<Q14xHH", elf, 32)
    # Each segment's type, offset in the file, address and size.
    segments = [struct.unpack_from("<I4xQQ8xQ", elf, table + index * entry_size) for index in range(count)]
    offset, size = {kind: (offset, size) for kind, offset, _, size in segments}[_PT_DYNAMIC]
    tags = dict(struct.iter_unpack("<qQ", elf[offset : offset + size]))
    for kind, offset, address, size in segments:
        if kind == _PT_LOAD and address <= tags[_DT_STRTAB] < address + size:
            for tag in tags.keys() & {_DT_RPATH, _DT_RUNPATH}:
                start = offset + tags[_DT_STRTAB] - address + tags[tag]
                yield tag, os.fsdecode(elf[start : elf.find(b"\0", start)])
