"""Names and finds programs, also where file names ignore case, as on Windows and macOS.

Two programs differ by case alone: LLVM's `FileCheck`, and the `filecheck` of the PyPI package that we depend on.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping

LIBRARY_PATH_VARIABLE = {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(sys.platform, "LD_LIBRARY_PATH")
"""The variable that lists the folders in which a program's libraries are sought."""

_CONSOLE_SCRIPT_MARK = b"from filecheck."
_LARGEST_CONSOLE_SCRIPT = 1 << 20


def program_name(word: str) -> str:
    """Return the name of the program that a command's first word starts, without its folder or `.exe`."""
    name = _stem(word)
    # On Windows lit's search gives every path in lower case, and configs put those paths into RUN lines.
    return _spelling_on_disk(word) if name == "filecheck" and os.path.isabs(word) else name


def find_program(name: str, env: Mapping[str, str], cwd: str) -> str | None:
    """Search as `execvp` does, from the script's folder instead of ours. On Windows, add `.exe` and its like."""
    is_path = bool(os.path.dirname(name))
    for folder in [""] if is_path else env.get("PATH", os.defpath).split(os.pathsep):
        for path in _with_endings(os.path.join(cwd, folder, name)):
            if os.path.isfile(path) and (is_path or os.access(path, os.X_OK)) and not is_namesake(name, path):
                return path
    return None


def passing_over_namesakes(which: Callable[[str, str], str | None], name: str, search_path: str) -> str | None:
    """Return `which(name, search_path)`, or the next find where that is a namesake."""
    found = which(name, search_path)
    if not (found and is_namesake(name, found)):
        return found
    finds = (which(name, folder) for folder in filter(None, search_path.split(os.pathsep)))
    return next((found for found in finds if found and not is_namesake(name, found)), None)


def is_namesake(word: str, found: str) -> bool:
    """Whether `word` asks for `FileCheck`, and the search for it found PyPI's `filecheck` by ignoring case."""
    if _stem(word) != "FileCheck" or _spelling_on_disk(found) != "filecheck":
        return False
    try:
        with open(found, "rb") as file:
            return _CONSOLE_SCRIPT_MARK in file.read(_LARGEST_CONSOLE_SCRIPT)
    except OSError:
        return False


def _stem(path: str) -> str:
    name = os.path.basename(path)
    return name[:-4] if name[-4:].lower() == ".exe" else name


@functools.lru_cache(maxsize=256)
def _spelling_on_disk(path: str) -> str:
    folder, name = os.path.dirname(path), _stem(path)
    try:
        spellings = [stem for stem in map(_stem, os.listdir(folder or os.curdir)) if stem.lower() == name.lower()]
    except OSError:
        return name
    return name if name in spellings or not spellings else spellings[0]


def _with_endings(path: str) -> Iterator[str]:
    if sys.platform != "win32" or os.path.splitext(path)[1]:
        yield path
    if sys.platform == "win32":
        yield from (path + ending for ending in os.environ.get("PATHEXT", ".EXE").lower().split(os.pathsep) if ending)
