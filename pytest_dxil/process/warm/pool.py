"""Decides which commands are forked from a warm tool, and keeps the tools."""

from __future__ import annotations

import os
import stat
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence

assert sys.platform == "linux"

from pytest_dxil.command import Command
from pytest_dxil.files import Stamp, stamp
from pytest_dxil.process import observe
from pytest_dxil.process.channel import RemoteProcess, ServerGone
from pytest_dxil.process.guardian import Guardian
from pytest_dxil.process.scripts import Script, is_installed, python_script
from pytest_dxil.process.warm import OWN_VARIABLES, TEMPORARY
from pytest_dxil.process.warm.images import Images
from pytest_dxil.process.warm.native import NOT_NATIVE, NativeTool, stream_kind
from pytest_dxil.process.warm.notes import Notes
from pytest_dxil.process.warm.tool import NotNow, Refused, WarmTool

_MOST_TOOLS = 64
_MOST_CHARACTERS = 15_000  # At four bytes each, they still fit the shim's MAX_REQUEST.
_MOST_ARGUMENTS = 254  # The shim sets one byte of argc, and its server has the highest value.
_SPAWNS_BEFORE_WARMING = 1
_COPIES = 2
_PYTHON_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")


class Pool:
    def __init__(
        self, guardian: Guardian, notes: Notes, preload: Collection[str], images: Images, expects_many: bool
    ) -> None:
        """With `expects_many`, a native program is loaded at its first use, since it will as a rule be used again."""
        self._expects_many = expects_many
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
        self._tried: dict[int, set[Hashable]] = defaultdict(set)
        self._loaded_at_once: set[str] = set()
        self._loaded_starts: set[int] = set()
        self._file_names: set[str] = set()
        self._named: dict[Hashable, Stamp | None] = {}
        """For each kind of command that has named a loaded program, the program's stamp before it ran."""
        self._wrappers: set[Hashable] = set()
        self._turns = _Turns("")

    def pids(self) -> list[int]:
        return [pid for tool in self._tools.values() for pid in tool.pids]

    def fork(self, command: Command, streams: Sequence[int], umask: int) -> RemoteProcess | None:
        """Return None if the command is to be spawned, and note why."""
        script = python_script(command)
        path = script.path if script else command.executable or command.name
        try:
            process = self._fork(command, streams, umask, path, script)
        except (NotNow, Refused, OSError) as why:  # If an OSError is the command's fault, spawning it reports that.
            self._notes.spawned(path, str(why))
            if isinstance(why, Refused) and not script and str(why) != NOT_NATIVE:
                self._notes.refusals[f"{path}: {why}"] += 1
            return None
        self._notes.has_warm_native |= not script
        return process

    def unload_named(self, command: Command) -> None:
        """Unload the programs that a command names: one such as `cp` could not overwrite them while they are loaded.

        Most such commands are wrappers that only run the program. Once a kind has left it as it was, it stays loaded.
        """
        for index, word in enumerate(command.argv[1:], 1):
            if word.rpartition("/")[2] not in self._file_names:
                continue
            named = os.path.realpath(os.path.join(command.cwd, word))
            kind = named, *(_without_own_files(before, command) for before in command.argv[:index])
            if kind in self._wrappers or (kind in self._named and self._named[kind] == stamp(named)):
                self._wrappers.add(kind)
                continue
            self._named[kind] = stamp(named)
            for key, tool in list(self._tools.items()):
                if isinstance(tool, NativeTool) and tool.program == named:
                    del self._tools[key]
                    tool.unload()

    def close(self) -> None:
        for tool in self._tools.values():
            tool.close()
        self._tools.clear()

    def _fork(
        self, command: Command, streams: Sequence[int], umask: int, path: str, script: Script | None
    ) -> RemoteProcess:
        _check_command(command, streams)
        if command.test_path != self._turns.test:
            self._turns = _Turns(command.test_path)
        copy = self._turns.take(command, streams, path, is_script=bool(script))
        words = command.argv[: len(command.argv) - len(script.arguments)] if script else command.argv[0]
        packages = self._packages(command) if script else ()
        start = (path, command.executable, words, packages, *_load_time_state(command, script))
        if hash(start) in self._refused:
            raise Refused(self._refused[hash(start)])
        key = self._key(path, start, copy, streams)
        try:
            if key not in self._tools:
                self._check_due(hash(key), hash(start), path, is_script=bool(script))
                key = self._load(command, streams, path, script, start, copy)
                self._loaded_starts.add(hash(start))
            tool = self._tools[key] = self._tools.pop(key)
            process = tool.fork(command, streams, umask)
            if observe.current:
                observe.current.forked_from(tool.pids)
            return process
        except (Refused, ServerGone) as why:
            if key in self._tools:
                self._tools.pop(key).close()
            if isinstance(why, ServerGone):
                raise NotNow("its files have changed, or its loaded copy was lost") from None
            self._refused[hash(start)] = str(why)
            raise

    def _key(self, path: str, start: Hashable, copy: int, streams: Sequence[int]) -> Hashable:
        kinds = tuple((number, stream_kind(streams[number])) for number in self._inspected_streams.get(path, ()))
        if not all(kind for _, kind in kinds):
            raise NotNow("it inspects a stream before main, which here is no pipe, empty file or /dev/null")
        return start, copy, kinds

    def _packages(self, command: Command) -> tuple[str, ...]:
        named = getattr(command.config, "preload", None) or ()
        return (*self._preload, *(named.split() if isinstance(named, str) else map(str, named)))

    def _check_due(self, key: int, start: int, path: str, *, is_script: bool) -> None:
        """Each load waits for twice the spawns of the one before, so a tool that keeps changing costs little."""
        self._spawns[key] += 1
        is_another_copy = start in self._loaded_starts and not self._loads[key]
        # A console script's start is all imports, which a load does too.
        if path not in self._loaded_at_once and (is_installed(path) if is_script else self._expects_many):
            self._loaded_at_once.add(path)
        elif not is_another_copy and self._spawns[key] < _SPAWNS_BEFORE_WARMING + 2 ** self._loads[key]:
            raise NotNow("a tool is loaded only when it is used again, in the same environment")
        self._loads[key] += 1

    def _load(
        self, command: Command, streams: Sequence[int], path: str, script: Script | None, start: Hashable, copy: int
    ) -> Hashable:
        """Return the new tool's key, which depends on the streams that it has inspected."""
        if len(self._tools) >= _MOST_TOOLS:
            self._tools.pop(next(iter(self._tools))).close()
        tool: WarmTool
        if script:
            from pytest_dxil.process.warm.python import PythonTool

            tool = PythonTool(self._guardian, command, script, self._packages(command), self._notes)
        else:
            tool = native = NativeTool(self._guardian, command, streams, self._images, self._tried[hash(start)])
            self._file_names |= {os.path.basename(path), os.path.basename(native.program)}
        self._inspected_streams[path] = tool.inspected_streams
        try:
            key = self._key(path, start, copy, streams)
        except NotNow:
            tool.close()
            raise
        if self._tools.setdefault(key, tool) is not tool:
            tool.close()
        return key


