"""Decides which commands are forked from a warm tool, and keeps the tools."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections import Counter
from collections.abc import Collection, Hashable, Sequence

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process.channel import RemoteProcess, ServerGone
from pytest_dxil.process.guardian import Guardian
from pytest_dxil.process.scripts import Script, is_installed, python_script
from pytest_dxil.process.warm import NATIVE_VARIABLES, TEMPORARY, TEST_VARIABLE
from pytest_dxil.process.warm.images import Images
from pytest_dxil.process.warm.notes import Notes
from pytest_dxil.process.warm.server import Refused, WarmTool, close_and_wait
from pytest_dxil.process.warm.streams import stream_kind

_MOST_TOOLS = 64
_MOST_CHARACTERS = 15_000  # At four bytes each, they still fit the shim's MAX_REQUEST.
_MOST_ARGUMENTS = 255  # The shim sets one byte of argc.
_SPAWNS_BEFORE_WARMING = 1
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")


class _NotNow(Exception):
    """This command is spawned, but the tool's next may be forked. The message says why."""


class Pool:
    def __init__(self, guardian: Guardian, notes: Notes, preload: Collection[str], images: Images) -> None:
        self._guardian = guardian
        self._notes = notes
        self._preload = preload
        self._images = images
        self._tools: dict[Hashable, WarmTool] = {}
        """The one that was used longest ago comes first."""
        self._inspected_streams: dict[str, tuple[int, ...]] = {}
        # By hash, since a suite may give every test an environment of its own.
        self._spawns: Counter[int] = Counter()
        self._loads: Counter[int] = Counter()
        self._refused: dict[int, str] = {}
        self._tried: set[str] = set()
        self._file_names: set[str] = set()
        self._test = ""
        self._test_commands: set[tuple[str, ...]] = set()
        self._test_keeps_output = False

    def pids(self) -> list[int]:
        return [tool.pid for tool in self._tools.values()]

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess | None:
        """Return None if the command is to be spawned, and note why."""
        script = python_script(command)
        path = script.path if script else command.executable or command.name
        try:
            return self._fork(command, streams, umask, path, script)
        except (_NotNow, Refused, OSError) as why:  # If an OSError is the command's fault, spawning it reports that.
            self._notes.spawned(path, str(why))
        return None

    def unload_named(self, command: Command) -> None:
        """A command such as `cp` may overwrite a program that it names, and cannot while that is loaded."""
        for word in command.argv[1:]:
            if word.rpartition("/")[2] in self._file_names:
                named = os.path.realpath(os.path.join(command.cwd, word))
                for key in [key for key, tool in self._tools.items() if tool.locked_file == named]:
                    close_and_wait(self._tools.pop(key))

    def close(self) -> None:
        for tool in self._tools.values():
            tool.close()
        self._tools.clear()

    def _fork(
        self, command: Command, streams: Sequence[int], umask: int, path: str, script: Script | None
    ) -> RemoteProcess:
        _check_command(command, streams)
        if self._repeats(command, streams, script):
            raise _NotNow(
                "a test runs it again and keeps the output, and two forks would agree on addresses and hashes"
            )
        words = command.argv[: len(command.argv) - len(script.arguments)] if script else command.argv[0]
        packages = self._packages(command) if script else ()
        start = (path, command.executable, words, packages, *_load_time_state(command, script))
        if hash(key := self._key(path, start, streams)) in self._refused:
            raise Refused(self._refused[hash(key)])
        try:
            if not (tool := self._tools.get(key)):
                self._check_due(hash(key), path, is_script=bool(script))
                tool = self._load(command, streams, script)
                self._inspected_streams[path] = tool.inspected_streams
                self._file_names |= {os.path.basename(name) for name in (path, tool.locked_file or path)}
                with contextlib.ExitStack() as unwanted:
                    unwanted.callback(tool.close)
                    key = self._key(path, start, streams)
                    if key not in self._tools:
                        unwanted.pop_all()
            tool = self._tools[key] = self._tools.pop(key, tool)
            return tool.fork(command, streams, umask)
        except (Refused, ServerGone) as why:
            if tool := self._tools.pop(key, None):
                tool.close()
            if isinstance(why, ServerGone):
                raise _NotNow("its files have changed, or its loaded copy was lost") from None
            self._refused[hash(key)] = str(why)
            raise

    def _key(self, path: str, start: Hashable, streams: Sequence[int]) -> Hashable:
        kinds = tuple((number, stream_kind(streams[number])) for number in self._inspected_streams.get(path, ()))
        if not all(kind for _, kind in kinds):
            raise _NotNow("it inspects a stream before main, which here is no pipe, empty file or /dev/null")
        return start, kinds

    def _packages(self, command: Command) -> tuple[str, ...]:
        named = getattr(command.config, "preload", None) or ()
        return (*self._preload, *(named.split() if isinstance(named, str) else map(str, named)))

    def _check_due(self, key: int, path: str, *, is_script: bool) -> None:
        """Each load waits for twice the spawns of the one before, so a tool that keeps changing costs little."""
        self._spawns[key] += 1
        if is_script and path not in self._tried and is_installed(path):
            self._tried.add(path)  # A console script's start is all imports, so loading it costs no more than a spawn.
        elif self._spawns[key] < _SPAWNS_BEFORE_WARMING + 2 ** self._loads[key]:
            raise _NotNow("a tool is loaded only when it is used again, in the same environment")
        self._loads[key] += 1

    def _load(self, command: Command, streams: Sequence[int], script: Script | None) -> WarmTool:
        if len(self._tools) >= _MOST_TOOLS:
            self._tools.pop(next(iter(self._tools))).close()
        if script:
            from pytest_dxil.process.warm.late_imports import LateImports
            from pytest_dxil.process.warm.python import PythonTool

            late = LateImports(self._packages(command), self._notes.repeated_imports, self._notes.not_preloaded)
            return PythonTool(self._guardian, command, script, late)
        from pytest_dxil.process.warm.native import NativeTool

        return NativeTool(self._guardian, command, streams, self._images)

    def _repeats(self, command: Command, streams: Sequence[int], script: Script | None) -> bool:
        """Whether this test has run the same command, apart from its temporary files, and could compare the two.

        That is how a test checks that output is deterministic. Two forks would agree on addresses and hashes. In a
        test that has `cmp` or `diff`, any two commands of one program count as the same.
        """
        if command.test_path != self._test:
            self._test = command.test_path
            self._test_commands.clear()
            self._test_keeps_output = False
        words = tuple(word for word in command.argv if TEMPORARY not in word)
        names_temporary = len(words) < len(command.argv) or TEMPORARY in command.cwd
        if command._may_be_compared or names_temporary or any(map(_is_file, streams[1:])):
            self._test_keeps_output = True
        if script:
            words = (script.path,)  # The order of its sets follows the hash seed, whatever its arguments are.
        elif command._may_be_compared:
            words = (command.executable or "",)
        elif _is_file(streams[0]):
            words += (str(os.fstat(streams[0]).st_ino),)
        elif not any(self._test in word for word in words):
            return False  # A filter such as `llvm-dis` or `sed`, on some other input.
        repeated = words in self._test_commands
        self._test_commands.add(words)
        return repeated and self._test_keeps_output and bool(self._test)


