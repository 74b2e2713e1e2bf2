"""A Python script, held after its imports by the server in interpreter/."""

from __future__ import annotations

import dataclasses
import marshal
import os
import sys
from collections.abc import Sequence

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process.channel import RemoteProcess, ServerGone, control_pair, is_readable, send_request
from pytest_dxil.process.guardian import Guardian
from pytest_dxil.process.scripts import Script
from pytest_dxil.process.warm import TEST_VARIABLE
from pytest_dxil.process.warm.interpreter import FORKING, STALE
from pytest_dxil.process.warm.server import Refused, await_answer, seconds_to_load

_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "interpreter", "boot")
_NEWEST_PYTHON = (3, 14)
# They print for each process or import, or keep the interpreter from ending with the script.
_UNFIT_VARIABLES = (
    "PYTHONINSPECT", "PYTHONVERBOSE", "PYTHONPROFILEIMPORTTIME", "PYTHONMALLOCSTATS", "PYTHONTRACEMALLOC",
    "PYTHONDEVMODE", "LD_PRELOAD", "LD_DEBUG", "LD_AUDIT",
)  # fmt: skip


class PythonTool:
    inspected_streams: tuple[int, ...] = ()

    def __init__(self, guardian: Guardian, command: Command, script: Script) -> None:
        if sys.implementation.name != "cpython" or sys.version_info[:2] > _NEWEST_PYTHON:
            raise Refused("the server relies on how CPython starts and ends, and is not tested with this Python")
        if name := next((name for name in _UNFIT_VARIABLES if command.env.get(name)), None):
            raise Refused(f"{name} is set, and acts when a process is loaded")
        self._guardian = guardian
        self._own_words = len(command.argv) - len(script.arguments)
        self._lessons = os.memfd_create("pytest-dxil")  # What one server has learned about late imports, for the next.
        try:
            self._load(command)
        except BaseException:
            os.close(self._lessons)
            raise

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess:
        arguments = [os.fsencode(word) for word in command.argv[self._own_words :]]
        body = marshal.dumps((arguments, os.fsencode(command.env.get(TEST_VARIABLE, "")), umask))
        while True:
            process = send_request(self._control, body, streams, command.cwd, command.name)
            answer = await_answer(process, self.pid, command)
            if answer == FORKING:
                return process
            if answer == STALE:
                raise ServerGone
            self._control.close()  # It was spoilt by a late import, which the next server will leave alone.
            self._load(command)

    def close(self) -> None:
        self._control.close()
        os.close(self._lessons)

    def _load(self, command: Command) -> None:
        search_path = f"{_BOOT}:{command.env['PYTHONPATH']}" if "PYTHONPATH" in command.env else _BOOT
        # Should the server fail to take over, the script does no harm with this argument.
        argv = (*command.argv[: self._own_words], "--version")
        server = dataclasses.replace(command, argv=argv, env={**command.env, "PYTHONPATH": search_path})
        self._control, theirs = control_pair()
        try:
            with theirs, open(os.devnull, "r+b", buffering=0) as null:
                self._guardian.spawn(server, (*[null.fileno()] * 3, theirs.fileno(), self._lessons))
            if not is_readable(self._control, seconds_to_load(command)):
                raise Refused("its imports take too long")
            greeting = os.fsdecode(self._control.recv(4096)) or "it ends while its imports run"
            if not greeting.isdigit():
                raise Refused(greeting)
            self.pid = int(greeting)
        except BaseException:
            self._control.close()
            raise
