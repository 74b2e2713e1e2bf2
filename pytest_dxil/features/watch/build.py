"""Tells when a build has settled, so that no test runs on half of it."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

import psutil

from pytest_dxil.features.watch.echoes import changed_at
from pytest_dxil.system.programs import program_name

QUIET_SECONDS = 1.0
_BUILDERS = ("ninja", "ninja-build", "samu", "make", "gmake", "nmake", "cmake", "cargo")


class Build:
    """One that has been seen to write tools or libraries."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self.needed: set[str] = set()
        """The ones that tests name. Others, such as a linker's draft, may well be gone at the end."""
        self._last_write = 0.0

    def note(self, path: str, is_needed: bool) -> None:
        self.paths.add(path)
        self.needed |= {path} if is_needed else set()
        self.prolong()

    def prolong(self) -> None:
        self._last_write = time.monotonic()

    @property
    def is_quiet(self) -> bool:
        """A folder that the build has made anew is not watched at once, so the files' own times count too."""
        is_unheard = time.monotonic() > self._last_write + QUIET_SECONDS
        return is_unheard and not any(0 <= time.time() - changed_at(path) < QUIET_SECONDS for path in self.needed)

    def obstacle(self) -> str:
        """Say what shows that a quiet build is not over, if anything does."""
        if builder := self._builder():
            return f"{builder} is still running"
        missing = sorted(path for path in self.needed if not (os.path.isfile(path) and os.path.getsize(path)))
        return f"{missing[0]} is missing" if missing else ""

    def _builder(self) -> str:
        """Minutes may pass between two tools of one build. Its program works in a folder above them."""
        above = {str(folder) for path in self.paths for folder in Path(path).parents if folder.parents}
        ours = {process.pid for process in psutil.Process().parents()}  # As in `make watch`.
        for process in psutil.process_iter(["name"]):
            name = program_name(process.info["name"] or "")
            with contextlib.suppress(psutil.Error):
                if name in _BUILDERS and process.pid not in ours and os.path.realpath(process.cwd()) in above:
                    return f"{name} (process {process.pid})"
        return ""
