"""A native tool, held before it reads its arguments by the shim in shim/, which is preloaded into it.

A loaded copy is three processes: the server, the watcher that traced its start, and a stopped twin. The watcher
compares a new twin with that one for each number of arguments that has not been tried yet.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import socket
import stat
import struct
import sys
import time
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process import cores, observe
from pytest_dxil.process.channel import RemoteProcess, ServerGone, control_pair, is_readable, send_request
from pytest_dxil.process.guardian import Guardian
from pytest_dxil.process.warm import TEMPORARY, shim_edition
from pytest_dxil.process.warm.images import Images, Part, large_parts
from pytest_dxil.process.warm.tool import LoadedFiles, NotNow, Refused, await_fork, read_records
from pytest_dxil.system import elf

SHIM = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_shim.abi3.so")
_PRELOADED = "/proc/self/fd/4"  # The shim goes by descriptor: LD_PRELOAD cannot name a path with a space or a colon.
NOT_NATIVE = "it is neither a native executable nor a script for this environment's Python"
_HARMLESS_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_BIND_NOW")
# The shim finds the loader's argc by this count. Should the shim fail to load, the tool does no harm with them.
_PLACEHOLDERS = ("--version",) * 1236
_LARGE_EXECUTABLE = 8 << 20
_CONFIGS = ("lit.cfg", "lit.cfg.py")
_NULL_DEVICE = os.makedev(1, 3)
_UNLOAD_SECONDS = 2.0
_CANNOT_PAUSE = "cannot pause in main"


class NativeTool:
    def __init__(
        self, guardian: Guardian, command: Command, streams: Sequence[int], images: Images, tried: set[Hashable]
    ) -> None:
        """`tried` is shared by a tool's copies: which numbers of arguments do not matter, and if it cannot pause."""
        _check_loading(command)
        self.program = os.path.realpath(os.path.join(command.cwd, command.executable or ""))
        """Nobody can write to this file while it is loaded."""
        if TEMPORARY in self.program or self.program.startswith(_suite_folders(command)):
            raise Refused("it is in the suite's own folders, where a test may overwrite it, but not while it is loaded")
        self._images, self._tried = images, tried
        self._mapped: dict[Part, object] = {}
        # Each command runs the executable's own start itself, unless that is long, as with LLVM linked in.
        if os.path.getsize(self.program) > _LARGE_EXECUTABLE:
            may_pause = not observe.current and _CANNOT_PAUSE not in tried
            for stop_after in ("main", "constructors") if may_pause else ("constructors",):
                with contextlib.suppress(Refused):
                    self._load(guardian, command, streams, stop_after)
                    return
        self._load(guardian, command, streams, stop_after="libraries")

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess:
        images = {part: image for part in self._parts if part not in self._mapped and (image := self._images.get(part))}
        self._files.check()  # After the copying, which reads the libraries again.
        if any(os.path.lexists(os.path.join(command.cwd, path)) for path in self._relative_shadows):
            raise NotNow("LD_LIBRARY_PATH finds one of its libraries from the working folder")
        if (trial := (self._state, len(command.argv))) not in self._tried:
            self._try(command)
            self._tried.add(trial)
        for part, image in images.items():
            place = struct.pack("iiIQQ", 0, 0, 0, part.address, part.size)
            send_request(self._control, place, [image.fileno()] * 3, "/", command.name)
            self._mapped[part] = image
        strings = os.fsencode("\0".join([*command.argv, *map("=".join, command.env.items()), ""]))
        body = struct.pack("iiI0Q", umask, cores.own, len(command.argv)) + strings  # 0Q pads up to the C union.
        with cores.waiting():
            process = send_request(self._control, body, streams, command.cwd, command.name)
            return await_fork(process, self.pids[0], command)

    def close(self) -> None:
        self._control.close()
        self._watcher.close()

    def unload(self) -> None:
        """Close it, and wait until it lets go of its program. A command that still runs may wait for our next one."""
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(self.pids[1]), "rb", buffering=0) as watcher:
            self.close()
            is_readable(watcher, _UNLOAD_SECONDS)
        self.close()

    def _load(self, guardian: Guardian, command: Command, streams: Sequence[int], stop_after: str) -> None:
        assert command.executable
        env = {**command.env, "OLDPWD": "", "PYTEST_DXIL_STOP_AFTER": stop_after, "LD_PRELOAD": _PRELOADED}
        if observe.current and (breakpoints := observe.current.preload(command.executable, command.env)):
            env["LD_PRELOAD"] += f":{breakpoints}"
        server = dataclasses.replace(command, argv=(command.argv[0], *_PLACEHOLDERS), env=env)
        began = time.time_ns()
        (self._control, requests), (self._watcher, trials) = control_pair(), control_pair()
        try:
            with contextlib.ExitStack() as stack:
                with requests, trials, open(SHIM, "rb") as shim:
                    stand_ins = [stack.enter_context(_stand_in(stream)) for stream in streams]
                    self._watcher.send(bytes([len(command.argv)]))
                    guardian.spawn(server, (*stand_ins, requests.fileno(), shim.fileno(), trials.fileno()))
                records = self._read_trial(command)
                if _was_written(stand_ins[2]):
                    raise Refused("the loader prints a warning for it")
            self.pids = [int(pid) for pid in records["P"] + records["H"]]
            self.inspected_streams = tuple(sorted({2, *map(int, records["S"])}))
            self._parts = large_parts(self.pids[0])
            files = [path for path in records["F"] if path not in env["LD_PRELOAD"].split(":")]
            shadows = _shadows(command, files)
            self._relative_shadows = [path for path in shadows if not os.path.isabs(path)]
            program = os.path.join(command.cwd, command.executable)
            self._files = LoadedFiles()
            self._files.add([program, "/etc/ld.so.cache", *files, *filter(os.path.isabs, shadows)], began)
            self._calls_in_main = int(records["M"][0])
            if not self._calls_in_main:
                self._tried.add(_CANNOT_PAUSE)
            self._state = hash((stop_after == "libraries", self._calls_in_main, frozenset(self._files.stamps.items())))
            self._tried.add((self._state, len(command.argv)))
        except BaseException:
            self.close()
            raise

    def _try(self, command: Command) -> None:
        """Have the watcher run the start with this command's number of arguments."""
        try:
            self._watcher.send(bytes([len(command.argv)]), socket.MSG_NOSIGNAL)
        except ConnectionError:
            raise ServerGone from None
        try:
            self._read_trial(command)
        except Refused:
            if not self._calls_in_main:
                raise
            self._tried.add(_CANNOT_PAUSE)
            raise ServerGone from None  # Its next copy stops before main.

    def _read_trial(self, command: Command) -> dict[str, list[str]]:
        records = read_records(self._watcher, command)
        if "R" in records:
            raise Refused(records["R"][0])
        return records


