"""How a run of a test differs from its normal run. Every feature that runs a test again asks for it this way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Tools:
    """How a test's commands are turned to another compiler."""

    rewrite: Callable[[str], str]
    """Changes each command, after its substitutions."""
    environment: Callable[[Mapping[str, str]], Mapping[str, str]]
    """Returns the variables to set, given the test's own."""
    dxc_library: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Variant:
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The commands read copies with these contents in place of the files at these paths, and have a `%t` apart."""
    tools: Tools | None = None
    seconds: float = 0
    """The time limit, if the test has none."""
    spawn_all: bool = False
    """No shortcut is taken."""
    record: bool = False
    """Commands run one after another, so that each step has all its output, and the files that it read and wrote."""
    keep_going: bool = False
    """A mismatch that a checker finds does not end the script."""

    @property
    def dxc_library(self) -> str | None:
        return self.tools.dxc_library if self.tools else None


NORMAL = Variant()
