"""Recognises a command that runs a script on this environment's Python, and lets coverage.py measure it."""

from __future__ import annotations

import copy
import dataclasses
import functools
import os
import re
import sys
from typing import Any, NamedTuple

from pytest_dxil.command import Command

# The second form is what installers write when the interpreter's path is long or has a space.
_SHEBANG = re.compile(
    rb"""\#!(?: /bin/sh\n'''exec'\ (?P<quote>["']?)(?P<quoted>/[^"'$`\\\n]+)(?P=quote)\ "\$0"\ "\$@"\n
            | [ ]*/usr/bin/env[ ]+(?P<name>python[\d.]*)[ ]*\n
            | [ ]*(?P<path>/\S+)[ ]*\n )""",
    re.VERBOSE,
)
_PYTHON_NAME = re.compile(r"python[\d.]*(\.exe)?")
_HARMLESS_OPTION = re.compile(r"-[uBObqs]+")
_REQUESTS = ("COVERAGE_PROCESS_CONFIG", "COVERAGE_PROCESS_START", "COV_CORE_DATAFILE")
_PREFIXES = ("COVERAGE_", "COV_CORE_")  # The second is pytest-cov's, before version 7.


class Script(NamedTuple):
    path: str
    arguments: tuple[str, ...]
    sees_folder: bool
    """The start depends on the working folder: the path is relative to it, or a shell comes first and sets PWD."""


def python_script(command: Command) -> Script | None:
    """Recognise `python script.py`, and a script whose first line names the interpreter, as console scripts' do."""
    if not command.executable:
        return None
    executable = os.path.join(command.cwd, command.executable)
    if is_our_python(executable):
        for index, word in enumerate(command.argv[1:], 2):
            if not word.startswith("-"):
                return Script(os.path.join(command.cwd, word), command.argv[index:], not os.path.isabs(word))
            if not _HARMLESS_OPTION.fullmatch(word):
                break
        return None
    if not (line := _SHEBANG.match(_head(executable))):
        return None
    named = os.fsdecode(line["name"] or line["quoted"] or line["path"])
    if not is_our_python(_which(named, command) if line["name"] else named):
        return None
    return Script(executable, command.argv[1:], bool(line["quoted"]) or executable != command.executable)


@functools.lru_cache(maxsize=1024)
def is_our_python(path: str) -> bool:
    """A virtual environment's interpreter is a link to a shared one, so the folder must be the same too."""
    is_named_so = bool(_PYTHON_NAME.fullmatch(os.path.basename(path)))
    return is_named_so and is_installed(path) and _is_same(path, sys.executable)


def is_installed(path: str) -> bool:
    """Whether the file is in this environment's folder of programs."""
    return _is_same(os.path.dirname(path), os.path.dirname(sys.executable))


def _is_same(path: str, other: str) -> bool:
    try:
        return os.path.samefile(path, other)
    except OSError:
        return False


def _which(name: str, command: Command) -> str:
    paths = (os.path.join(command.cwd, folder, name) for folder in os.get_exec_path(command.env))
    return next((path for path in paths if os.access(path, os.X_OK)), "")


def _head(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(1024)
    except OSError:
        return b""


def with_coverage(command: Command) -> Command:
    """Return the command with the variables that measure it, if the worker's own coverage asks for that.

    lit's environment drops them.
    """
    if any(name in command.env for name in _REQUESTS) or not (variables := _coverage_variables()):
        return command
    # A shell script may start a Python tool, so every command gets them, unless `env -i` asked for none.
    if "LIT_CURRENT_TESTCASE" not in command.env and not python_script(command):
        return command
    return dataclasses.replace(command, env={**variables, **command.env})


def _coverage_variables() -> dict[str, str]:
    if any(name in os.environ for name in _REQUESTS):
        variables = {name: value for name, value in os.environ.items() if name.startswith(_PREFIXES)}
        for name in variables.keys() & {"COVERAGE_PROCESS_START", "COVERAGE_FILE"}:
            variables[name] = os.path.abspath(variables[name])  # A command runs in another folder.
        return variables
    measurer = getattr(sys.modules["coverage"], "Coverage", None)
    current = measurer and measurer.current()
    # In parallel mode, which is pytest-cov's, somebody will combine the files that the tools write.
    if current and current.config.parallel and hasattr(current.config, "serialize"):
        return {"COVERAGE_PROCESS_CONFIG": _serialized(current)}
    return {}


@functools.lru_cache(maxsize=1)
def _serialized(measurer: Any) -> str:
    config = copy.copy(measurer.config)
    if config.source:
        config.source = [os.path.abspath(name) if os.path.isdir(name) else name for name in config.source]
    config.run_include = [_anchored(pattern) for pattern in config.run_include]
    config.run_omit = [_anchored(pattern) for pattern in config.run_omit]
    return str(config.serialize())


def _anchored(pattern: str) -> str:
    return pattern if pattern.startswith(("*", "?")) else os.path.abspath(pattern)
