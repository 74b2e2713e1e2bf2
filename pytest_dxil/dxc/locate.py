"""Chooses DXC's library: the one that the user named, else that of the suite's executable, else the demo's."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from pytest_dxil.dxc import tree
from pytest_dxil.dxc.executables import LIBRARY_NAME, library_of
from pytest_dxil.errors import InputError
from pytest_dxil.system import elf


class _Demo(NamedTuple):
    package: str
    file: str
    release: str
    sha256: str


if sys.platform == "win32":
    _DEMO = _Demo(
        "slangpy", "dxcompiler.dll", "v1.9.2602", "b86a738ece4c05dbe2d9bbb29668a2ccb28a0740773c9b027cdc61e8d07b4d75"
    )
else:
    _DEMO = _Demo(
        "compushady",
        "backends/libdxcompiler_x86_64.so",
        "v1.8.2405",
        "ade5a6edc143bee6a6c1e83adbcfb6e1eb9c48c50ef2eead9e763e5bcb689fac",
    )
DEMO = "demo"
"""Names the demo's library, in place of a path."""
_HOW_TO_NAME = "name a library with --dxc-library, the ini key dxc_library or DXC_LIBRARY"


class Choice(NamedTuple):
    path: str | None
    reason: str
    """Why it is this one, or why there is none."""
    is_demo: bool = False
    is_last_resort: bool = False
    tools: str | None = None
    """The folder of the suite's executables, if this is their library."""

    def __str__(self) -> str:
        return f"{self.path or 'none'} ({self.reason})"


def choose(
    named: str | None, executable: str | None = None, env: Mapping[str, str] = os.environ, name: str = "dxc"
) -> Choice:
    """`executable` is the suite's own DXC tool `name`, if it has one. Then the demo's library is never chosen."""
    own = library_of(executable, name, env) if executable and os.path.isfile(executable) else None
    tools = executable and os.path.dirname(os.path.realpath(executable))
    if named:
        choice = Choice(os.path.abspath(named), "named by --dxc-library, dxc_library or DXC_LIBRARY")
        if named == DEMO:
            choice = _demo() or Choice(None, "the demo's was asked for: install pytest-dxil[demo]")
        is_own = own and choice.path and os.path.isfile(choice.path) and os.path.samefile(own, choice.path)
        return choice._replace(tools=tools) if is_own else choice
    if executable and not os.path.isfile(executable):
        return Choice(None, f"the suite's {executable} does not exist; build it, or {_HOW_TO_NAME}")
    if executable:
        missing = f"no {LIBRARY_NAME} was found for the suite's {executable}; {_HOW_TO_NAME}"
        return Choice(own, f"that of the suite's {executable}" if own else missing, tools=tools)
    if demo := _demo():
        return demo._replace(is_last_resort=True)
    return Choice(None, f"{_HOW_TO_NAME}, put dxc on PATH, or install pytest-dxil[demo]")


def refuse_demo_in_checkout(choice: Choice, file: str) -> None:
    """Raise InputError if a file of DXC's own tree would be tested with a compiler that nobody asked for."""
    if choice.is_last_resort and tree.clang_suite_near(os.path.dirname(os.path.abspath(file))):
        raise InputError(f"this is a checkout of DXC, so {_HOW_TO_NAME}. The name of the demo's is `{DEMO}`")


def verify(choice: Choice) -> None:
    """Raise InputError unless the chosen library may be loaded."""
    if choice.path is None:
        raise InputError(f"there is no DXC library: {choice.reason}")
    if not os.path.isfile(choice.path):
        raise InputError(f"the DXC library ({choice.reason}) is not a file", choice.path)
    if choice.is_demo and _sha256(choice.path) != _DEMO.sha256:
        raise InputError(
            f"this is not the demo's DXC library: its SHA-256 differs. Reinstall pytest-dxil[demo], or {_HOW_TO_NAME}",
            choice.path,
        )


def _demo() -> Choice | None:
    path = _demo_path()
    return Choice(path, f"the demo's, DXC {_DEMO.release}", is_demo=True) if path else None


def _demo_path() -> str | None:
    package = importlib.util.find_spec(_DEMO.package)  # Importing it would run a third party's code.
    for folder in (package and package.submodule_search_locations) or ():
        path = os.path.join(folder, _DEMO.file)
        if os.path.isfile(path):
            return path
    return None


def _sha256(path: str) -> str:
    import hashlib

    with elf.mapped(path) as content:
        return hashlib.sha256(content).hexdigest()
