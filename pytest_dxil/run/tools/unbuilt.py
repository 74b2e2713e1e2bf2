"""The programs that DXC's tests use and that a plain checkout lacks. A test that comes to one is skipped."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any

from pytest_dxil.command import Command

_TOOLS = """c-index-test clang clang-check clang-format clang-interpreter clang-tblgen dxc_batch llc llvm-as llvm-config
    llvm-dis llvm-extract llvm-link llvm-tblgen opt"""
_UTILITIES = """cmp cp find grep head ls mv printf python python3 sed sort spirv-as spirv-dis spirv-opt spirv-val tail
    touch"""
OF_THE_BUILD = frozenset(_TOOLS.split())
"""One of these names on PATH is another LLVM's."""
_OF_THE_SYSTEM = frozenset(_UTILITIES.split())
"""Any other command that is not found may be misspelt, and fails."""
_OTHER_ON_WINDOWS = ("find", "sort") if sys.platform == "win32" else ()
MAY_BE_ANOTHER = OF_THE_BUILD.union(_OTHER_ON_WINDOWS)
"""Even when every executable is to be started, `skip_if_absent` must see these first."""


class NeedsProgram(Exception):
    """The test cannot go on without a program. The argument is the reason for its skip."""


def unbuilt_tools_of(config: Any) -> str | None:
    """Return the empty folder that a plain checkout's config takes for the build's `bin`, or None for other suites."""
    folder: str | None = getattr(config, "unbuilt_tools_dir", None)
    return folder


def with_bare_names(line: str, config: Any) -> str:
    """Return a RUN line as it is shown: in a plain checkout the paths of the programs lead nowhere."""
    if not (folder := unbuilt_tools_of(config)):
        return line
    spellings = re.escape(f"{folder}/").replace("/", r"[/\\]")
    return re.sub(rf"(?i){spellings}([\w-]+)(?:\.exe)?", r"\1", line)


def skip_if_absent(command: Command) -> None:
    if not unbuilt_tools_of(command.config):
        return
    name, place = command.name, os.path.dirname(command.argv[0])
    if name in OF_THE_BUILD and (not place or command.executable is None):
        raise NeedsProgram(f"needs {name}, which only a build of DXC has")
    if name in _OF_THE_SYSTEM and not place:
        if command.executable is None:
            raise NeedsProgram(f"needs {name}, which is not on PATH")
        if name in _OTHER_ON_WINDOWS and _is_part_of_windows(command.executable):
            raise NeedsProgram(f"needs GNU's {name}, and the first on PATH is Windows' own")


def _is_part_of_windows(program: str) -> bool:
    return Path(program).is_relative_to(os.environ.get("SYSTEMROOT", r"C:\Windows"))
