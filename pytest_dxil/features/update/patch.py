"""Shows a change as a patch that `git apply` and `patch -p1` accept."""

from __future__ import annotations

import difflib
import io


def unified_patch(name: str, old: bytes | None, new: bytes) -> bytes:
    """`old` is None for a file that does not exist yet."""
    # The tab ends the name, which may hold spaces.
    path = name.encode(errors="surrogateescape") + (b"\t" if " " in name else b"")
    before, after = io.BytesIO(old or b"").readlines(), io.BytesIO(new).readlines()
    source = b"/dev/null" if old is None else b"a/" + path
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, source, b"b/" + path)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def count_lines(patch: bytes) -> tuple[int, int]:
    """Return how many lines a patch of one file adds and removes."""
    signs = [line[:1] for line in patch.split(b"\n")[2:]]
    return signs.count(b"+"), signs.count(b"-")
