"""The system's `true` and `false`."""

from __future__ import annotations

from pytest_dxil.command import Command, Outcome
from pytest_dxil.run.tools.declined import Declined


def serve(command: Command, stdin: bytes) -> Outcome:
    if len(command.argv) > 1:
        raise Declined("systems differ on its arguments")
    return Outcome(int(command.name == "false"))