def _is_file(stream: int) -> bool:
    return stat.S_ISREG(os.fstat(stream).st_mode)


def _check_command(command: Command, streams: Sequence[int]) -> None:
    words = (*command.argv, *command.env, *command.env.values())
    if not command.executable:
        raise _NotNow("its executable was not found")
    if sum(map(len, words)) + len(words) > _MOST_CHARACTERS or len(command.argv) > _MOST_ARGUMENTS:
        raise _NotNow(
            f"it has over {_MOST_ARGUMENTS} arguments, or over {_MOST_CHARACTERS} characters with its environment"
        )
    if any(map(os.isatty, streams)):
        raise _NotNow("one of its streams is a terminal")


def _load_time_state(command: Command, script: Script | None) -> tuple[Hashable, str | None]:
    """The environment, and the folder if a search path is relative to it."""
    env = command.env
    folders = [folder for name in _SEARCH_PATHS if env.get(name) for folder in env[name].split(":")]
    is_relative = not all(map(os.path.isabs, folders)) or "COVERAGE_PROCESS_START" in env
    own = (TEST_VARIABLE,) if script else NATIVE_VARIABLES
    variables = tuple(name if name in own else (name, value) for name, value in env.items())
    return variables, command.cwd if is_relative or (script and script.sees_folder) else None
