"""A native tool, held before `main` by the shim in shim/."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import socket
import stat
import struct
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process.channel import RemoteProcess, ServerGone, control_pair, is_readable, send_request
from pytest_dxil.process.guardian import Guardian
from pytest_dxil.process.warm import TEMPORARY
from pytest_dxil.process.warm.edition import shim_edition
from pytest_dxil.process.warm.images import Images, Part, large_parts
from pytest_dxil.process.warm.server import Refused, await_answer, seconds_to_load
from pytest_dxil.process.warm.stamps import Stamps
from pytest_dxil.process.warm.streams import stand_in, was_written
from pytest_dxil.system import elf

SHIM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_shim.abi3.so")
_HARMLESS_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_BIND_NOW")
# The shim finds the loader's argc by this count. Should the shim fail to load, the tool does no harm with them.
_PLACEHOLDERS = ("--version",) * 1236
_LARGE_EXECUTABLE = 16 << 20
_CONFIGS = ("lit.cfg", "lit.cfg.py")


class NativeTool:
    def __init__(self, guardian: Guardian, command: Command, streams: Sequence[int], images: Images) -> None:
        _check_loading(command)
        program = os.path.realpath(os.path.join(command.cwd, command.executable or ""))
        if TEMPORARY in program or program.startswith(_suite_folders(command)):
            raise Refused("it is in the suite's own folders, where a test may overwrite it, but not while it is loaded")
        self.locked_file: str | None = program
        self._images = images
        self._mapped: dict[Part, object] = {}
        # Each command runs the executable's own constructors itself, unless they are many, as with LLVM linked in.
        if os.path.getsize(program) > _LARGE_EXECUTABLE:
            with contextlib.suppress(Refused):
                self._load(guardian, command, streams, stop_after="constructors")
                return
        self._load(guardian, command, streams, stop_after="libraries")

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess:
        images = {part: image for part in self._parts if part not in self._mapped and (image := self._images.get(part))}
        if self._stamps.changed():  # After the copying, which reads the libraries again.
            raise ServerGone
        for part, image in images.items():
            place = struct.pack("iIQQQ", 0, 0, part.address, part.size, part.protection)
            send_request(self._control, place, [image.fileno()] * 3, "/", command.name)
            self._mapped[part] = image
        strings = os.fsencode("\0".join([*command.argv, *map("=".join, command.env.items()), ""]))
        body = struct.pack("iI", umask, len(command.argv)) + strings
        process = send_request(self._control, body, streams, command.cwd, command.name)
        await_answer(process, self.pid, command)
        return process

    def close(self) -> None:
        self._control.close()

    def _load(self, guardian: Guardian, command: Command, streams: Sequence[int], stop_after: str) -> None:
        assert command.executable
        # The shim goes by descriptor, since LD_PRELOAD cannot name a path with a space or a colon.
        env = {**command.env, "PYTEST_DXIL_STOP_AFTER": stop_after, "LD_PRELOAD": "/proc/self/fd/4"}
        server = dataclasses.replace(command, argv=(command.argv[0], *_PLACEHOLDERS), env=env)
        began = time.time_ns()
        self._control, theirs = control_pair()
        try:
            with contextlib.ExitStack() as stack:
                stand_ins = [stack.enter_context(stand_in(stream)) for stream in streams]
                with theirs, open(SHIM, "rb") as shim:
                    guardian.spawn(server, (*stand_ins, theirs.fileno(), shim.fileno()))
                records = _read_records(self._control, seconds_to_load(command))
                if was_written(stand_ins[2]):
                    raise Refused("the loader prints a warning for it")
            self.pid = int(records["P"][0])
            self.inspected_streams = tuple(sorted({2, *map(int, records["S"])}))
            self._parts = large_parts(self.pid)
            files = records["F"]
            self._stamps = Stamps()
            self._stamps.add([command.executable, "/etc/ld.so.cache", *files, *_shadows(command, files)])
            if self._stamps.changed_since(began):
                raise ServerGone
        except BaseException:
            self.close()
            raise


def _read_records(control: socket.socket, seconds: float) -> dict[str, list[str]]:
    """Return the texts of each kind of record, which shim.h lists, once the server is ready."""
    records: dict[str, list[str]] = defaultdict(list)
    rest = b""
    while "P" not in records:
        if not is_readable(control, seconds):
            raise Refused("it takes too long to reach main")
        if not (more := control.recv(1 << 16)):
            raise Refused("it ends before main")
        *complete, rest = (rest + more).split(b"\0")
        for record in map(os.fsdecode, complete):
            records[record[0]].append(record[1:])
        if "R" in records:
            raise Refused(records["R"][0])
    return records


def _shadows(command: Command, files: list[str]) -> list[str]:
    """The paths at which a new library would be found before the one that is loaded."""
    search_path = command.env.get("LD_LIBRARY_PATH")
    folders = search_path.split(":") if search_path else []
    names = [os.path.basename(path) for path in files if ".so" in path]
    return [os.path.join(command.cwd, folder, name) for folder in folders for name in names]


def _check_loading(command: Command) -> None:
    """Refuse where the loader would ignore the shim, and so run the tool, or would act for each process."""
    assert command.executable
    with open(command.executable, "rb") as file:
        if file.read(4) != elf.MAGIC[:4]:
            raise Refused("it is neither a native executable nor a script for this environment's Python")
    if not os.path.exists(SHIM):
        raise Refused("pytest-dxil was installed without its C shim, which needs a C compiler and glibc 2.34")
    if os.stat(command.executable).st_mode & (stat.S_ISUID | stat.S_ISGID) or _has_capabilities(command.executable):
        raise Refused("it is setuid, setgid or has capabilities")
    with elf.mapped(SHIM) as shim, elf.mapped(command.executable) as program:
        if shim.find(shim_edition().encode()) < 0:  # It would misread our requests, and run the tool wrongly.
            raise Refused("the C shim was built from other sources: install pytest-dxil again")
        if elf.machine(shim) != elf.machine(program):
            raise Refused("it is built for another machine")
        if "/ld-linux" not in elf.loader(program):
            raise Refused("it is linked statically, or not with glibc")
    for name in command.env:
        if name.startswith(("LD_", "PYTEST_DXIL_STOP_AFTER")) and name not in _HARMLESS_LOADER_VARIABLES:
            raise Refused(f"{name} is set, and acts when a process is loaded")


def _suite_folders(command: Command) -> tuple[str, ...]:
    source, output = (getattr(command.config, name, None) for name in ("test_source_root", "test_exec_root"))
    if command.test_path and not source:  # It is then the folder of the config, if there is one.
        above = Path(command.test_path).parents
        source = next((at for at in above if any(map(Path.exists, map(at.joinpath, _CONFIGS)))), above[0])
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in (source, output) if folder)


def _has_capabilities(path: str) -> bool:
    try:
        return bool(os.getxattr(path, "security.capability"))
    except OSError:
        return False
