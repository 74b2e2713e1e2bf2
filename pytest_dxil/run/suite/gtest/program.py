"""Finds a folder's GoogleTest binaries, starts them, and lists their cases."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import lit.Test

from pytest_dxil.command import Command
from pytest_dxil.errors import InputError
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.process.launcher import Launcher, Process
from pytest_dxil.process.pump import Flow, Pump
from pytest_dxil.run.suite.discovery import Folder
from pytest_dxil.run.suite.gtest.output import read_listing, shorten
from pytest_dxil.system.exit_codes import ending_of, is_crash

_PROGRESS = (b"[ RUN      ] ", b"[       OK ] ", b"[  FAILED  ] ", b"[  SKIPPED ] ")
# The binary's progress lines must be plain and complete, and the choice of cases is ours alone.
_FORCED = {
    "GTEST_BRIEF": "0",
    "GTEST_COLOR": "no",
    "GTEST_FAIL_FAST": "0",
    "GTEST_PRINT_TIME": "1",
    "GTEST_SHUFFLE": "0",
}
_REMOVED = ("GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX", "GTEST_OUTPUT")
MAX_LISTING_SECONDS = 300.0
"""In a suite that has no timeout of its own."""


@dataclass(frozen=True, slots=True)
class Ending:
    output: str
    """Both streams."""
    exit_code: int = 0
    stopped: str = ""
    """Why there is no exit code, as the end of a sentence."""
    timed_out: bool = False

    @property
    def account(self) -> str:
        return self.stopped or ending_of(self.exit_code)


class Abilities(NamedTuple):
    """What listing a binary's cases has shown about it."""

    takes_flags: bool = True
    """False for a wrapper that accepts only lit's own command lines, and gets the rest from its environment."""
    writes_json: bool = True
    """False for GoogleTest 1.8. The lit of its time gives each case a process, and the cases may rely on that."""


USUAL = Abilities()


@dataclass(frozen=True, slots=True)
class Program:
    """A binary, and all that it takes to start it."""

    path: str
    argv: tuple[str, ...]
    """With the format's `run_under` and interpreter."""
    env: Mapping[str, str]
    cwd: str
    launcher: Launcher
    seconds: float
    """The time that one case may take; 0 for no limit."""
    abilities: Abilities = USUAL

    def run(self, flags: Sequence[str], cases: int = 0, variables: Mapping[str, str] | None = None) -> Ending:
        """The clock starts anew as each of the `cases` starts or ends. Raises InputError if nothing starts."""
        env = {name: value for name, value in {**self.env, **_FORCED}.items() if name not in _REMOVED}
        env.update(variables or {})
        executable = shutil.which(self.argv[0], path=env.get("PATH")) or self.argv[0]
        command = Command(argv=(*self.argv, *flags), env=env, cwd=self.cwd, executable=executable)
        with contextlib.closing(Pump(None)) as pump:
            ours, its = os.pipe()
            output = _Output(ours, pump, self.seconds, restarts=2 * cases)
            try:
                pump.add(output)
                with open(os.devnull, "rb") as stdin:
                    process, _ = self.launcher.start(command, (stdin.fileno(), its, its), may_warm=False)
            except OSError as error:
                raise InputError(f"cannot run {self.argv[0]}: {error.strerror or error}", self.path) from None
            finally:
                os.close(its)
            return self._watch(process, pump, output)

    def _watch(self, process: Process, pump: Pump, output: _Output) -> Ending:
        try:
            try:
                output.restart_clock()
                exit_code = pump.wait(process)
            finally:
                self.launcher.kill_running()  # What it left behind would hold the pipe open.
            pump.finish([output])
        except TimeoutError:
            return Ending(output.text(), stopped=f"timed out after {self.seconds:g} s", timed_out=True)
        except LimitExceeded as limit:
            return Ending(output.text(), stopped=str(limit).lstrip())
        except ChildProcessError as error:
            return Ending(output.text(), stopped=f"was lost: {error}")
        return Ending(output.text(), exit_code)


