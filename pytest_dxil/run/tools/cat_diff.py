"""lit's `cat` and `diff`, which are Python scripts, without an interpreter start for each use."""

from __future__ import annotations

import contextlib
import difflib
import importlib
import io
import os
import sys
from collections.abc import Iterator, Sequence

import lit.builtin_commands

from pytest_dxil.command import Command, Outcome
from pytest_dxil.run.tools.identity import Declined

NAMES = ("cat", "diff")
_LARGEST_IN_PROCESS = 4 << 20  # A process reads more without the worker's holding all of it.
_MOST_LINES_FOR_DIFFLIB = 2000


def spawned_form(argv: Sequence[str]) -> list[str]:
    folder = os.path.dirname(os.path.abspath(lit.builtin_commands.__file__))
    return [sys.executable, os.path.join(folder, f"{argv[0]}.py"), *argv[1:]]


def serve(command: Command, stdin: bytes) -> Outcome:
    paths = [os.path.normpath(os.path.join(command.cwd, arg)) for arg in command.argv[1:]]
    if len(stdin) > _LARGEST_IN_PROCESS or any(map(_needs_a_process, paths)):
        raise Declined("it reads a large file or a special one")
    stdout = io.BytesIO()
    stderr = stdout if command.merge_stderr else io.BytesIO()
    script = importlib.import_module(f"lit.builtin_commands.{command.argv[0]}")
    try:
        with contextlib.nullcontext() if command._stdout_is_read else _in_linear_time():
            exit_code = script.run(list(command.argv), io.BytesIO(stdin), stdout, stderr, command.cwd)
    except Exception:
        raise Declined("the script's own traceback is part of its output") from None
    return Outcome(exit_code, stdout.getvalue(), b"" if stderr is stdout else stderr.getvalue())


@contextlib.contextmanager
def _in_linear_time() -> Iterator[None]:
    """Have lit's `diff` pair the lines of long files by our diff. Its exit code stays, but its hunks may not."""
    stock = difflib.SequenceMatcher

    def matcher(is_junk: None, old: list[str], new: list[str]) -> difflib.SequenceMatcher[str]:
        made = stock(is_junk, old, new)
        if max(len(old), len(new)) > _MOST_LINES_FOR_DIFFLIB:
            vars(made)["matching_blocks"] = list(_equal_stretches(old, new))
        return made

    difflib.SequenceMatcher = matcher  # type: ignore[assignment,misc]
    try:
        yield
    finally:
        difflib.SequenceMatcher = stock  # type: ignore[misc]


def _equal_stretches(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int]]:
    """Yield the two starts and the length of each, and last an empty one at the ends, as difflib does."""
    from pytest_dxil.diff import changes

    at_old = at_new = 0
    for change in changes(old, new):
        yield at_old, at_new, change.old.start - at_old
        at_old, at_new = change.old.stop, change.new.stop
    yield at_old, at_new, len(old) - at_old
    yield len(old), len(new), 0


def _needs_a_process(path: str) -> bool:
    if path == os.devnull or os.path.isdir(path) or not os.path.exists(path):
        return False
    special = path.startswith(("/dev/std", "/dev/fd/", "/proc/")) or not os.path.isfile(path)
    return special or os.path.getsize(path) > _LARGEST_IN_PROCESS
