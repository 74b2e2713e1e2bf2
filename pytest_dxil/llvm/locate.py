"""Finds a libLLVM that we can use, without loading any."""

from __future__ import annotations

import functools
import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator

from pytest_dxil.errors import InputError
from pytest_dxil.system.programs import LIBRARY_PATH_VARIABLE

VERSIONS = (22, 23)
CHECKED = " and ".join(map(str, VERSIONS))
LIBRARY_VARIABLE = "DXIL_OPT_LIBLLVM"
INSTALL = (
    "install LLVM's shared library (libllvm22 on Debian and Ubuntu, libllvm22 or libllvm23 on conda-forge), "
    "or name it with pytest's --dxil-libllvm or dxil-opt's -libllvm"
)
_NAMES = {"win32": r"LLVM-C\.dll|libLLVM(-\d+)?\.dll", "darwin": r"libLLVM([-.]\d[\w.]*?)?\.dylib"}
_FILE_NAME = re.compile(_NAMES.get(sys.platform, r"libLLVM(-\d[\w.]*?)?\.so[\w.]*"))
_FOLDERS = {
    "win32": (os.path.expandvars(r"%ProgramFiles%\LLVM\bin"), os.path.join(sys.prefix, "Library", "bin")),
    "darwin": ("/opt/homebrew/opt/llvm*/lib", "/usr/local/opt/llvm*/lib", "/usr/local/lib"),
}
_SYSTEM_FOLDERS = _FOLDERS.get(sys.platform, ("/usr/lib/*-linux-*", "/usr/lib64", "/usr/lib", "/usr/local/lib"))


def is_checked(version: tuple[int, ...]) -> bool:
    """The C API's enums move between versions. They moved within 23.0, which is what 23's snapshots are called."""
    return version[0] in VERSIONS and version[:2] != (23, 0)


def is_available(library: str | None = None) -> bool:
    """Say whether `library`, or else the search, gives a libLLVM."""
    try:
        find_library(library)
    except InputError:
        return False
    return True


def find_library(given: str | None = None, path: str | None = None) -> str:
    """Return the library that `given` names, else the first supported one near the tools on `path` or in the system."""
    given = given or os.environ.get(LIBRARY_VARIABLE)
    if not given:
        return _search(os.environ.get("PATH", "") if path is None else path)
    if not os.path.exists(given):
        raise InputError(f"there is no such libLLVM: {INSTALL}", given)
    if os.path.isdir(given):
        candidates = [found for folder in ("", "lib", "bin") for found in _libraries_in(os.path.join(given, folder))]
    elif re.match(r"opt|llvm-config", os.path.basename(given)):
        candidates = _libraries_of_tool(given)
    else:
        candidates = [os.path.realpath(given)]
    return _first_supported(iter(candidates), given)


@functools.cache
def _search(path: str) -> str:
    return _first_supported(_candidates(path), None)


def _candidates(path: str) -> Iterator[str]:
    for name in ("opt", "llvm-config", *(f"llvm-config-{version}" for version in VERSIONS)):
        if tool := shutil.which(name, path=path):
            yield from _libraries_of_tool(tool)
    folders = [
        *filter(None, os.environ.get(LIBRARY_PATH_VARIABLE, "").split(os.pathsep)),
        os.path.join(sys.prefix, "lib"),
    ]
    for folder in folders + [folder for pattern in _SYSTEM_FOLDERS for folder in glob.glob(pattern)]:
        yield from _libraries_in(folder)


def _first_supported(candidates: Iterator[str], given: str | None) -> str:
    others = []
    for library in candidates:
        if _version_in_name(library) in VERSIONS:
            return library
        others.append(library)
    found = f" (other versions: {', '.join(dict.fromkeys(others))})" if others else ""
    raise InputError(f"found no libLLVM {CHECKED.replace('and', 'or')}{found}: {INSTALL}", given)


def _libraries_of_tool(tool: str) -> list[str]:
    tools = os.path.dirname(os.path.realpath(tool))
    for folder in (tools, os.path.join(tools, "..", "lib"), os.path.join(tools, "..", "lib64")):
        if libraries := _libraries_in(folder):
            return libraries
    if not os.path.basename(tool).startswith("llvm-config"):
        return []
    from pytest_dxil.process.program import run_program  # Few searches come this far.

    try:
        answer = run_program([tool, "--libdir"], seconds=30)
    except OSError:
        return []
    return [] if answer.exit_code else _libraries_in(os.fsdecode(answer.stdout.strip()))


def _libraries_in(folder: str) -> list[str]:
    """The oldest comes first, so that installing a later one changes no test's output."""
    try:
        paths = {
            os.path.realpath(os.path.join(folder, name)) for name in filter(_FILE_NAME.fullmatch, os.listdir(folder))
        }
    except OSError:
        return []
    return sorted(filter(os.path.isfile, paths), key=lambda path: (_version_in_name(path), path))


def _version_in_name(library: str) -> int:
    """A name with no version is taken on trust here, and asked when it is loaded."""
    version = re.match(r"libLLVM(?:-|\.so\.|\.)(\d\d+)", os.path.basename(library))
    return int(version[1]) if version else VERSIONS[0]
