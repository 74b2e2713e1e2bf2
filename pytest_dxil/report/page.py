"""One self-contained HTML page of comparisons: a list of them on the left, and the chosen one side by side."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pytest_dxil.checks.ir_diff import CONTEXT_LINES, Diff
from pytest_dxil.dxil.rendering import render


class Entry(NamedTuple):
    """All strings are plain text."""

    name: str
    content: Diff | list[str]
    """Two sides, or the lines of one text."""
    heading: str = ""
    is_failure: bool = False
    is_searched: bool = True
    """False for a text that is no step of the sequence, such as its source."""
    depth: int = 0
    """How far the list indents it."""


def page(title: str, summary: str, entries: Iterable[Entry], sides: tuple[str, str] = ("before", "after")) -> str:
    """The page opens at the first failure, or else at the first comparison."""
    numbers: dict[str, int] = {}

    def numbered(lines: list[str]) -> list[int]:
        """Neighbouring entries share most lines, so the page holds each once."""
        return [numbers.setdefault(line, len(numbers)) for line in lines]

    def data_of(entry: Entry) -> dict[str, object]:
        data = {
            "name": entry.name,
            "heading": entry.heading,
            "failure": entry.is_failure,
            "depth": entry.depth,
            "searched": entry.is_searched,
        }
        if not isinstance(entry.content, Diff):
            return {**data, "new": numbered(entry.content)}
        diff = entry.content
        rows = [[-1 if index is None else index for index in row[:2]] + [int(row.changed)] for row in diff.rows]
        sizes = {"added": len(diff.added), "removed": len(diff.removed)}
        return {**data, **sizes, "old": numbered(diff.old.lines), "new": numbered(diff.new.lines), "rows": rows}

    data = {"entries": list(map(data_of, entries)), "lines": list(numbers), "sides": sides, "context": CONTEXT_LINES}
    return render("side_by_side.html", folder=Path(__file__).parent, title=title, summary=summary, data=data)
