"""Tells whether a command's executable is the very program that a tool of ours stands in for."""

from __future__ import annotations

import functools
import mmap
import os

from pytest_dxil.command import Command


class Declined(Exception):
    """Leaves a command to its executable, before any side effect. The argument says why, and `-v` shows it."""


def require_llvm_utility(command: Command, *marks: bytes) -> None:
    """`marks` are texts that LLVM's program holds, and that a wrapper or another project's program would not."""
    name, program = command.name, command.argv[0]
    if os.path.dirname(program) and not os.path.isabs(program):
        raise Declined("a relative path names a program of the test's own")
    if command.executable is None:
        return
    if name in _folders_in_suite(command):
        raise Declined(f"the tests in a folder named {name} are tests of it")
    if marks and not holds(command.executable, marks):
        raise Declined(f"it is not LLVM's own {name}")


def require_system_program(command: Command) -> None:
    executable = command.executable or ""
    if executable not in (f"/bin/{command.name}", f"/usr/bin/{command.name}") or not holds(executable, ()):
        raise Declined(f"it is not the system's own {command.name}")


def _folders_in_suite(command: Command) -> list[str]:
    root = getattr(command.config, "test_source_root", None)
    folder = os.path.dirname(command.test_path)
    return (folder.removeprefix(os.path.dirname(root)) if root else folder).split(os.sep)


def holds(executable: str, marks: tuple[bytes, ...]) -> bool:
    try:
        status = os.stat(executable)
        return _version_holds(executable, (status.st_ino, status.st_ctime_ns), marks)
    except (OSError, ValueError):
        return False


@functools.cache
def _version_holds(executable: str, version: object, marks: tuple[bytes, ...]) -> bool:
    """`version` is in the key because a test may write another program to the same path."""
    with open(executable, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        is_script = image[:2] == b"#!" or image.find(b"\0", 0, 64) < 0
        return not is_script and all(image.find(mark) >= 0 for mark in marks)
