"""What is left of one test, ours or Python's, once it has been reported."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from pytest_dxil.transcript import Verdict


@dataclass(slots=True)
class Result:
    name: str
    verdict: Verdict
    seconds: float = 0.0
    attempts: int = 1
    reason: str = ""
    """Why it was skipped or expected to fail, or one line on its failure."""
    path: str = ""
    line: int = 0
    """With `path`, the place of a failure."""
    text: str = ""
    """The failure, as the terminal showed it."""
    log: str = ""
    """A failed test's commands and their output."""
    coverage: Any = None

    @property
    def outcome(self) -> str:
        """pytest's word for the verdict."""
        if self.verdict.is_failure:
            return "failed"
        if self.verdict in (Verdict.UNSUPPORTED, Verdict.SKIPPED):
            return "skipped"
        return "xfailed" if self.verdict is Verdict.XFAIL else "passed"


def path_within(folder: str | os.PathLike[str], path: str) -> str:
    """Return `path` relative to `folder` if it is inside, so that it holds on another machine."""
    for root in (os.fspath(folder), os.path.realpath(folder)):  # lit resolves the links to a suite.
        if path.startswith(prefix := os.path.join(root, "")):
            return path.removeprefix(prefix).replace(os.sep, "/")
    return path
