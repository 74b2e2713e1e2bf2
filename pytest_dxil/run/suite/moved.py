"""Makes a test's commands read copies of some files, on which the updater tries an edit."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any


def with_moved_paths(text: str, moved: Mapping[str, str], *, is_command: bool = False) -> str:
    """Replace each whole path. `%s.out` is another file than `%s`, so it stays."""

    def replacement(found: re.Match[str]) -> str:
        path = moved[found[0]] if "\\" in found[0] else moved[found[0]].replace("\\", "/")
        is_bare = not re.search("[\"']", re.sub(r""""[^"]*"|'[^']*'""", "", text[: found.start()]))
        return f'"{path}"' if is_command and is_bare and " " in path else path

    paths = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
    return re.sub(rf"(?:{paths})(?![\w./\\+-])", replacement, text) if moved else text


def read_from(test: Any, path: str) -> Any:
    """Return the `lit.Test.Test` as it would be if its file were at `path`."""
    twin = copy.copy(test)
    twin.getSourcePath = twin.getFilePath = lambda: path
    return twin
