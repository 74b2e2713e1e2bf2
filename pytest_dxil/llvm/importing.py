"""Names a function in one process and imports it in another."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_dxil.errors import InputError


@dataclass(frozen=True, slots=True)
class Target:
    """A function's `module:name`. `file` tells apart modules that share a name, as every conftest.py does."""

    module: str
    name: str
    file: str | None = None

    @classmethod
    def of(cls, run: Callable[..., Any] | str | Target) -> Target:
        if isinstance(run, Target):
            return run
        if isinstance(run, str):
            module, _, name = run.rpartition(":")
            if not module or not name:
                raise InputError(f"{run!r} does not name a function: write 'module:name' or 'file.py:name'")
            return cls.in_module(module, name)
        function = inspect.unwrap(run)
        file = getattr(function, "__globals__", {}).get("__file__")
        if not file or "<" in function.__qualname__:
            raise InputError(f"another process cannot import {run!r}: define it with `def` at the top of a module")
        return cls(function.__module__, function.__qualname__, os.path.abspath(file))

    @classmethod
    def in_module(cls, module: str, name: str, cwd: str = "") -> Target:
        """`module` is a dotted name, or the path of a Python file from `cwd`."""
        if module.endswith(".py"):
            return cls(Path(module).stem, name, os.path.abspath(os.path.join(cwd, module)))
        return cls(module, name)

    def __str__(self) -> str:
        return f"{self.file or self.module}:{self.name}"

    def load(self) -> Any:
        try:
            module = _import_file(self.module, self.file) if self.file else importlib.import_module(self.module)
            return functools.reduce(getattr, self.name.split("."), module)
        except Exception as error:  # Importing runs the user's code.
            raise InputError(f"cannot import {self}: {type(error).__name__}: {error}") from error


def import_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]


def extend_import_path(folders: list[str]) -> None:
    sys.path += [folder for folder in folders if folder not in sys.path]


def _import_file(name: str, file: str) -> ModuleType:
    # pytest imports a conftest.py from a folder that need not be on sys.path.
    package = name.split(".")[: None if Path(file).stem == "__init__" else -1]
    folder = Path(file).parent
    in_package = list(folder.parts[len(folder.parts) - len(package) :]) == package
    extend_import_path([str(folder.parents[len(package) - 1] if package and in_package else folder)])
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec and spec.origin and os.path.abspath(spec.origin) == file:
        return importlib.import_module(name)
    return _import_apart(file)


@functools.cache
def _import_apart(file: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"{Path(file).stem}_{os.fsencode(file).hex()}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
