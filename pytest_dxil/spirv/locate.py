"""Finds SPIRV-Tools' commands and the Khronos grammar."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from pytest_dxil.errors import InputError

INSTALL_TOOLS = "install SPIRV-Tools 2023.1 or later (spirv-tools on Debian, Ubuntu, conda-forge and Homebrew)"
CORE_GRAMMAR = "spirv.core.grammar.json"
_TOOLS = ("spirv-as", "spirv-dis", "spirv-val")
_PREFIXES = (sys.prefix, "/usr", "/usr/local", "/opt/homebrew")


def is_available() -> bool:
    """Say whether SPIRV-Tools and the grammar are both installed."""
    try:
        return all([*map(find_tool, _TOOLS), find_grammar_folder()])
    except InputError:
        return False


def find_tool(name: str) -> str:
    path = shutil.which(name) or shutil.which(name, path=os.path.dirname(sys.executable))
    if not path:
        raise InputError(f"{name} is not on PATH: {INSTALL_TOOLS}")
    return path


def find_grammar_folder() -> Path:
    """The headers that came with the tools go first, so that both know the same names."""
    tool = shutil.which("spirv-dis")
    prefixes = [tool and Path(tool).resolve().parent.parent, os.environ.get("VULKAN_SDK"), *_PREFIXES]
    for prefix in filter(None, prefixes):
        folder = Path(str(prefix), "include", "spirv", "unified1")
        if (folder / CORE_GRAMMAR).is_file():
            return folder
    raise InputError(
        f"found no include/spirv/unified1/{CORE_GRAMMAR}: install the Khronos headers "
        "(spirv-headers on Debian, Ubuntu, conda-forge and Homebrew), or set VULKAN_SDK"
    )