class _Turns:
    """Chooses a loaded copy for each command of one test.

    All forks of a copy agree on addresses, the hash seed and whatever else the tool drew by chance while it loaded.
    Two new processes would not, so one could not read the other's pointers, and their outputs could differ.
    """

    def __init__(self, test: str) -> None:
        self.test = test
        self._counts: Counter[str] = Counter()
        self._commands: set[tuple[str, ...]] = set()
        self._keeps_output = False

    def take(self, command: Command, streams: Sequence[int], path: str, *, is_script: bool) -> int:
        """A program's commands go to its copies in turn. Where they may be compared, no copy gets two."""
        if not self.test or command.name.lower() == "filecheck":  # Its whole result is its exit code.
            return 0
        turn = self._counts[path]
        self._counts[path] += 1
        if self._repeats(command, streams, path, is_script) and turn >= _COPIES:
            raise NotNow("a test runs it again and keeps the output, and two forks would agree on addresses and hashes")
        return turn % _COPIES

    def _repeats(self, command: Command, streams: Sequence[int], path: str, is_script: bool) -> bool:
        """Whether the test has run the same command, apart from its temporary files, and could compare the two.

        In a test that has `cmp` or `diff`, any two commands of one program count as the same.
        """
        words = tuple(word for word in command.argv if TEMPORARY not in word)
        names_temporary = len(words) < len(command.argv) or TEMPORARY in command.cwd
        if command._may_be_compared or names_temporary or any(map(_is_file, streams[1:])):
            self._keeps_output = True
        if is_script or command._may_be_compared:  # A script's sets follow the hash seed, whatever its arguments are.
            words = (path,)
        elif _is_file(streams[0]):
            words += (str(os.fstat(streams[0]).st_ino),)
        elif not any(self.test in word for word in words):
            return False  # A filter such as `llvm-dis` or `sed`, on some other input.
        repeated = words in self._commands
        self._commands.add(words)
        return repeated and self._keeps_output


def _without_own_files(word: str, command: Command) -> str:
    return "" if TEMPORARY in word or word == command.test_path else word


def _is_file(stream: int) -> bool:
    return stat.S_ISREG(os.fstat(stream).st_mode)


def _check_command(command: Command, streams: Sequence[int]) -> None:
    words = (*command.argv, *command.env, *command.env.values())
    if not command.executable:
        raise NotNow("its executable was not found")
    if sum(map(len, words)) + len(words) > _MOST_CHARACTERS or len(command.argv) > _MOST_ARGUMENTS:
        raise NotNow(
            f"it has over {_MOST_ARGUMENTS} arguments, or over {_MOST_CHARACTERS} characters with its environment"
        )
    if any(map(os.isatty, streams)):
        raise NotNow("one of its streams is a terminal")


def _load_time_state(command: Command, script: Script | None) -> tuple[Hashable, str | None]:
    """The environment, and the folder if the tool's start depends on it."""
    env = command.env
    variables = tuple(name if name in OWN_VARIABLES else (name, value) for name, value in env.items())
    if not script and variables[-1:] == ("OLDPWD",):  # The shim can leave it out, so one copy serves before `cd` too.
        variables = variables[:-1]
    paths = [command.executable or ""]
    if script:
        paths += [folder for name in _PYTHON_PATHS if env.get(name) for folder in env[name].split(":")]
    is_relative = not all(map(os.path.isabs, paths)) or (script and script.sees_folder)
    return variables, command.cwd if is_relative or "COVERAGE_PROCESS_START" in env else None
