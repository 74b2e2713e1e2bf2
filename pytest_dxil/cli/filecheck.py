"""The `dxil-filecheck` command."""

from __future__ import annotations

import sys

from pytest_dxil.filecheck.driver import run_on_process_streams


def main() -> int:
    return run_on_process_streams(sys.argv[1:], program=sys.argv[0])
