"""A Python script, held after its imports by the server in interpreter/."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import marshal
import mmap
import os
import sys
from collections.abc import Sequence

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process.channel import RemoteProcess, ServerGone, control_pair, is_readable, send_request
from pytest_dxil.process.guardian import Guardian
from pytest_dxil.process.scripts import Script
from pytest_dxil.process.warm.interpreter import FORKING, REPORT_BYTES, REPORTS, STALE
from pytest_dxil.process.warm.late_imports import LateImports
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
    locked_file: str | None = None

    def __init__(self, guardian: Guardian, command: Command, script: Script, late: LateImports) -> None:
        if sys.implementation.name != "cpython" or sys.version_info[:2] > _NEWEST_PYTHON:
            raise Refused("the server relies on how CPython starts and ends, and is not tested with this Python")
        if name := next((name for name in _UNFIT_VARIABLES if command.env.get(name)), None):
            raise Refused(f"{name} is set, and acts when a process is loaded")
        self._guardian = guardian
        self._own_words = len(command.argv) - len(script.arguments)
        self._late = late
        self._load(command)

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess:
        arguments = [os.fsencode(word) for word in command.argv[self._own_words :]]
        env = {os.fsencode(name): os.fsencode(value) for name, value in command.env.items()}
        questions = self._read_reports()
        while True:
            names = self._late.wanted[self._preloaded :]
            body = marshal.dumps(((names, questions), arguments, env, umask))
            process = send_request(self._control, body, streams, command.cwd, command.name)
            self._preloaded += len(names)
            answer = await_answer(process, self.pid, command)
            if answer == FORKING:
                return process
            if answer == STALE:
                raise ServerGone
            self._late.bar(*os.fsdecode(self._control.recv(4096)).split("\n", 1))
            self._control.close()
            self._load(command)

    def close(self) -> None:
        self._control.close()

    def _read_reports(self) -> list[tuple[int, int]]:
        """Note the imports, and return the subclass checks."""
        questions = []
        for at in range(0, len(self._reports), REPORT_BYTES):
            if self._reports[at]:
                with contextlib.suppress(ValueError, EOFError, TypeError):  # Two commands have written it at once.
                    imported, asked = marshal.loads(self._reports[at : at + REPORT_BYTES])
                    self._late.note(imported)
                    questions += asked
                self._reports[at] = 0
        return questions

    def _load(self, command: Command) -> None:
        search_path = f"{_BOOT}:{command.env['PYTHONPATH']}" if "PYTHONPATH" in command.env else _BOOT
        # Should the server fail to take over, the script does no harm with this argument.
        argv = (*command.argv[: self._own_words], "--version")
        server = dataclasses.replace(command, argv=argv, env={**command.env, "PYTHONPATH": search_path})
        self._control, theirs = control_pair()
        try:
            with theirs, _memory_file(1) as streams, _memory_file(REPORTS * REPORT_BYTES) as reports:
                self._reports, self._preloaded = mmap.mmap(reports.fileno(), 0), 0
                self._guardian.spawn(server, (*[streams.fileno()] * 3, theirs.fileno(), reports.fileno()))
            if not is_readable(self._control, seconds_to_load(command)):
                raise Refused("its imports take too long")
            greeting = os.fsdecode(self._control.recv(4096)) or "it ends while its imports run"
            if not greeting.isdigit():
                raise Refused(greeting)
            self.pid = int(greeting)
        except BaseException:
            self._control.close()
            raise


def _memory_file(size: int) -> io.FileIO:
    file = io.FileIO(os.memfd_create("pytest-dxil"), "r+")
    file.truncate(size)
    return file
