"""Runs a checkout's Python. That happens in a child, since its modules have global names and caches, and may exit."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pytest_dxil.errors import InputError
from pytest_dxil.process.isolation import Child, ChildCrashed

_Result = TypeVar("_Result")
_ENTRY = os.path.join("utils", "hct", "hctdb_instrhelp.py")


def entry_module(tree: str) -> str:
    """Return the path of the module that opens a checkout's database."""
    path = os.path.join(tree, _ENTRY)
    if not os.path.isdir(tree):
        raise InputError("no such folder; --dxc-source, dxc_source and HLSL_SRC_DIR name a DXC checkout", tree)
    if not os.path.isfile(path):
        top = enclosing(tree)
        hint = f"; did you mean {top}?" if top else ""
        raise InputError(f"no such file, so {tree} is not the top of a DXC checkout{hint}", path)
    return path


def enclosing(path: str) -> str | None:
    """Return the checkout that holds `path`."""
    return next((str(folder) for folder in Path(path).absolute().parents if (folder / _ENTRY).is_file()), None)


def run_apart(function: Callable[..., _Result], *args: Any, blame: str) -> _Result:
    """Call `function` in a new interpreter. If that dies or hangs, the error names the file `blame`."""
    # A fixed seed, so that code which walks a set writes the same text each time.
    with contextlib.closing(Child({**os.environ, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"})) as child:
        try:
            return child.call(function, *args)
        except ChildCrashed as crash:
            last_words = crash.stderr.decode(errors="replace")[-500:]
            cause = f"its Python code ended the process with code {crash.exit_code}\n{last_words}"
            raise InputError(cause.rstrip(), blame) from None
        except TimeoutError:
            raise InputError("its Python code did not finish in time", blame) from None


def import_helpers(tree: str) -> ModuleType:
    """In the child: import the checkout's `hctdb_instrhelp`."""
    entry = entry_module(tree)
    sys.dont_write_bytecode = True  # Reading a checkout must not dirty it.
    sys.path.insert(0, os.path.dirname(entry))
    with faults_of(os.path.dirname(entry), "DXC's database does not load", entry):
        return importlib.import_module("hctdb_instrhelp")


@contextlib.contextmanager
def faults_of(owner: str, what: str, path: str, line: int | None = None) -> Iterator[None]:
    """Turn whatever is raised into an InputError at the last line run under the file or folder `owner`.

    If no such line ran, the error is at `path` and `line`.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        detail = str(error)
        if isinstance(error, SyntaxError) and error.filename:
            places.append((error.filename, error.lineno))
            detail = error.msg
        place = next((each for each in reversed(places) if each[0].startswith(owner)), (path, line))
        cause = f"{what}: {type(error).__name__}: {detail}".rstrip(": ")
        if places[-1] != place and not places[-1][0].startswith(("<", os.path.dirname(__file__))):
            cause += " (raised at {}:{})".format(*places[-1])
        raise InputError(cause, *place) from None
