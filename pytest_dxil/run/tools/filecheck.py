"""Serves `FileCheck` from the port, in the dialect and version of the FileCheck that the suite would run."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.errors import InputError
from pytest_dxil.filecheck.versions import OnlyTheExecutable, require_not_later
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.run.tools.filecheck_identity import Identity, identify
from pytest_dxil.run.tools.identity import Declined

if TYPE_CHECKING:
    from pytest_dxil.filecheck.records import CheckRun


def find(command: Command) -> Tool:
    """Raises Declined where the executable must run."""
    dialect = getattr(command.config, "filecheck_dialect", None)
    if dialect not in (None, "llvm", "dxc"):
        raise InputError(f"the FileCheck dialect is {dialect!r}, but must be 'llvm' or 'dxc'")
    identity = identify(command) if command.executable else Identity()
    if identity.unchecked and not dialect:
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
        files = None
        if overlay := command._overlay:
            paths = {arg: os.path.normpath(os.path.join(command.cwd, arg)) for arg in command.argv[1:]}
            files = {arg: overlay[path] for arg, path in paths.items() if path in overlay}
        return _driver()(
            command.argv[1:],
            stdin,
            cwd=command.cwd,
            env=command.env,
            dialect="dxc" if self._identity.is_dxc else "llvm",
            version=self._identity.version,
            program=command.argv[0],
            deadline=command.deadline,
            files=files,
            guesses=command._is_logged or command._stderr_is_read,
            has_executable=bool(command.executable),
        )


@functools.cache
def _driver() -> Callable[..., CheckRun]:
    from pytest_dxil.filecheck.driver import run

    return run
