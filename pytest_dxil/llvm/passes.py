"""What a plugin says about its passes and analyses. Light, since a conftest.py imports it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from pytest_dxil.errors import InputError
from pytest_dxil.llvm.importing import Target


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
