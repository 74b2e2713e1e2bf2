"""Pass pipelines on the system's libLLVM. The names here are public; the modules below are not."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_dxil.llvm.dxil_metadata import DxilMetadata, Entry
    from pytest_dxil.llvm.errors import LlvmError
    from pytest_dxil.llvm.fixture import Llvm
    from pytest_dxil.llvm.locate import is_available
    from pytest_dxil.llvm.module import Module
    from pytest_dxil.llvm.passes import Analysis, Pass
    from pytest_dxil.llvm.pause import Paused
    from pytest_dxil.llvm.values import Block, Function, Instruction, Metadata, Value

__all__ = [
    "Analysis", "Block", "DxilMetadata", "Entry", "Function", "Instruction", "Llvm", "LlvmError", "Metadata",
    "Module", "Pass", "Paused", "Value", "is_available",
]  # fmt: skip
_HOMES = ("errors", "locate", "passes", "values", "module", "dxil_metadata", "pause", "fixture")
"""The lightest first, since a conftest.py imports `Pass`."""


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (importlib.import_module(f"{__name__}.{home}") for home in _HOMES)
    return next(vars(module)[name] for module in modules if name in vars(module))
