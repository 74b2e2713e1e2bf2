"""Replaces a user's file so that an interrupted run leaves the old one or the new one, never half of either."""

from __future__ import annotations

import contextlib
import os
import shutil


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
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
