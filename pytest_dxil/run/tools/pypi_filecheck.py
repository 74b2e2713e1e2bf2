"""Runs the `filecheck` command of the PyPI package in process. The package's own code does the checking.

Its releases 1.x and 0.0.x share no code, and projects pin both.
"""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import os
import re
import signal
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from pytest_dxil.command import Command, Outcome, Tool
from pytest_dxil.limits import LimitExceeded
from pytest_dxil.process.scripts import is_installed, python_script

# With these the command could load another copy of the package, or decode and warn in another way.
_PYTHON_VARIABLES = ("PYTHONHOME", "PYTHONIOENCODING", "PYTHONOPTIMIZE", "PYTHONWARNINGS", "PYTHONINSPECT")
_TICK_SECONDS = 0.1
_ABSENT = object()
_NEW_MODULES = ("main", "colors", "compiler", "finput", "options", "parser")
_OLD_RELEASES = ("0.0.22", "0.0.23", "0.0.24")
"""Those of the single module `filecheck.filecheck` whose use of their process `_surroundings` was written for."""

MAX_SEARCH_SECONDS = 10.0
"""Of CPU time, for one search for one pattern."""


def find(command: Command) -> Tool | None:
    """Return None unless the command is this environment's package."""
    if command.name != "filecheck" or any(map(command.env.get, _PYTHON_VARIABLES)):
        return None
    if not (script := python_script(command)) or not _is_console_script(script.path):
        return None
    if command.deadline is not None and not _can_interrupt():
        return None
    search_path = command.env.get("PYTHONPATH")
    folders = search_path.split(os.pathsep) if search_path else []
    if any(
        os.path.exists(os.path.join(command.cwd, at, name)) for at in folders for name in ("filecheck", "filecheck.py")
    ):
        return None
    return _run if _package() else None


@functools.cache
def _is_console_script(path: str) -> bool:
    if not is_installed(path):
        return False
    with open(path, "rb") as script:
        return bool(re.search(rb"\nfrom filecheck\.(?:main|filecheck) import main\n", script.read()))


@functools.cache
def _package() -> dict[str, Any] | None:
    """The package's modules, if they are the installed ones and not a copy on the worker's own path."""
    import importlib.util

    # pytest's and PYTHONPATH's folders come before the standard library, and those of installed packages after it.
    installed = itertools.dropwhile(os.path.dirname(os.__file__).__ne__, sys.path)
    spec = importlib.util.find_spec("filecheck")
    if not spec or spec.origin not in [os.path.join(folder, "filecheck", "__init__.py") for folder in installed]:
        return None
    try:
        if importlib.util.find_spec("filecheck.filecheck"):
            old = importlib.import_module("filecheck.filecheck")
            return {"old": old} if old.__version__ in _OLD_RELEASES else None
        return {name: importlib.import_module(f"filecheck.{name}") for name in _NEW_MODULES}
    except ImportError:
        return None