def stream_kind(fd: int) -> str | None:
    """Return what a constructor can learn about a stream without using it, or None if no stand-in is like it."""
    status = os.fstat(fd)
    if stat.S_ISFIFO(status.st_mode):
        return "pipe"
    if stat.S_ISREG(status.st_mode):
        return None if status.st_size or os.lseek(fd, 0, os.SEEK_CUR) else "empty file"
    return "null" if status.st_rdev == _NULL_DEVICE else None


@contextlib.contextmanager
def _stand_in(fd: int) -> Iterator[int]:
    """Open a stream of the same kind for a server, which must not hold on to a command's own."""
    kind = stream_kind(fd)
    if kind == "pipe":
        reader, writer = os.pipe()
        stream = os.open(f"/proc/self/fd/{reader}", os.O_RDWR)
        os.close(reader)
        os.close(writer)
    else:
        stream = os.open(os.devnull, os.O_RDWR) if kind == "null" else os.memfd_create("pytest-dxil")
    try:
        yield stream
    finally:
        os.close(stream)


def _was_written(stream: int) -> bool:
    os.set_blocking(stream, False)
    try:
        return bool(os.fstat(stream).st_size or os.read(stream, 1))
    except BlockingIOError:
        return False


def _shadows(command: Command, files: list[str]) -> list[str]:
    """The paths at which a new library would be found before the one that is loaded."""
    search_path = command.env.get("LD_LIBRARY_PATH")
    folders = search_path.split(":") if search_path else []
    names = {os.path.basename(path) for path in files if ".so" in path}
    return [os.path.join(folder, name) for folder in folders for name in names]


def _check_loading(command: Command) -> None:
    """Refuse where the loader would ignore the shim, and so run the tool, or would act for each process."""
    assert command.executable
    with open(command.executable, "rb") as file:
        if file.read(4) != elf.MAGIC[:4]:
            raise Refused(NOT_NATIVE)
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
