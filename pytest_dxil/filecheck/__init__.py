"""A port of LLVM's FileCheck, and of the older one in DXC's tree."""

from __future__ import annotations

from collections.abc import Sequence

__all__ = ["main"]


def main(argv: Sequence[str]) -> int:
    """Run FileCheck with these arguments (no program name) on the process's streams, and return its exit code."""
    from pytest_dxil.filecheck.driver import run_on_process_streams

    return run_on_process_streams(argv)
