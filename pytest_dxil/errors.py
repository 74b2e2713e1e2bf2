"""Faults that are the user's to fix, shown without a traceback."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
from collections.abc import Iterable, Iterator


class InputError(Exception):
    """A fault in the user's files, options or installation. `path` and `line` say where, when that is known."""

    def __init__(self, cause: str, path: str | os.PathLike[str] | None = None, line: int | None = None) -> None:
        super().__init__(cause, path, line)  # Pickle rebuilds the error from these.
        self.cause = cause
        self.path = None if path is None else os.fspath(path)
        self.line = line

    def __str__(self) -> str:
        place = "".join(f"{part}:" for part in (self.path, self.line) if part is not None)
        return f"{place} {self.cause}" if place else self.cause


@contextlib.contextmanager
def located_in(path: str | os.PathLike[str]) -> Iterator[None]:
    """Give this path to an InputError that has none."""
    try:
        yield
    except InputError as error:
        raise error if error.path else type(error)(error.cause, path) from None


@contextlib.contextmanager
def os_error_as(cause: str, path: str | os.PathLike[str] | None = None) -> Iterator[None]:
    """Turn an OSError into an InputError, with the system's words after `cause`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{cause}: {error.strerror}", path) from None


def nearest_names(name: str, known: Iterable[str], cutoff: float = 0.5) -> list[str]:
    """Return the known names that a misspelt `name` most likely meant."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    return [by_lower_case[near] for near in difflib.get_close_matches(name.lower(), by_lower_case, n=5, cutoff=cutoff)]


def user_regex(text: str, flag: str) -> re.Pattern[str]:
    """Compile the value of a command's flag."""
    try:
        return re.compile(text, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"{flag} '{text}' is not a regular expression: {error}") from None
