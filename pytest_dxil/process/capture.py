"""Runs one command that is no part of a RUN line, and returns what it printed."""

from __future__ import annotations

import contextlib
import os

from pytest_dxil.command import Command, Outcome
from pytest_dxil.process.pump import Flow, Pump
from pytest_dxil.process.spawner import Spawner


class CaptureTimeout(TimeoutError):
    def __init__(self, stderr: bytes) -> None:
        super().__init__()
        self.stderr = stderr
        """What the command had said by then."""


def capture(command: Command, stdin: bytes = b"") -> Outcome:
    """Raises OSError if it cannot start, CaptureTimeout at its deadline, and LimitExceeded if it prints too much."""
    with contextlib.closing(Pump(command.deadline)) as pump, contextlib.closing(Spawner()) as spawner:
        (its_input, feed), (output, its_output), (errors, its_errors) = os.pipe(), os.pipe(), os.pipe()
        try:
            pump.add(Flow(feed, command.name, memoryview(stdin)))
            stdout, stderr = pump.add(Flow(output, command.name)), pump.add(Flow(errors, command.name))
            process = spawner.spawn(command, (its_input, its_output, its_errors), -1)
        finally:
            for descriptor in (its_input, its_output, its_errors):
                os.close(descriptor)
        try:
            exit_code = pump.wait(process)
            pump.finish((stdout, stderr))
        except TimeoutError:
            raise CaptureTimeout(stderr.take()) from None
        return Outcome(exit_code, stdout.take(), stderr.take())
