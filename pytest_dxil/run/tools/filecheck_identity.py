"""Tells whose FileCheck an executable is, from the texts that it holds and the answers that it gives."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from typing import NamedTuple

from pytest_dxil import filecheck
from pytest_dxil.command import Command
from pytest_dxil.filecheck.versions import FOLLOWED, NEWEST, OLDEST
from pytest_dxil.run.tools.identity import Declined, holds

# From FileCheck's `main`, so they are in the executable even where the rest is in a shared library.
_MARKS = (b"FileCheck error: '", b" to use from check file", b"File to check (defaults to stdin)")
_DXC_MARKS = (b"Supplied check-prefix is invalid!", b"Alias for -check-prefix")
_DEFINE_MARKS = (b"Missing equal sign in command-line definition",)
_PROBE = os.path.join(os.path.dirname(filecheck.__file__), "probe.txt")
_PROBE_INPUT = b"a part  of a line\ncapitals\nlabel part\ntwice twice\n"
_PROBE_SECONDS = 60
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LD_PRELOAD", *["PATH"] * (os.name == "nt"))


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
    try:
        status = os.stat(command.executable)
    except OSError as error:
        raise Declined(f"it cannot be read: {error.strerror}") from None
    loader = tuple(map(command.env.get, _LOADER_VARIABLES))
    identity = _identify(command.executable, (status.st_ino, status.st_ctime_ns, status.st_mtime_ns), loader)
    if isinstance(identity, str):
        raise Declined(identity)
    return identity


@functools.cache
def _identify(executable: str, stamp: object, loader: tuple[str | None, ...]) -> Identity | str:
    """`stamp` is in the key because a test may write another program to the same path."""
    if not holds(executable, _MARKS):
        return "it is a wrapper or another program, and no version of LLVM's or DXC's own FileCheck"
    env = {name: value for name, value in os.environ.items() if name not in ("FILECHECK_OPTS", *_LOADER_VARIABLES)}
    env |= {name: value for name, value in zip(_LOADER_VARIABLES, loader, strict=True) if value}

    def ask(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        argv = [executable, *arguments]
        return subprocess.run(argv, input=_PROBE_INPUT, capture_output=True, timeout=_PROBE_SECONDS, env=env)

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
            probes = {"PROBE": 0}
        else:
            return Identity(unchecked="this FileCheck does not tell its version")
        if any(ask(_PROBE, f"-check-prefixes={names}").returncode != code for names, code in probes.items()):
            return "this FileCheck was built with defaults of its own"
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"it cannot be asked for its version: {error}"
    return identity
