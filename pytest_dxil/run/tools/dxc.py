"""Serves DXC's commands from its library where the suite has no executable for it, and chooses that library.

An executable is built from the tree under test too, so one that would load the chosen library always runs.
"""

from __future__ import annotations

import functools
import os
import shutil
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.dxc.commands.about import Abilities, abilities
from pytest_dxil.dxc.commands.run import Invocation, Unserved, serve
from pytest_dxil.dxc.executables import is_dxcs
from pytest_dxil.dxc.locate import DEMO, Choice, choose, refuse_demo_in_checkout
from pytest_dxil.dxc.session import LibraryCrashed, Session
from pytest_dxil.dxc.spirv_text import NoDisassembler
from pytest_dxil.errors import InputError
from pytest_dxil.limits import MAX_OUTPUT_BYTES, LimitExceeded
from pytest_dxil.run.tools.identity import Declined
from pytest_dxil.run.tools.unbuilt import NeedsProgram, unbuilt_tools_of
from pytest_dxil.system.programs import find_program
from pytest_dxil.system.quoting import split_words

_SEARCHED = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"
_PRELOADED = "DYLD_INSERT_LIBRARIES" if sys.platform == "darwin" else "LD_PRELOAD"


class _Plan(NamedTuple):
    """How one executable's commands are served."""

    session: Session
    spirv_dis: str | None


class DxcTools:
    """`library` is the one that the user named, if any."""

    def __init__(self, library: str | None) -> None:
        self._named = library if library == DEMO else library and os.path.abspath(library)
        self._sessions: dict[tuple[str | None, ...], Session] = {}
        self._of_suite: dict[tuple[str | None, ...], Session] = {}
        self._plans: dict[tuple[str | None, ...], _Plan | str] = {}

    def find(self, command: Command) -> Tool:
        """Raises Declined where the executable must run."""
        env = command.env
        executable = None if unbuilt_tools_of(command.config) else command.executable  # One on PATH is another DXC.
        if not executable and os.path.dirname(command.argv[0]) and not self._named:
            raise Declined("it is not built, and no other compiler may pass in its place")
        suite = (_declared_dxc(command.config), _environment(command.config).get("PATH"))
        key = (command.name, executable, env.get("PATH"), env.get(_SEARCHED), *suite)
        if key not in self._plans:
            self._plans[key] = self._plan(command, executable)
        plan = self._plans[key]
        if isinstance(plan, str):
            raise Declined(plan)
        return functools.partial(_serve, plan)

    def session(self, config: Any) -> Session:
        """Return the session for a lit config, or for this process's PATH if it is None."""
        env = _environment(config)
        key = (_declared_dxc(config), env.get("PATH"), env.get(_SEARCHED))
        if key not in self._of_suite:
            self._of_suite[key] = self._session(choose(self._named, _suite_dxc(config, env), env), env)
        return self._of_suite[key]

    def session_of(self, library: str, reason: str = "named by the test") -> Session:
        """Return the session of a library other than the run's: a path, or `demo`."""
        return self._session(choose(library)._replace(reason=reason), os.environ)

    def executable(self, config: Any) -> str | None:
        """Return the suite's own `dxc`, which may not be built."""
        return _suite_dxc(config, _environment(config))

    def abilities(self) -> Abilities:
        """Ask the library that the user named. Raises InputError if it cannot be used."""
        return self.session(None).call(abilities)

    def describe(self, config: Any) -> str:
        return f"DXC library: {self.session(config).choice}"

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()

    def _plan(self, command: Command, executable: str | None) -> _Plan | str:
        """Return the plan, or why the executable must run."""
        env = command.env
        if executable:
            if not self._named or choose(self._named, executable, env, command.name).tools:
                return "it is the suite's own, and its sources are under test too"
            if not is_dxcs(executable, command.name):
                return f"it is not DXC's own {command.name}"
        choice = choose(self._named, _suite_dxc(command.config, env), env)
        return _Plan(self._session(choice, env), shutil.which("spirv-dis", path=env.get("PATH")))

    def _session(self, choice: Choice, env: Mapping[str, str]) -> Session:
        # It decides which validator the library finds. The folders of a build that does not exist need no new child.
        search_path = os.pathsep.join(filter(os.path.isdir, env.get(_SEARCHED, "").split(os.pathsep)))
        key = (choice.path or choice.reason, choice.tools, search_path)
        folders = os.pathsep.join(filter(None, [search_path, os.environ.get(_SEARCHED)]))
        session = Session(choice, {**os.environ, _SEARCHED: folders} if folders else None)
        return self._sessions.setdefault(key, session)  # In one step, since a test's threads may ask at once.


def _serve(plan: _Plan, command: Command, stdin: bytes) -> Outcome:
    if command.test_path:
        refuse_demo_in_checkout(plan.session.choice, command.test_path)
    is_unbuilt = bool(unbuilt_tools_of(command.config))
    request = Invocation(command.name, command.argv, stdin, plan.spirv_dis, bool(command.env.get("DXC_DXIL_DLL_PATH")))
    try:
        if command.env.get(_PRELOADED) not in (None, os.environ.get(_PRELOADED)):
            raise Unserved(f"a command with {_PRELOADED} of its own")
        exit_code, stdout, stderr = plan.session.run(serve, request, deadline=command.deadline, cwd=command.cwd)
    except LibraryCrashed as crash:
        if not crash.repeats:  # No `not --crash`, `||` or XFAIL may excuse what the executable would not have done.
            raise InputError(f"{command.name}: {crash}") from None
        return Outcome(crash.exit_code, stderr=crash.stderr, note=crash.note)
    except NoDisassembler:
        if is_unbuilt:
            raise NeedsProgram("needs spirv-dis, which is not on PATH") from None
        raise
    except Unserved as part:
        if is_unbuilt:
            raise NeedsProgram(f"needs a built {command.name}: the library cannot stand in for {part}") from None
        cause = f"there is no {command.name} executable for this library, which cannot stand in for {part}"
        raise InputError(cause) from None
    if max(len(stdout), len(stderr)) > MAX_OUTPUT_BYTES:
        raise LimitExceeded(f"{command.name} printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
    # The executables buffer standard output until they end.
    return Outcome(exit_code, stderr + stdout) if command.merge_stderr else Outcome(exit_code, stdout, stderr)


def _environment(config: Any) -> Mapping[str, str]:
    return getattr(config, "environment", os.environ)


def _suite_dxc(config: Any, env: Mapping[str, str]) -> str | None:
    paths = (env.get("PATH", ""), _environment(config).get("PATH", ""))
    return _declared_dxc(config) or shutil.which("dxc", path=os.pathsep.join(filter(None, paths)))


def _declared_dxc(config: Any) -> str | None:
    """Return the path that the config's `%dxc` stands for."""
    for pattern, replacement in getattr(config, "substitutions", ()):
        if "%dxc" in pattern and (path := _dxc_in(pattern, str(replacement))):
            return find_program(path, {}, "") or path  # On Windows it may leave out `.exe`.
    return None


@functools.cache
def _dxc_in(pattern: str, replacement: str) -> str | None:
    if pattern.partition("%dxc")[2][:1] not in ("", " ", "\\", "(", ")"):  # Such as %dxc_flags.
        return None
    try:
        words = split_words(replacement)
    except ValueError:
        return None
    paths = [word for word in words if os.path.dirname(word) and "=" not in word]
    named_dxc = [path for path in paths if os.path.basename(path).startswith("dxc") and not os.path.isdir(path)]
    return next(iter(named_dxc or [path for path in paths if path == words[0]]), None)
