"""The child's side of a session: loads the library once, and runs one job on it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import locale
import os
import sys
from collections.abc import Callable
from typing import Any

from pytest_dxil.dxc.com import ComError
from pytest_dxil.dxc.library import Library
from pytest_dxil.process.isolated_child import take_stderr

OLDEST_RELEASE = "v1.6.2104"


class UnusableLibrary(Exception):
    """The file cannot be loaded, or is not a DXC that we can drive."""


def run_job(path: str, cwd: str, function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Any, bool]:
    """Return the job's result, and whether this process must not serve another."""
    library = _load(path)
    os.chdir(cwd)  # Every time: the folder may have been removed and made again.
    try:
        return function(library, *args), library.spent
    except ComError as error:
        error.detail += take_stderr().decode(errors="replace")  # The verifier's complaints go there.
        raise
    finally:
        if sys.platform == "win32":  # Nobody can remove a folder while a process is in it.
            os.chdir(os.path.dirname(sys.executable))


def load_only(path: str) -> None:
    _load(path)


@functools.cache
def _load(path: str) -> Library:
    if sys.platform == "win32":
        # It loads dxil.dll by name alone, which finds the one beside dxc.exe but not the one beside itself.
        ctypes.windll.kernel32.SetDllDirectoryW(os.path.dirname(path))
    else:
        _set_locale()
    try:
        return Library(path)
    except OSError as error:
        raise UnusableLibrary(f"cannot be loaded: {str(error).removeprefix(f'{path}: ')}") from None
    except AttributeError:
        raise UnusableLibrary("is not DXC's library: it does not export DxcCreateInstance") from None
    except ComError:
        raise UnusableLibrary(f"is too old: DXC {OLDEST_RELEASE} or later is needed") from None


def _set_locale() -> None:
    """The library converts file names under en_US.UTF-8, or under the current locale if that is not installed."""
    try:
        locale.setlocale(locale.LC_ALL, "en_US.UTF-8")
    except locale.Error:
        with contextlib.suppress(locale.Error):
            locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
    else:  # It switches back by a name that the switch has freed, unless that name is "C".
        locale.setlocale(locale.LC_ALL, "C")
