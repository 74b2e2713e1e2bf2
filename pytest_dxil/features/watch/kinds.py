"""Tells what kind of file a path is, as far as watching cares."""

from __future__ import annotations

import os
import re
import site
import sys
import sysconfig

import pytest_dxil

_LIBRARY = re.compile(r"\.(so(\.\d[\w.]*)?|dylib|dll|pyd)$", re.IGNORECASE)
_SETTINGS = re.compile(r"lit\..*cfg(\.py)?|conftest\.py")
# A test's `%t`, what Python, pytest, lit and git keep, and the drafts and backups of editors.
_NOISE = re.compile(
    r"[/\\](Output|__pycache__|\.pytest_cache|pytest-cache-files-\w+|\.hypothesis|\.git)([/\\]|$)"
    r"|[/\\](\.#[^/\\]*|#[^/\\]*#|4913|\.lit_test_times\.txt|\.dxil-\w+\.tmp)$|(~|\.sw[a-px]|___jb_\w+___)$"
)
_INSTALLED = tuple(
    os.path.join(os.path.realpath(folder), "")
    for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    if folder != sys.prefix  # Windows lists it among the site's folders.
)
_OURS = os.path.join(os.path.realpath(pytest_dxil.__path__[0]), "")


def is_noise(path: str, root: str) -> bool:
    """`root` holds the path. A checkout may well lie in a folder called `Output`."""
    return bool(_NOISE.search(path, len(root.rstrip(os.sep))))


def is_settings(path: str) -> bool:
    return bool(_SETTINGS.fullmatch(os.path.basename(path)))


def is_library(path: str) -> bool:
    return bool(_LIBRARY.search(path))


def is_built(path: str) -> bool:
    """Whether a linker made it. One that has only begun leaves an empty file, or zeros."""
    if is_library(path):
        return True
    if os.name == "nt":  # There every file may be executed.
        return path.lower().endswith(".exe")
    start = head(path, 1024)
    return start is not None and os.access(path, os.X_OK) and (b"\0" in start or not start)


def is_users_python(path: str) -> bool:
    return not path.startswith((*_INSTALLED, _OURS))


def head(path: str, size: int) -> bytes | None:
    """Return None for anything but a plain file that can be read."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(size)
    except OSError:
        pass
    return None
