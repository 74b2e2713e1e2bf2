"""Observes what a test depends on: the files that it and its programs touch, and the functions that they execute.

`observer` watches a test, `inputs` says whether what it saw still holds, and `code` compares two builds of a program.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_dxil.process.observe.observer import Observer

current: Observer | None = None
"""Set once this process observes its tests. Whatever starts a process tells it."""
