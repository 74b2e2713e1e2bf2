"""Chooses the fewest CHECK lines that pass with a pass and fail without it, by trying them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from pytest_dxil.checks.changes import Changes, Depth
from pytest_dxil.checks.selection import Selection, touched_functions
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.options import read_options
from pytest_dxil.filecheck.records import Dialect
from pytest_dxil.limits import LimitExceeded

Checks = Literal["changed", "functions", "none"]
_DIALECTS: tuple[Dialect, ...] = ("dxc", "llvm")


def telling_checks(before: str, after: str, checks: Checks) -> list[str] | None:
    """Return directives that accept `after` and refuse `before` in DXC's FileCheck and in LLVM's, if there are any."""
    return _first_telling(_candidates(before, after, checks), before, after, "CHECK")


def thorough_checks(before: str, after: str, prefix: str) -> list[str] | None:
    """The same, for every line of each function that changed and for every other line that did."""
    changes = (Changes(before, after, depth) for depth in (Depth.TABLES, Depth.NAMES))
    candidates = (Selection(each, touched_functions(each)) for each in changes if each.changed or each.deleted)
    return _first_telling(candidates, before, after, prefix)


def tells(directives: Sequence[str], before: str, after: str, prefix: str = "CHECK") -> bool:
    text = _encoded("\n".join(directives))
    return all(
        _exit_code(text, after, dialect, prefix) == 0 and _exit_code(text, before, dialect, prefix) == 1
        for dialect in _DIALECTS
    )


def _first_telling(candidates: Iterator[Selection], before: str, after: str, prefix: str) -> list[str] | None:
    written = (list(selection.directives(prefix)) for selection in candidates)
    return next((directives for directives in written if tells(directives, before, after, prefix)), None)


def _candidates(before: str, after: str, checks: Checks) -> Iterator[Selection]:
    for depth in Depth:
        changes = Changes(before, after, depth)
        if checks == "functions":
            yield Selection(changes, changes.after.bodies)
        elif changes.changed or changes.deleted:
            yield Selection(changes)
            yield Selection(changes, touched_functions(changes))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _exit_code(directives: bytes, output: str, dialect: Dialect, prefix: str) -> int | None:
    options = read_options([f"--check-prefix={prefix}"], dialect=dialect)
    try:
        return driver.recheck(options, directives, _encoded(output)).exit_code
    except LimitExceeded:
        return None
