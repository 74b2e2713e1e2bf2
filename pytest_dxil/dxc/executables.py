"""What a DXC executable's file tells without being run: whether it is DXC's, and where it looks for its library."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Mapping

from pytest_dxil.system import elf
from pytest_dxil.system.programs import LIBRARY_PATH_VARIABLE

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
_USUAL_RUN_PATH = "$ORIGIN" if sys.platform == "win32" else "$ORIGIN/../lib:$ORIGIN/../lib64"
_SYSTEM_FOLDERS = {"win32": (), "darwin": ("/usr/local/lib", "/opt/homebrew/lib")}.get(
    sys.platform, ("/usr/local/lib", f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}", "/usr/lib64", "/usr/lib")
)


def is_dxcs(path: str, name: str) -> bool:
    """Tell whether the file is DXC's own executable `name`, and not a wrapper or another program."""
    if not os.path.basename(os.path.realpath(path)).lower().startswith(name):
        return False
    try:
        with elf.mapped(path) as content:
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
    searched = os.pathsep.join([before, env.get(LIBRARY_PATH_VARIABLE, ""), after, *_SYSTEM_FOLDERS])
    for folder in filter(None, searched.split(os.pathsep)):
        expanded = folder.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", os.path.dirname(real_path))
        candidate = os.path.join(os.path.realpath(expanded), LIBRARY_NAME)
        if os.path.isfile(candidate):
            return candidate
    return None


def _run_paths(path: str) -> tuple[str, str]:
    with elf.mapped(path) as content:
        return elf.run_paths(content) if content[: len(elf.MAGIC)] == elf.MAGIC else ("", _USUAL_RUN_PATH)
