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
_NAMES_BY_MODULE = {
    "dxil_metadata": ("DxilMetadata", "Entry"),
    "errors": ("LlvmError",),
    "fixture": ("Llvm",),
    "locate": ("is_available",),
    "module": ("Module",),
    "passes": ("Analysis", "Pass"),
    "pause": ("Paused",),
    "values": ("Block", "Function", "Instruction", "Metadata", "Value"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
