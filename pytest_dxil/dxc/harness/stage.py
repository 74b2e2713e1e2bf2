"""What a stage of a pipeline is given, and what it gives back. Both cross to the child, so they are plain tuples."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

TEST_FILE = "%s"


class Request(NamedTuple):
    path: str
    """The test file, absolute."""
    arguments: str
    piped: bytes | None
    """The output of the stage before, or None for the first."""
    files: Mapping[str, bytes]
    """The test's folder in memory: what its earlier stages wrote with -Fo and the like."""


class Reply(NamedTuple):
    exit_code: int = 0
    stdout: bytes = b""
    stderr: bytes = b""
    files: tuple[tuple[str, bytes], ...] = ()
    lacking: str = ""
    """What the stage needs and the library does not have. The RUN line ends there, and does not fail."""
