"""Serves `FileCheck` from the port, in the dialect of the FileCheck that the suite would run."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.errors import InputError

if TYPE_CHECKING:
    from pytest_dxil.filecheck.records import CheckRun

Dialect = Literal["llvm", "dxc"]
_DIALECT_OF_VERSION: dict[bytes, Dialect] = {b"3.7": "dxc", b"21": "llvm", b"22": "llvm"}
_OLD_MESSAGE = b"Supplied check-prefix is invalid!"


def find(command: Command) -> Tool | None:
    dialect = getattr(command.config, "filecheck_dialect", None)
    if dialect is None:
        dialect = _dialect_of(command.executable, command.env.get("LD_LIBRARY_PATH")) if command.executable else "llvm"
    elif dialect not in ("llvm", "dxc"):
        raise InputError(f"the FileCheck dialect is {dialect!r}, but must be 'llvm' or 'dxc'")
    return _Port(dialect) if dialect else None


class _Port:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    def load(self) -> None:
        """The shell calls this while it waits for the stage before, which hides the port's import."""
        _driver()

    def __call__(self, command: Command, stdin: bytes) -> Outcome | None:
        return _serve(self._dialect, command, stdin)


@functools.cache
def _driver() -> Callable[..., CheckRun]:
    from pytest_dxil.filecheck.driver import run

    return run


def _serve(dialect: Dialect, command: Command, stdin: bytes) -> Outcome | None:
    files = None
    if overlay := command._overlay:
        paths = {arg: os.path.normpath(os.path.join(command.cwd, arg)) for arg in command.argv[1:]}
        files = {arg: overlay[path] for arg, path in paths.items() if path in overlay}
    check = _driver()(
        command.argv[1:],
        stdin,
        cwd=command.cwd,
        env=command.env,
        dialect=dialect,
        program=command.argv[0],
        deadline=command.deadline,
        files=files,
    )
    if command.executable and not check.understood:
        return None
    return Outcome(check.exit_code, check.stdout, check.stderr, check=check)


@functools.cache
def _dialect_of(executable: str, library_path: str | None) -> Dialect | None:
    env = {**os.environ, "LD_LIBRARY_PATH": library_path} if library_path else None
    try:
        answer = subprocess.run(
            [executable, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20, env=env
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(rb"LLVM version (3\.7|\d+)", answer.stdout)
    if version:
        return _DIALECT_OF_VERSION.get(version[1])
    # DXC took --version out of LLVM 3.7, so its FileCheck is the one with this old message and no such option.
    with open(executable, "rb") as file:
        return "dxc" if b"'--version'" in answer.stderr and _OLD_MESSAGE in file.read() else None
