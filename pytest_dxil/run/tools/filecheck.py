"""Serves `FileCheck` from the port, in the dialect and version of the FileCheck that the suite would run."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pytest_dxil import filecheck, files
from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.errors import InputError
from pytest_dxil.filecheck.versions import FOLLOWED, NEWEST, OLDEST, OnlyTheExecutable, require_not_later
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.run.tools.identity import Declined, holds

# From FileCheck's `main`, so they are in the executable even where the rest is in a shared library.
_MARKS = (b"FileCheck error: '", b" to use from check file", b"File to check (defaults to stdin)")
_DXC_MARKS = (b"Supplied check-prefix is invalid!", b"Alias for -check-prefix")
_DEFINE_MARKS = (b"Missing equal sign in command-line definition",)
_PROBE = os.path.join(os.path.dirname(filecheck.__file__), "probe.txt")
_PROBE_INPUT = b"a part  of a line\ncapitals\nlabel part\ntwice twice\n"
_PROBE_SECONDS = 60
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LD_PRELOAD", *(["PATH"] if os.name == "nt" else []))

if TYPE_CHECKING:
    from pytest_dxil.filecheck.records import CheckRun


class Identity(NamedTuple):
    is_dxc: bool = False
    version: int = FOLLOWED
    """Of LLVM."""
    has_defines: bool = True
    unchecked: str = ""
    """Why the port is not known to agree with it."""


def identify(command: Command) -> Identity:
    """Raises Declined unless the command's executable is a FileCheck as LLVM or DXC builds it."""
    assert command.executable
    loader = tuple(map(command.env.get, _LOADER_VARIABLES))
    identity = _identify(command.executable, files.stamp(command.executable), loader)
    if isinstance(identity, str):
        raise Declined(identity)
    return identity


@functools.cache
def _identify(executable: str, stamp: object, loader: tuple[str | None, ...]) -> Identity | str:
    """`stamp` is in the key because a test may write another program to the same path."""
    from pytest_dxil.process.program import run_program  # A stand-in under bash has no executable to ask.

    if not holds(executable, _MARKS):
        return "it is a wrapper or another program, and no version of LLVM's or DXC's own FileCheck"
    env = {name: value for name, value in os.environ.items() if name not in ("FILECHECK_OPTS", *_LOADER_VARIABLES)}
    env |= {name: value for name, value in zip(_LOADER_VARIABLES, loader, strict=True) if value}

    def ask(*arguments: str) -> Outcome:
        return run_program([executable, *arguments], env=env, stdin=_PROBE_INPUT, seconds=_PROBE_SECONDS)

    try:
        answer = ask("--version")
        if version := re.search(rb"LLVM version (\d+)", answer.stdout):
            identity = Identity(version=int(version[1]))
            if not OLDEST <= identity.version <= NEWEST:
                known = f"the port was compared with versions {OLDEST} to {NEWEST}"
                return Identity(unchecked=f"it is LLVM {identity.version}'s FileCheck, and {known}")
            probes = {"PROBE,APART": 0, "PROBE,UNUSED": 2}
        elif b"'--version'" in answer.stderr and holds(executable, _DXC_MARKS):  # DXC took that option out.
            identity = Identity(is_dxc=True, has_defines=holds(executable, _DEFINE_MARKS))
            probes = {"PROBE,OLD,UNUSED": 0}
        else:
            return "this FileCheck does not tell its version"
        if any(ask(_PROBE, f"-check-prefixes={names}").exit_code != code for names, code in probes.items()):
            return "this FileCheck was built with defaults of its own"
    except OSError as error:
        return f"it cannot be asked for its version: {error}"
    return identity


def find(command: Command) -> Tool:
    """Raises Declined where the executable must run."""
    dialect = getattr(command.config, "filecheck_dialect", None)
    if dialect not in (None, "llvm", "dxc"):
        raise InputError(f"the FileCheck dialect is {dialect!r}, but must be 'llvm' or 'dxc'")
    identity = identify(command) if command.executable else Identity()
    # Only a suite that names DXC's dialect, where the executable is LLVM's, asks for other answers than it gives.
    if identity.unchecked and dialect != "dxc":
        raise Declined(identity.unchecked)
    if dialect and identity.is_dxc != (dialect == "dxc"):
        identity = Identity(is_dxc=dialect == "dxc")
    return _Port(identity)


class _Port:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity

    def load(self) -> None:
        """The shell calls this while it waits for the stage before, which hides the port's import."""
        _driver()

    def __call__(self, command: Command, stdin: bytes) -> Outcome:
        try:
            check = self._check(command, stdin)
            if check.stderr and command._stderr_is_read:
                require_not_later(self._identity.version, "the words of its messages, which this RUN line reads")
        except OnlyTheExecutable as why:
            raise Declined(str(why)) from None
        except LimitExceeded as limit:
            if not command.executable:
                raise
            raise Declined(f"the port reached a limit: {limit}") from None
        if "D" in check.options.given and not self._identity.has_defines:
            raise Declined("this release of DXC's FileCheck has no -D")
        if command.executable and not check.understood:
            raise Declined("only the executable answers these arguments")
        return Outcome(check.exit_code, check.stdout, check.stderr, check=check)

    def _check(self, command: Command, stdin: bytes) -> CheckRun:
        return _driver()(
            command.argv[1:],
            stdin,
            cwd=command.cwd,
            env=command.env,
            dialect="dxc" if self._identity.is_dxc else "llvm",
            version=self._identity.version,
            program=command.argv[0],
            deadline=command.deadline,
            has_executable=bool(command.executable),
        )


@functools.cache
def _driver() -> Callable[..., CheckRun]:
    from pytest_dxil.filecheck.driver import run

    return run
