"""Decides which commands are forked from a warm tool, and keeps the tools."""

from __future__ import annotations

import os
import stat
import sys
from collections import Counter
from collections.abc import Hashable, Sequence

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.process.channel import RemoteProcess, ServerGone
from pytest_dxil.process.guardian import Guardian
from pytest_dxil.process.scripts import is_installed, python_script
from pytest_dxil.process.warm import TEST_VARIABLE
from pytest_dxil.process.warm.server import Refused, WarmTool
from pytest_dxil.process.warm.streams import stream_kind

_MOST_TOOLS = 64
_MOST_CHARACTERS = 15_000  # At four bytes each, they still fit the shim's MAX_REQUEST.
_SPAWNS_BEFORE_WARMING = 2
_TEMPORARY = "/Output/"
_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")


class Pool:
    def __init__(self, guardian: Guardian, not_warmed: dict[str, str]) -> None:
        self._guardian = guardian
        self._not_warmed = not_warmed
        self._tools: dict[Hashable, WarmTool] = {}
        self._inspected_streams: dict[str, tuple[int, ...]] = {}
        # By hash, since a suite may give every test an environment of its own.
        self._spawns: Counter[int] = Counter()
        self._loads: Counter[int] = Counter()
        self._refused: set[int] = set()
        self._tried: set[str] = set()
        self._test = ""
        self._test_commands: set[tuple[str, ...]] = set()
        self._test_keeps_output = False

    def pids(self) -> list[int]:
        return [tool.pid for tool in self._tools.values()]

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess | None:
        """Return None if the command is to be spawned."""
        if not command.executable or _is_too_long(command) or any(map(os.isatty, streams)):
            return None
        script = python_script(command)
        path = script.path if script else command.executable
        if self._repeats(command, streams, is_python=bool(script)):
            return None
        words = command.argv[: len(command.argv) - len(script.arguments)] if script else command.argv[0]
        start = (path, command.executable, words, *_load_time_state(command, bool(script and script.sees_folder)))
        if not (key := self._key(path, start, streams)) or hash(key) in self._refused:
            return None
        try:
            if not (tool := self._tools.get(key)):
                if not self._is_due(hash(key), path, is_script=bool(script)):
                    return None
                tool = self._load(command, streams, path)
                self._inspected_streams[path] = tool.inspected_streams
                if not (key := self._key(path, start, streams)) or key in self._tools:
                    tool.close()
                    return None
                self._tools[key] = tool
            return tool.fork(command, streams, umask)
        except Refused as why:
            self._refused.add(hash(key))
            self._not_warmed[path] = str(why)
        except ServerGone:
            pass
        except OSError:
            return None  # If the fault is the command's, spawning it reports that.
        if tool := self._tools.pop(key, None):
            tool.close()
        return None

    def close(self) -> None:
        for tool in self._tools.values():
            tool.close()
        self._tools.clear()

    def _key(self, path: str, start: Hashable, streams: Sequence[int]) -> Hashable | None:
        kinds = tuple((number, stream_kind(streams[number])) for number in self._inspected_streams.get(path, ()))
        return (start, kinds) if all(kind for _, kind in kinds) else None

    def _is_due(self, key: int, path: str, *, is_script: bool) -> bool:
        """Each load waits for twice the spawns of the one before, so a tool that keeps changing costs little."""
        self._spawns[key] += 1
        if is_script and path not in self._tried and is_installed(path):
            self._tried.add(path)  # A console script's start is all imports, so loading it costs no more than a spawn.
        elif self._spawns[key] < _SPAWNS_BEFORE_WARMING + 2 ** self._loads[key]:
            return False
        self._loads[key] += 1
        return True

    def _load(self, command: Command, streams: Sequence[int], path: str) -> WarmTool:
        if len(self._tools) >= _MOST_TOOLS:
            raise Refused(f"{_MOST_TOOLS} tools are warm already")
        if script := python_script(command):
            from pytest_dxil.process.warm.python import PythonTool

            return PythonTool(self._guardian, command, script)
        if _TEMPORARY in path:
            raise Refused("a test made it, and could not overwrite it while it is loaded")
        from pytest_dxil.process.warm.native import NativeTool

        return NativeTool(self._guardian, command, streams)

    def _repeats(self, command: Command, streams: Sequence[int], *, is_python: bool) -> bool:
        """Whether this test has run the same command, apart from its temporary files, and could compare the two.

        That is how a test checks that output is deterministic. Two forks would agree on addresses and hashes.
        """
        if command.test_path != self._test:
            self._test = command.test_path
            self._test_commands.clear()
            self._test_keeps_output = False
        words = tuple(word for word in command.argv if _TEMPORARY not in word)
        if len(words) < len(command.argv) or _TEMPORARY in command.cwd or any(map(_is_file, streams[1:])):
            self._test_keeps_output = True
        if _is_file(streams[0]):
            words += (str(os.fstat(streams[0]).st_ino),)
        elif not is_python and not any(self._test in word for word in words):
            return False  # A filter such as `llvm-dis` or `sed`, on some other input.
        repeated = words in self._test_commands
        self._test_commands.add(words)
        return repeated and self._test_keeps_output and bool(self._test)


def _is_file(stream: int) -> bool:
    return stat.S_ISREG(os.fstat(stream).st_mode)


def _is_too_long(command: Command) -> bool:
    words = (*command.argv, *command.env, *command.env.values())
    return sum(map(len, words)) + len(words) > _MOST_CHARACTERS


def _load_time_state(command: Command, sees_folder: bool) -> tuple[Hashable, str | None]:
    """The environment, and the folder if a search path is relative to it."""
    env = command.env
    folders = [folder for name in _SEARCH_PATHS if env.get(name) for folder in env[name].split(":")]
    is_relative = not all(map(os.path.isabs, folders)) or "COVERAGE_PROCESS_START" in env
    variables = tuple(name if name == TEST_VARIABLE else (name, value) for name, value in env.items())
    return variables, command.cwd if sees_folder or is_relative else None
