"""What one run of FileCheck leaves for reports, the lint and the updater. Lines and columns count from 1."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_dxil.filecheck.options import Dialect as Dialect
from pytest_dxil.filecheck.options import Options


@dataclass(frozen=True, slots=True)
class Directive:
    """One directive of a check file, as it is written."""

    line: int
    column: int
    """Of the prefix's first byte, in the file as it is on disk."""
    prefix: str
    kind: str
    """PLAIN, NEXT, SAME, NOT, DAG, LABEL, EMPTY or COUNT; or BAD for one that FileCheck refuses, as `-NOT-DAG:`."""
    pattern: bytes
    """The text after the colon, without the blanks around it."""
    count: int = 1
    literal: bool = False
    """Whether it has the `{LITERAL}` modifier."""


class CheckMatch(NamedTuple):
    """Where a positive directive matched. CHECK-COUNT gives one for each repetition."""

    line: int
    """In the check file."""
    prefix: str
    kind: str
    """As in `Directive.kind`."""
    first_input_line: int
    last_input_line: int
    text: bytes
    """As FileCheck saw it: each run of blanks is one space, unless --strict-whitespace was given."""


class CheckFailure(NamedTuple):
    """One error that FileCheck reported: a mismatch, or a fault in the check file or the arguments."""

    line: int
    """In the check file; 0 for none, or for a pattern from the command line."""
    directive: str
    """As "CHECK-NEXT"; empty where the error belongs to none."""
    message: str
    search_line: int | None = None
    """The input line where the search began."""
    input_line: int | None = None
    """The excluded or misplaced match, or the possible intended match."""
    notes: tuple[str, ...] = ()
    required_line: int | None = None
    """The only input line on which a NEXT, EMPTY or SAME directive may match."""


@dataclass(slots=True)
class CheckRun:
    exit_code: int = 0
    stdout: bytes = b""
    stderr: bytes = b""
    dialect: Dialect = "llvm"
    options: Options = field(default_factory=Options)
    """What the arguments, FILECHECK_OPTS and response files came to."""
    understood: bool = True
    """False after an option that the port does not know or cannot reproduce: prefer the real executable."""
    check_file: str = ""
    """Absolute; empty if the arguments name none."""
    check_text: bytes = b""
    prefixes: tuple[str, ...] = ()
    input: bytes = b""
    failures: list[CheckFailure] = field(default_factory=list)
    _list_matches: Callable[[], list[CheckMatch]] = field(default=list, repr=False, compare=False)

    def matches(self) -> list[CheckMatch]:
        """Return the matches that counted, in the order of the check file. It does not match again."""
        return self._list_matches()