def _run(command: Command, stdin: bytes) -> Outcome | None:
    """Whatever would print a traceback or a warning is left to the executable."""
    package = _package()
    assert package
    stdout, stderr = _text(io.BytesIO()), _text(io.BytesIO(), errors="backslashreplace")
    try:
        with (
            _replaced(_surroundings(package, command, stdin, stdout, stderr)),
            warnings.catch_warnings(record=True) as raised,
            _time_limits(command),
        ):
            warnings.simplefilter("always", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.simplefilter("ignore", ResourceWarning)
            try:
                exit_code = package["old"].main() if "old" in package else package["main"].main(list(command.argv))
            except SystemExit as stop:  # Its traceback holds files that the package leaves open.
                exit_code = stop.code
    except (LimitExceeded, TimeoutError):
        raise
    except BaseException as error:
        if isinstance(error, Exception) or type(error).__module__.startswith("filecheck."):
            return None
        raise
    if raised:
        re.purge()  # A cached pattern would not warn the next time.
    out, err = stdout.buffer.getvalue(), stderr.buffer.getvalue()
    is_usage = (out or err).startswith(b"usage:")  # argparse lays it out for the process's own terminal.
    return None if raised or is_usage or not isinstance(exit_code or 0, int) else Outcome(exit_code or 0, out, err)


def _text(buffer: io.BytesIO, errors: str = "strict") -> io.TextIOWrapper[io.BytesIO]:
    newline = None if sys.platform == "win32" else "\n"  # As for Python's own streams.
    return io.TextIOWrapper(buffer, encoding="utf-8", errors=errors, newline=newline, write_through=True)


def _surroundings(
    package: dict[str, Any], command: Command, stdin: bytes, stdout: object, stderr: object
) -> list[tuple[object, str, object]]:
    """What the package takes from its process, and the command's own value for each."""

    def open_in_folder(path: str, *arguments: Any, **options: Any) -> Any:
        path = os.path.join(command.cwd, path)
        if not os.path.isfile(path):
            raise OSError("a device or a pipe may be the command's own stream, or block")
        return open(path, *arguments, **options)

    def in_folder(function: Callable[[str], object]) -> Callable[[str], object]:
        return lambda path: function(os.path.join(command.cwd, path))

    def open_or_reopen(path: str | int, *arguments: Any, **options: Any) -> Any:
        return open_in_folder(path, *arguments, **options) if isinstance(path, str) else stdout

    streams = [(sys, "stdin", _text(io.BytesIO(stdin))), (sys, "stdout", stdout), (sys, "stderr", stderr)]
    if old := package.get("old"):
        paths = types.SimpleNamespace(isfile=in_folder(os.path.isfile), getsize=in_folder(os.path.getsize))
        argv = [command.executable, *command.argv[1:]]
        return [
            *streams,
            (sys, "argv", argv),
            (old, "open", open_or_reopen),
            (old, "os", types.SimpleNamespace(path=paths)),
        ]
    return [
        *streams,
        (package["colors"], "COLOR_SUPPORT", False),
        (package["finput"], "open", open_in_folder),
        (package["parser"], "open", open_in_folder),
        (package["options"], "os", types.SimpleNamespace(getenv=command.env.get, environ=command.env)),
    ]


@contextlib.contextmanager
def _replaced(replacements: list[tuple[object, str, object]]) -> Iterator[None]:
    originals = [(owner, name, getattr(owner, name, _ABSENT)) for owner, name, _ in replacements]
    try:
        for owner, name, value in replacements:
            setattr(owner, name, value)
        yield
    finally:
        for owner, name, value in originals:
            if value is _ABSENT:
                vars(owner).pop(name, None)
            else:
                setattr(owner, name, value)


@contextlib.contextmanager
def _time_limits(command: Command) -> Iterator[None]:
    """A pattern may backtrack without end. `re` lets a signal handler stop it."""
    if not _can_interrupt():
        yield
        return
    place: object = None
    ticks = 0

    def tick(_: int, frame: types.FrameType | None) -> None:
        nonlocal place, ticks
        if command.deadline is not None and time.monotonic() > command.deadline:
            raise TimeoutError
        previous, place = place, frame and (frame, frame.f_lasti)
        ticks = ticks + 1 if place == previous else 0
        if ticks * _TICK_SECONDS >= MAX_SEARCH_SECONDS:
            raise LimitExceeded(f"filecheck searched for one pattern for more than {MAX_SEARCH_SECONDS:g} s")

    if sys.platform != "win32":
        handler = signal.signal(signal.SIGVTALRM, tick)  # SIGALRM is pytest-timeout's.
        signal.setitimer(signal.ITIMER_VIRTUAL, _TICK_SECONDS, _TICK_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, handler)


def _can_interrupt() -> bool:
    return sys.platform != "win32" and threading.current_thread() is threading.main_thread()
