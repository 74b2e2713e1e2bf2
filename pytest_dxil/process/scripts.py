"""Recognises a command that runs a script on this environment's Python."""

from __future__ import annotations

import functools
import os
import re
import sys
from typing import NamedTuple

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
