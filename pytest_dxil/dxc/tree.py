"""Tells DXC's own tree, and the folders in it that have tests."""

from __future__ import annotations

import functools
import os
from pathlib import Path

SITE_TEMPLATE = "lit.site.cfg.in"
_HARNESS_FOLDER = "HLSLFileCheck"
_NEVER_RUN = ("disassembler", "rewriter")
"""DXC runs the RUN lines of these nowhere, and one of them fails."""


@functools.cache
def is_clang_suite(folder: str) -> bool:
    """Tell whether this is DXC's `tools/clang/test`. It is known by its config, so a part of a checkout counts."""
    if os.path.basename(folder) != "test" or not os.path.isfile(os.path.join(folder, SITE_TEMPLATE)):
        return False
    try:
        return b"%dxc" in Path(folder, "lit.cfg").read_bytes()
    except OSError:
        return False


@functools.cache
def clang_suite_near(folder: str) -> str | None:
    """Return `tools/clang/test` of the checkout that holds this folder, which must be absolute."""
    for candidate in (folder, os.path.join(folder, "tools", "clang", "test")):
        if is_clang_suite(candidate):
            return candidate
    parent = os.path.dirname(folder)
    return None if parent == folder else clang_suite_near(parent)


def root_of(clang_suite: str) -> str:
    return os.path.normpath(os.path.join(clang_suite, "..", "..", ".."))


def is_harness_folder(path: Path) -> bool:
    """Tell whether DXC's C++ harness runs the tests here."""
    if _HARNESS_FOLDER not in path.parts:
        return False
    depth = len(path.parts) - path.parts[::-1].index(_HARNESS_FOLDER)
    inside = path.parts[depth:]
    return not (inside and inside[0] in _NEVER_RUN) and is_clang_suite(os.path.join(*path.parts[: depth - 1]))
