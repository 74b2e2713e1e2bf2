"""Chooses the fewest CHECK lines that pass with a pass and fail without it, by trying them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from pytest_dxil.checks.changes import Changes, Depth
from pytest_dxil.checks.selection import Directives, touched_functions
from pytest_dxil.filecheck import driver
from pytest_dxil.filecheck.records import Dialect
from pytest_dxil.limits import LimitExceeded

Checks = Literal["changed", "functions", "none"]
_DIALECTS: tuple[Dialect, ...] = ("dxc", "llvm")


def telling_checks(before: str, after: str, checks: Checks) -> list[str] | None:
    """Return directives that accept `after` and refuse `before` in DXC's FileCheck and in LLVM's, if there are any."""
    for directives in _candidates(before, after, checks):
        text = "\n".join(directives).encode()
        if all(
            _exit_code(text, after, dialect) == 0 and _exit_code(text, before, dialect) == 1 for dialect in _DIALECTS
        ):
            return directives
    return None


def _candidates(before: str, after: str, checks: Checks) -> Iterator[list[str]]:
    for depth in Depth:
        changes = Changes(before, after, depth)
        if checks == "functions":
            yield list(Directives(changes, changes.after.bodies))
        elif changes.changed or changes.deleted:
            yield list(Directives(changes))
            yield list(Directives(changes, touched_functions(changes)))


def _exit_code(directives: bytes, output: str, dialect: Dialect) -> int | None:
    argv = ["checks", *["--dump-input=never"] * (dialect == "llvm")]
    try:
        return driver.run(argv, output.encode(), dialect=dialect, files={"checks": directives}, guesses=False).exit_code
    except LimitExceeded:
        return None
