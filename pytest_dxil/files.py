"""Writing files so that nothing is lost and nothing is left: atomic replacement, and a run's temporary folder."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import sys
import tempfile
import time

_PAUSES = (0.01, 0.04, 0.15, 0.4, 0.6, 0.8)


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace `path` with `data`. Its mode stays, and so does a symbolic link to it.

    A device or a pipe, such as /dev/null, is written to instead: replacing it would destroy it.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            file.write(data)
        return
    target = os.path.realpath(path)
    # The leading dot keeps lit's discovery in another worker from collecting the draft.
    draft = os.path.join(os.path.dirname(target), f".dxil-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.write(data)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        _replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.chmod(draft, stat.S_IWRITE)  # Windows removes no read-only file.
            os.unlink(draft)


def _replace(draft: str, target: str) -> None:
    """Windows replaces no file that is open, as one is for a moment in another worker or in a virus scanner."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        try:
            return os.replace(draft, target)
        except PermissionError:
            time.sleep(pause)
    return os.replace(draft, target)


class Scratch:
    """A temporary folder that is made on first use, and again if a cleaner has removed it."""

    def __init__(self) -> None:
        self._made: list[str] = []

    def path(self, subfolder: str = "") -> str:
        if not (self._made and os.path.isdir(path := os.path.join(self._made[-1], subfolder))):
            if not (self._made and os.path.isdir(self._made[-1])):
                self._made.append(tempfile.mkdtemp(prefix="pytest-dxil-"))
            os.makedirs(path := os.path.join(self._made[-1], subfolder), exist_ok=True)
        return path.removesuffix(os.sep)

    def close(self) -> None:
        while self._made:
            shutil.rmtree(self._made.pop(), ignore_errors=True)
