"""A Python script, held after its imports by the server in interpreter/."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import marshal
import mmap
import os
import sys
import time
from collections import Counter
from collections.abc import Collection, Sequence

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process.channel import RemoteProcess, control_pair, send_request
from pytest_dxil.process.guardian import Guardian
from pytest_dxil.process.scripts import Script
from pytest_dxil.process.warm.interpreter import REPORT_BYTES, REPORTS
from pytest_dxil.process.warm.notes import Notes
from pytest_dxil.process.warm.tool import LoadedFiles, Refused, await_fork, read_records

_BOOT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "interpreter", "boot")
_NEWEST_PYTHON = (3, 14)
_MOST_BARRED = 6
"""Each module that is barred has cost a new start of the tool."""
# They print for each process or import, or keep the interpreter from ending with the script.
_UNFIT_VARIABLES = (
    "PYTHONINSPECT", "PYTHONVERBOSE", "PYTHONPROFILEIMPORTTIME", "PYTHONMALLOCSTATS", "PYTHONTRACEMALLOC",
    "PYTHONDEVMODE", "LD_PRELOAD", "LD_DEBUG", "LD_AUDIT",
)  # fmt: skip


class PythonTool:
    inspected_streams: tuple[int, ...] = ()

    def __init__(
        self, guardian: Guardian, command: Command, script: Script, preload: Collection[str], notes: Notes
    ) -> None:
        if sys.implementation.name != "cpython" or sys.version_info[:2] > _NEWEST_PYTHON:
            raise Refused("the server relies on how CPython starts and ends, and is not tested with this Python")
        if name := next((name for name in _UNFIT_VARIABLES if command.env.get(name)), None):
            raise Refused(f"{name} is set, and acts when a process is loaded")
        self._guardian = guardian
        self._own_words = len(command.argv) - len(script.arguments)
        self._late = _LateImports(preload, notes.repeated_imports, notes.not_preloaded)
        self._preloaded = 0
        self._load(command)

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess:
        arguments = [os.fsencode(word) for word in command.argv[self._own_words :]]
        env = {os.fsencode(name): os.fsencode(value) for name, value in command.env.items()}
        self._files.check()
        self._prepare(command, self._read_reports())
        body = marshal.dumps((arguments, env, umask))
        return await_fork(send_request(self._control, body, streams, command.cwd, command.name), self.pids[0], command)

    def close(self) -> None:
        self._control.close()

    def _prepare(self, command: Command, texts: list[str]) -> None:
        """A module that cannot be preloaded has spoilt the server, so another is loaded."""
        while (names := self._late.wanted[self._preloaded :]) or texts:
            began = time.time_ns()
            send_request(self._control, marshal.dumps([names, texts]), (), "/", command.name)
            self._preloaded, texts = self._preloaded + len(names), []
            records = read_records(self._control, command)
            if "R" in records:
                self._late.bar(*records["R"][0].split("\n", 1))
                self._control.close()
                self._load(command)
            else:
                self._files.add(records["F"], began)

    def _read_reports(self) -> list[str]:
        """Note the imports, and return the texts that were compiled."""
        texts = []
        for at in range(0, len(self._reports), REPORT_BYTES):
            if self._reports[at]:
                with contextlib.suppress(ValueError, EOFError, TypeError):  # Two commands have written it at once.
                    imported, compiled = marshal.loads(self._reports[at : at + REPORT_BYTES])
                    self._late.note(imported)
                    texts += compiled
                self._reports[at] = 0
        return texts

    def _load(self, command: Command) -> None:
        search_path = f"{_BOOT}:{command.env['PYTHONPATH']}" if "PYTHONPATH" in command.env else _BOOT
        # Should the server fail to take over, the script does no harm with this argument.
        argv = (*command.argv[: self._own_words], "--version")
        server = dataclasses.replace(command, argv=argv, env={**command.env, "PYTHONPATH": search_path})
        began, self._files = time.time_ns(), LoadedFiles()
        self._control, theirs = control_pair()
        try:
            with theirs, _memory_file(1) as streams, _memory_file(REPORTS * REPORT_BYTES) as reports:
                self._reports = mmap.mmap(reports.fileno(), 0)
                self._preloaded = 0
                self._guardian.spawn(server, (*[streams.fileno()] * 3, theirs.fileno(), reports.fileno()))
            records = read_records(self._control, command)
            if "R" in records:
                raise Refused(records["R"][0])
            self.pids = [int(records["P"][0])]
            self._files.add(records["F"], began)
        except BaseException:
            self._control.close()
            raise


class _LateImports:
    """The modules that a tool imports only once a command runs, and which of them `lit_preload` loads early."""

    def __init__(self, packages: Collection[str], repeats: Counter[str], barred: dict[str, str]) -> None:
        """It adds to `repeats` the imports that naming a package would have saved, and to `barred` why not."""
        self._prefixes = tuple(f"{package}." for package in packages)
        self._repeats = repeats
        self._barred = barred
        self._counts: Counter[str] = Counter()
        self.wanted: list[str] = []
        """The modules to preload, each after those that it imports."""

    def note(self, names: list[str]) -> None:
        """A command has imported these."""
        self._counts.update(names)
        for name in names:
            if not f"{name}.".startswith(self._prefixes):
                self._repeats[name.partition(".")[0]] += self._counts[name] > 1
            elif self._counts[name] == 1 and name not in self._barred and len(self._barred) < _MOST_BARRED:
                self.wanted.append(name)

    def bar(self, name: str, why: str) -> None:
        """Those after it may import it, so they too are left to the commands until another has asked."""
        self._barred[name] = why
        _, *later = self.wanted[self.wanted.index(name) :]
        del self.wanted[self.wanted.index(name) :]
        for other in later:
            del self._counts[other]


def _memory_file(size: int) -> io.FileIO:
    file = io.FileIO(os.memfd_create("pytest-dxil"), "r+")
    file.truncate(size)
    return file
