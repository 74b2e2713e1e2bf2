"""Python passes and analyses: how a plugin describes them, and the registry that takes them to another process."""

from __future__ import annotations

import functools
import graphlib
import importlib
import importlib.util
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, astuple, dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from pytest_dxil.errors import InputError
from pytest_dxil.llvm.errors import did_you_mean

PASSES_VARIABLE = "DXIL_OPT_PASSES"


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


@dataclass(frozen=True)
class _Described:
    name: str
    run: Callable[..., Any] | str
    _: KW_ONLY
    requires: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*(<[\w.;=-]+>)?", self.name):
            raise InputError(f"{self.name!r} cannot stand in a pipeline: use letters, digits, '-', '_' and '.'")
        if isinstance(self.requires, str):
            raise InputError(f"'{self.name}': `requires` is a list of names, such as [{self.requires!r}]")
        Target.of(self.run)


@dataclass(frozen=True)
class Analysis(_Described):
    """`run(module, *results of requires)` returns a value and leaves the module alone.

    `run` is a function at the top of a module, or its "module:name".
    """


@dataclass(frozen=True, kw_only=True)
class Pass(_Described):
    """`run(module, *results of requires)` edits the module. Analyses not in `preserves` are then dropped.

    `run` is a function at the top of a module, or its "module:name".
    """

    preserves: Sequence[str] | Literal["all"] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.preserves, str) and self.preserves != "all":
            raise InputError(f"'{self.name}': `preserves` is \"all\" or a list of names, such as [{self.preserves!r}]")


BUILT_IN = (
    Analysis("dxil-metadata", "pytest_dxil.llvm.dxil_metadata:DxilMetadata.of"),
    Pass("print<dxil-metadata>", "pytest_dxil.llvm.dxil_metadata:print_as_opt", preserves="all"),
    Pass(
        "dxil-prepare",
        "pytest_dxil.llvm.dxil_prepare:prepare",
        requires=["dxil-metadata"],
        preserves=["dxil-metadata"],
    ),
)


@dataclass(frozen=True, slots=True)
class Registered:
    target: Target
    requires: tuple[str, ...]
    preserves: tuple[str, ...] | None = ()
    """None for every analysis."""


class Registry:
    def __init__(self, described: Iterable[Pass | Analysis]) -> None:
        self.passes: dict[str, Registered] = {}
        self.analyses: dict[str, Registered] = {}
        for item in described:
            self._add(item)
        for name, item_of_name in [*self.passes.items(), *self.analyses.items()]:
            for analysis in (*item_of_name.requires, *(item_of_name.preserves or ())):
                self.analysis(analysis, f", which '{name}' names")
        try:
            graphlib.TopologicalSorter({name: item.requires for name, item in self.analyses.items()}).prepare()
        except graphlib.CycleError as error:
            raise InputError(f"analyses require each other: {' -> '.join(error.args[1])}") from None

    def _add(self, item: Pass | Analysis) -> None:
        if isinstance(item, Pass):
            table, preserves = self.passes, None if item.preserves == "all" else tuple(item.preserves)
        elif isinstance(item, Analysis):
            table, preserves = self.analyses, ()
        else:
            raise InputError(f"pytest_dxil_passes gave {item!r}, which is neither a Pass nor an Analysis")
        new = Registered(Target.of(item.run), tuple(item.requires), preserves)
        old = table.setdefault(item.name, new)
        # One file may come twice, through the hook and through -load-passes, under two module names.
        if (str(old.target), old.requires, old.preserves) != (str(new.target), new.requires, new.preserves):
            raise InputError(f"'{item.name}' is registered twice: as {old.target} and as {new.target}")

    def analysis(self, name: str, where: str = "") -> Registered:
        if name not in self.analyses:
            raise InputError(f"unknown analysis '{name}'{where}{did_you_mean(name, self.analyses)}")
        return self.analyses[name]

    def result(self, name: str, module: object, results: dict[str, Any]) -> Any:
        """Return an analysis of `module`, computing into `results` only what is not there."""
        if name not in results:
            results[name] = self.call(self.analysis(name), module, results)
        return results[name]

    def call(self, item: Registered, module: object, results: dict[str, Any]) -> Any:
        return item.target.load()(module, *[self.result(name, module, results) for name in item.requires])

    def step_names(self) -> set[str]:
        """Every word that a pipeline can use to reach Python."""
        actions = ("print", "require", "invalidate")
        return {*self.passes, *(f"{action}<{name}>" for name in self.analyses for action in actions)}


def load_passes(modules: Iterable[str], cwd: str) -> list[Pass | Analysis]:
    """Ask each module or file's `pytest_dxil_passes`, without pytest."""
    return [item for module in modules for item in Target.in_module(module, "pytest_dxil_passes", cwd).load()()]


def to_variable(described: Iterable[Pass | Analysis]) -> str:
    """Return the text from which another process rebuilds these passes."""
    rows = [{**vars(item), "run": astuple(Target.of(item.run))} for item in described]
    return json.dumps([import_path(), rows], default=list)


def inherit_passes(text: str) -> list[Pass | Analysis]:
    """Return the passes of `to_variable`, and make their imports work here too."""
    try:
        folders, rows = json.loads(text)
        extend_import_path(folders)
        rows = [{**row, "run": Target(*row["run"])} for row in rows]
        return [Pass(**row) if "preserves" in row else Analysis(**row) for row in rows]
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{PASSES_VARIABLE} is for pytest to set: use -load-passes") from None
