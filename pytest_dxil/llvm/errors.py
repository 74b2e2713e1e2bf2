"""How a pipeline or a module goes wrong."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_dxil.errors import InputError, nearest_names


class LlvmError(InputError):
    """LLVM refused the IR, an edit or the pipeline, or a pass failed or crashed."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    nearest = nearest_names(name, known)
    return f"; the nearest names are {', '.join(nearest)}" if nearest else ""