class _Output(Flow):
    """`restarts` bounds how often a progress line restarts the clock, since a case may print such lines for ever."""

    def __init__(self, descriptor: int, pump: Pump, seconds: float, restarts: int) -> None:
        super().__init__(descriptor, owner="")
        self._pump, self._seconds, self._restarts = pump, seconds, restarts
        self._tail = b""

    def advance(self) -> bool:
        ended = super().advance()
        if self._seconds and self._restarts and not ended:
            recent = self._tail + self.chunks[-1]
            self._tail = recent[1 - len(_PROGRESS[0]) :]
            if any(mark in recent for mark in _PROGRESS):
                self._restarts -= 1
                self.restart_clock()
        return ended

    def restart_clock(self) -> None:
        if self._seconds:
            self._pump.move_deadline(time.monotonic() + self._seconds)

    def text(self) -> str:
        return b"".join(self.chunks).decode(errors="replace").replace("\r\n", "\n")


def select_binaries(folder: Folder, names: Sequence[str]) -> list[str]:
    """lit finds `Release/FooTests` from the folder above. Here a binary belongs to the folder that holds it."""
    test_format = folder.config.test_format
    if _subfolder_of(folder) is None:
        return []
    suffixes, prefixes = tuple(test_format.test_suffixes), tuple(test_format.test_prefixes or [""])
    return [name for name in names if name.endswith(suffixes) and name.startswith(prefixes) and name[0] != "."]


def place_of(folder: Folder, name: str) -> str:
    """Return a binary's path in its suite as lit spells it, which is with `./` for the subfolder `.`."""
    return "/".join(_parts_of(folder, name))


def as_lit_test(folder: Folder, name: str) -> Any:
    path = os.path.join(folder.source_path, name)
    return lit.Test.Test(folder.suite, _parts_of(folder, name), folder.config, file_path=path)


def _parts_of(folder: Folder, name: str) -> tuple[str, ...]:
    subfolder = _subfolder_of(folder) or ""
    return (*folder.parts[: len(folder.parts) - len(PurePath(subfolder).parts)], subfolder, name)


def _subfolder_of(folder: Folder) -> str | None:
    for subfolder in folder.config.test_format.test_sub_dirs:
        parts = PurePath(subfolder).parts
        if not parts or folder.parts[-len(parts) :] == parts:
            return str(subfolder)
    return None


def program_of(
    path: str,
    config: Any,
    launcher: Launcher,
    seconds: float,
    cwd: str,
    changes: Mapping[str, str | None],
    abilities: Abilities = USUAL,
) -> Program:
    """`changes` are to the config's environment. None is a removal."""
    env = {name: value for name, value in {**config.environment, **changes}.items() if value is not None}
    return Program(path, tuple(config.test_format.prepareCmd([path])), env, cwd, launcher, seconds, abilities)


def list_cases(program: Program) -> tuple[list[str], Abilities]:
    """Raises InputError if the binary cannot list them."""
    program = dataclasses.replace(program, seconds=program.seconds or MAX_LISTING_SECONDS)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # A GoogleTest that has JSON reports writes its list as one too.
        report = os.path.join(folder, "list.json")
        ending = program.run(["--gtest_list_tests"], variables={"GTEST_OUTPUT": f"json:{report}"})
        abilities = Abilities(writes_json=os.path.exists(report))
    if ending.exit_code and not is_crash(ending.exit_code):
        # lit's filter would hide a case such as `Not_DISABLED_`, which lit does run. So it is only the second choice.
        ending = program.run(["--gtest_list_tests", "--gtest_filter=-*DISABLED_*"])
        abilities = Abilities(takes_flags=False)
    if ending.exit_code or ending.stopped:
        raise InputError(f"with --gtest_list_tests it {ending.account}\n{shorten(ending.output)}", program.path)
    return read_listing(ending.output, program.env.get("GTEST_ALSO_RUN_DISABLED_TESTS", "0") != "0"), abilities


def lit_name_of(case: str) -> str:
    """Return what follows the binary's name in lit's name for a case."""
    return case.replace(".", "/", 1)
