"""The plain uses of the system's `echo`."""

from __future__ import annotations

import os

from pytest_dxil.command import Command, Outcome
from pytest_dxil.run.tools.declined import Declined


def serve(command: Command, stdin: bytes) -> Outcome:
    words = command.argv[1:]
    if (words and words[0].startswith("-")) or any("\\" in word for word in words):
        raise Declined("systems differ on options and escapes")
    return Outcome(0, os.fsencode(" ".join(words) + "\n"))
