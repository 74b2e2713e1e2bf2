"""`dxl` is `dxc -link`."""

from __future__ import annotations

from pytest_dxil.dxc.commands import dxc
from pytest_dxil.dxc.commands.run import Run

report_failure = dxc.report_failure


def main(run: Run) -> int:
    return dxc.main(run, "-link")
