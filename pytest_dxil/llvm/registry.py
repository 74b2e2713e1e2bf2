"""The registered passes and analyses, checked, in a form that can go to the child."""

from __future__ import annotations

import graphlib
import json
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

from pytest_dxil.errors import InputError
from pytest_dxil.llvm.errors import did_you_mean
from pytest_dxil.llvm.importing import Target, extend_import_path, import_path
from pytest_dxil.llvm.passes import Analysis, Pass

PASSES_VARIABLE = "DXIL_OPT_PASSES"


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
