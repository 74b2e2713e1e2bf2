"""Runs lit and FileCheck test suites under pytest, with DXC in process. docs/api.md lists the public names."""

TYPE_CHECKING = False  # Our helper processes import this module, and `typing` would add a third to their start.
if TYPE_CHECKING:
    from typing import Any

    from pytest_dxil.command import Command, Outcome, Tool
    from pytest_dxil.errors import InputError

__all__ = ["Command", "InputError", "Outcome", "Tool"]


def __getattr__(name: str) -> "Any":
    """Import on first use, since every pytest run in the environment imports this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f"{__name__}.{'errors' if name == 'InputError' else 'command'}"), name)
